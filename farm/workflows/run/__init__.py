"""`farm run`: from a selection of jobs to a finished run's folder."""
