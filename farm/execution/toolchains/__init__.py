"""Which Python, releases and executables a run uses."""
