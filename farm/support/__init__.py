"""What any program needs: files, YAML, text, exit statuses and the machine's size."""
