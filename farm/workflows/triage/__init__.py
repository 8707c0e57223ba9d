"""Finds a failure's cause, by sweeping over releases or by reducing its case."""
