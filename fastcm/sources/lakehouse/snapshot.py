"""What fastcm asks of a table format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fastcm.errors import InputError
from fastcm.sources.batch import Partitions
from fastcm.sources.columns.where import Condition
from fastcm.storage import Location, reason
from fastcm.storage.table_stamp import TableStamp

if TYPE_CHECKING:
    import pyarrow as pa


class DataFile(NamedTuple):
    location: Location
    # As `Location.resolved` gives it.
    resolved: str
    partitions: Partitions
    # The live ones, where the table's metadata tells.
    rows: int | None
    has_deletes: bool
    # The same text for all files of a partition, also of one that is no column.
    partition: str


class Snapshot(Protocol):
    """One version of a table. It never moves on, whatever is committed later."""

    format: str
    # The same text for every version of the table.
    root: str
    version: int | None
    # For messages and the state: the table, and its version.
    name: str
    # A `pyarrow.Schema`.
    schema: "pa.Schema"

    def files(self, conditions: Sequence[Condition]) -> list[DataFile]:
        """List the live files, less any that the table's own kinds of partition rule out."""

    def stamp(self, files: Sequence[DataFile]) -> TableStamp:
        """Say what a run over these files covers."""

    def is_plain_parquet(self, files: Sequence[DataFile], columns: Sequence[str]) -> bool:
        """Say whether the files hold these columns as the table has them, or lack them because they are null."""

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> "Iterator[pa.RecordBatch]":
        """Stream record batches of the live rows of the partitions that these files make up."""


def partitions_of(files: Sequence[DataFile]) -> tuple[str, ...]:
    return tuple(sorted({file.partition for file in files}))


@contextmanager
def refusing_failure(name: str) -> Iterator[None]:
    """These libraries raise errors of every type for a damaged table, or one that they cannot read."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read the table {name}: {reason(error)}.") from error
