"""From a case to its results. Threads, pytest and Dask all run cases through this package."""
