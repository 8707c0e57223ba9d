"""The implementation of each command, built from the layers below."""
