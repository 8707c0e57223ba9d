"""What a target, a front end and an importer must say of themselves."""
