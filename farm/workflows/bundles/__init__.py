"""Compile here, run there: cases with their building steps done, in one zip file."""
