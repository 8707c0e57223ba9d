"""Runs: conducting one, its folder, and what is done with folders afterwards."""
