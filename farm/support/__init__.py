"""General utilities: files, YAML, text, exit statuses and the machine's resources."""
