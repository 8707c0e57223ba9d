"""`farm locate`: finds the operation that causes a mismatch."""
