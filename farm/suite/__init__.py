"""From suite files to cases: immutable, checked and fully resolved."""
