"""From a failure to its cause: reproducers, the guilty pass, sweeps and reduction."""
