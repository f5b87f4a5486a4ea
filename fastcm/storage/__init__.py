"""Finding, reading and writing files, here or on a store."""

from fastcm.storage.atomic_writes import check_ending, check_writable, writing
from fastcm.storage.globs import expand, matches
from fastcm.storage.locations import (
    FOLDER_MARKER,
    Entry,
    FileSystem,
    Location,
    PathLike,
    concurrently,
    is_hidden,
    locate,
    read_bytes,
)
from fastcm.storage.messages import reason, redacted

__all__ = [
    "FOLDER_MARKER",
    "Entry",
    "FileSystem",
    "Location",
    "PathLike",
    "check_ending",
    "check_writable",
    "concurrently",
    "expand",
    "is_hidden",
    "locate",
    "matches",
    "read_bytes",
    "reason",
    "redacted",
    "writing",
]
