"""`farm locate`: from a mismatch to the operation that went wrong."""
