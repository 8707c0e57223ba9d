"""`farm run`: runs a selection of jobs, and writes the run's folder."""
