"""Share `--memory` out among the buffers."""

from typing import NamedTuple

from fastcm.exact.records import Records

# The entries of a stretch. It is the same for any memory, since the rounding of sums depends on it.
STRETCH = 512
MOST_STRETCHES = 64
# An entry, and what the formulas make of it.
_ENTRY_BYTES = 320
_LEAST_SHARE, _MOST_THREADS = 2**22, 32
# Larger chunks gain nothing, and the sort of a larger piece would keep Ctrl-C waiting.
_CHUNK, _PIECE, _WEIGHTED_PIECE = 2**21, 2**23, 2**21


class Budget(NamedTuple):
    # The threads that hold buffers at one time. The sizes below are for each.
    threads: int
    # Whether the buckets go to a file.
    spills: bool
    # The rows that are dealt into buckets at once, and those that are sorted at once.
    chunk: int
    piece: int
    # The stretches that the formulas see at once: a power of two.
    stretches: int


def share_out(memory: int, threads: int, rows: int, types: Records) -> Budget:
    record = sum(kind.itemsize for kind in types.columns())
    spills = rows * record > memory // 2
    working = memory - (0 if spills else rows * record)
    threads = max(1, min(threads, working // _LEAST_SHARE, _MOST_THREADS))
    share = working // threads
    stretches = min(1 << max(share // 4 // (STRETCH * _ENTRY_BYTES), 1).bit_length() - 1, MOST_STRETCHES)
    # A tenth is left for indexes, samples and findings.
    room = share * 9 // 10 - stretches * STRETCH * _ENTRY_BYTES
    # A chunk is read, gathered and dealt, with a place and some scratch for each row.
    chunk = min(room // (4 * record + 16), _CHUNK, rows)
    # A piece is read through a chunk, dealt by unit, and with weights sorted through an index.
    piece = room // (3 * record + 4 if types.weights is None else 3 * record + 24)
    return Budget(threads, spills, chunk, min(piece, _PIECE if types.weights is None else _WEIGHTED_PIECE), stretches)
