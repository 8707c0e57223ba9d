"""Compares a job's outputs with the expected ones."""
