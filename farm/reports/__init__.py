"""What a run shows: the console as it goes, and files when it ends."""
