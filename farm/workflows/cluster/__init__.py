"""Runs on a Dask cluster, which shares no file system with the client."""
