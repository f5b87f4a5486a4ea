"""Keep rows for later, in memory or in a temporary file that has no name and so cannot be left behind."""
