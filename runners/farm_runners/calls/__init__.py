"""Calling a suite's program: its inputs, its arguments and its nested outputs."""
