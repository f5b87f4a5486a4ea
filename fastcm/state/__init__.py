"""The state of an evaluation: its parts by name, how they merge, and their file."""
