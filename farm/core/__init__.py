"""From a case to its results. Threads, pytest and Dask all call `pipeline.run_case`."""
