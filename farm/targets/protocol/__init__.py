"""What a target, a front end, a reference and an importer must say of themselves."""
