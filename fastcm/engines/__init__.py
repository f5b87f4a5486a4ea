"""Run a pass over the splits of a source, and merge what comes back."""

# Only the command sets it. Another program may have threads that hold locks, or much memory to map again.
may_fork = False
