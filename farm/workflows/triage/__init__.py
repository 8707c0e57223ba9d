"""From a failure to its cause: sweeps over releases, and reduction."""
