"""The state of an evaluation: its arrays, how they merge, and their file. It needs only NumPy."""
