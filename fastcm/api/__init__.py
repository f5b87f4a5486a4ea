"""The Python entry points. The command line calls the same code."""
