"""From paths, folders and globs to the live files that hold data."""
