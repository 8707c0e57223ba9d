"""Bundles: zip files of cases that were compiled on one host, to be run on another."""
