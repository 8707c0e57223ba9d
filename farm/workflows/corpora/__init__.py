"""Other projects' tests, imported as ordinary suites."""
