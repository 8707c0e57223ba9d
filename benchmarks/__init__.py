"""Measures the farm. docs/performance.md has the figures and their method."""
