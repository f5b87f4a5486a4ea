"""The work of `--group`, in bounded memory.

The rows are partitioned by the hash of their group's key, until a part fits in the cache. There they are put in the
order of their groups, and each group gives its sums. A group too large for that is cut by score instead.
"""
