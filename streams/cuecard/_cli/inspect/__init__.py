"""`cuecard inspect`."""
