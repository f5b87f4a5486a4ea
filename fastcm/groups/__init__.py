"""The pass of `--group`, in bounded memory.

The rows are partitioned by the hash of their group's key, until a part fits in the cache. It is sorted by score, and
one walk from the top gives all of its groups their sums. A group too large for that is cut by score instead.
"""
