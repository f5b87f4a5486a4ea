"""Finding, reading and writing files, here or on a store."""

from fastcm.storage.atomic_writes import check_ending, check_writable, writing
from fastcm.storage.globs import expand
from fastcm.storage.locations import FileSystem, Location, PathLike, concurrently, locate, read_bytes
from fastcm.storage.messages import reason, redacted

__all__ = [
    "FileSystem",
    "Location",
    "PathLike",
    "check_ending",
    "check_writable",
    "concurrently",
    "expand",
    "locate",
    "read_bytes",
    "reason",
    "redacted",
    "writing",
]
