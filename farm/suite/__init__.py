"""Turns suite files into cases, which are immutable, checked and fully resolved."""
