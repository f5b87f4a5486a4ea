"""The table of table formats: what fastcm asks of each, and telling a table by its folder."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fastcm.errors import InputError
from fastcm.sources.batch import Partitions
from fastcm.sources.columns.where import Condition
from fastcm.storage import FileSystem, Location, reason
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

    def stamp(self, partitions: tuple[str, ...]) -> TableStamp:
        """Say what a run over these partitions covers."""

    def is_plain_parquet(self, files: Sequence[DataFile], columns: Sequence[str]) -> bool:
        """Say whether the files hold these columns as the table has them, or lack them because they are null."""

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> "Iterator[pa.RecordBatch]":
        """Stream record batches of the live rows of the partitions that these files make up."""


@contextmanager
def refusing_failure(name: str) -> Iterator[None]:
    """These libraries raise errors of every type for a damaged table, or one that they cannot read."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read the table {name}: {reason(error)}.") from error


class TableFormat(NamedTuple):
    """The module of its name has `from_location` and `from_object`, which each give a `Snapshot`."""

    name: str
    # The folder beside the data that marks such a table, and a name that it must hold.
    marker: str
    holds: str | None = None
    # The full name of its library's class for a table. None for a format that is only recognised.
    table_class: str | None = None

    def snapshot(self, location: Location) -> Snapshot:
        with refusing_failure(location.name):
            return self._module(location.name).from_location(location)

    def snapshot_of(self, table: object, filesystem: FileSystem) -> Snapshot:
        with refusing_failure(f"in the {type(table).__name__}"):
            return self._module("The table").from_object(table, filesystem)

    def way_out(self, folder: str) -> str:
        if self.table_class is None:
            return f"Pass a Spark frame from Python: spark.read.format({self.name.lower()!r}).load(path)."
        return f"Pass the table itself, {folder}, and pick its partitions with --where."

    def refusal(self, folder: str) -> InputError:
        return InputError(
            f"{folder} is a table in the {self.name} format, whose folder also holds deleted and replaced rows. "
            + self.way_out(folder)
        )

    def _module(self, folder: str) -> ModuleType:
        if self.table_class is None:
            raise self.refusal(folder)
        try:
            return import_module(f"fastcm.sources.lakehouse.{self.name.lower()}")
        except ImportError:
            raise InputError(
                f"{folder} is a table in the {self.name} format, and reading it needs "
                f"{self.table_class.partition('.')[0]}. Install it with: pip install 'fastcm[{self.name.lower()}]'"
            ) from None


ICEBERG_METADATA = r"(?:v(\d+)|(\d+)-[\da-f-]+)(?:\.gz)?\.metadata\.json(?:\.gz)?"
ICEBERG = TableFormat("Iceberg", "metadata", ICEBERG_METADATA, "pyiceberg.table.Table")
# A table may also publish a copy of its log in a later one of these, and that copy may lag.
TABLE_FORMATS = (
    TableFormat("Hudi", ".hoodie"),
    TableFormat("Delta", "_delta_log", None, "deltalake.DeltaTable"),
    ICEBERG,
)


def table_format(folder: Location, has_folder: Callable[[str], bool]) -> TableFormat | None:
    """Return the format of the table whose own folder this is."""
    for each in TABLE_FORMATS:
        with suppress(InputError):
            if has_folder(each.marker) and (
                not each.holds or any(re.fullmatch(each.holds, name) for name in folder.child(each.marker).names())
            ):
                return each
    return None
