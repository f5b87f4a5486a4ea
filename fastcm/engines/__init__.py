"""Run a pass over the splits of a source, and merge what comes back."""
