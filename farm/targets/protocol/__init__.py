"""The interfaces of a target, a front end, a reference and an importer."""
