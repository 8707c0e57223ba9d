"""What is stored: results, run folders, their history, and the differences between them."""
