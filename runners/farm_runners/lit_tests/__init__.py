"""Runs lit's tests with the `lit` package, and finds out how those that fail did so."""
