"""`farm bench`: two toolchains timed against one another, on one host and in one run."""
