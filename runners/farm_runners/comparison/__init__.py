"""Holds a job's outputs to what is expected of them."""
