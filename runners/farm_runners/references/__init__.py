"""References that belong to no front end. Each writes the expected outputs."""
