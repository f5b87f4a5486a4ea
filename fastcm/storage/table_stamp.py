"""What a run has read of a Delta or Iceberg table."""

from typing import NamedTuple


class TableStamp(NamedTuple):
    """Files alone cannot show an overlap, since compaction moves rows to new ones."""

    id: str
    # A Delta table's version, or the time of an Iceberg snapshot.
    version: int
    # The rows of versions from the first of these up to before the second may lie in other files by now.
    moved_from: int
    moved_until: int
    partitions: tuple[str, ...]
