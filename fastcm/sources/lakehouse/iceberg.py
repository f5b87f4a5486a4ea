"""Iceberg tables, through pyiceberg."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import time
from functools import reduce
from typing import Any

from pyarrow.fs import LocalFileSystem
from pyiceberg import expressions, types
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
from pyiceberg.manifest import FileFormat
from pyiceberg.schema import sanitize_column_names
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable, Table
from pyiceberg.transforms import IdentityTransform

from fastcm.errors import InputError
from fastcm.sources.columns.parsing import as_time
from fastcm.sources.columns.where import Condition
from fastcm.sources.lakehouse.snapshot import DataFile
from fastcm.sources.lakehouse.table_formats import ICEBERG_METADATA
from fastcm.storage import Location, locate, redacted

_COMPARISONS: dict[str, Any] = {
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "=": expressions.EqualTo,
}


def from_location(location: Location) -> "IcebergSnapshot":
    """Open a metadata file, or the current one of a table's folder."""
    io = _io({}, location.filesystem)
    file = location if re.fullmatch(ICEBERG_METADATA, location.base) else _current_metadata(location, io)
    table = StaticTable((location.base,), _metadata(file, io), file.resolved(), io, NoopCatalog("fastcm"))
    return IcebergSnapshot(table, io, location.name)


def from_object(table: Table, filesystem: Any) -> "IcebergSnapshot":
    store = None if filesystem is None else locate(table.location(), filesystem).filesystem
    return IcebergSnapshot(table, _io(table.io.properties, store), redacted(table.location()))


def _io(properties: dict[str, str], filesystem: Any) -> PyArrowFileIO:
    io = PyArrowFileIO(properties)
    if filesystem is not None:
        io.fs_by_scheme = lambda scheme, netloc=None: filesystem
    return io


def _metadata(file: Location, io: PyArrowFileIO) -> Any:
    return FromInputFile.table_metadata(io.new_input(file.resolved()))


def _version(name: str) -> int:
    found = re.fullmatch(ICEBERG_METADATA, name)
    return int(found[1] or found[2]) if found else -1


def _current_metadata(table: Location, io: PyArrowFileIO) -> Location:
    """Only a catalog knows for sure. Take the highest version, unless a file outside its history is a rival."""
    folder = table.child("metadata")
    entries = folder.remote_entries(False) if folder.is_remote else [folder.child(n).entry() for n in folder.names()]
    found = [entry for entry in entries if entry and _version(entry.location.base) >= 0]
    *others, highest = sorted(found, key=lambda entry: _version(entry.location.base))
    metadata = _metadata(highest.location, io)
    history = {each.metadata_file.rpartition("/")[2] for each in metadata.metadata_log}
    top = _version(highest.location.base)
    # The log forgets its oldest entries, whose files stay.
    oldest = min(map(_version, history), default=top)
    for entry in others:
        name = entry.location.base
        if name in history or (_version(name) < oldest and entry.modified_ns < highest.modified_ns):
            continue
        if _version(name) == top or _metadata(entry.location, io).last_updated_ms > metadata.last_updated_ms:
            raise InputError(
                f"{table.name} is a table in the Iceberg format whose current snapshot is ambiguous: it is in "
                f"{highest.location.base} or in {name}. Name the metadata file that its catalog points to, "
                "or pass catalog.load_table(name) from Python."
            )
    return highest.location


class IcebergSnapshot:
    format = "Iceberg"

    def __init__(self, table: Table, io: PyArrowFileIO, name: str) -> None:
        # A table object moves on with each commit, and its scan does not.
        self._scan, self._io, self._metadata = table.scan(), io, table.metadata
        self._schema = self._metadata.schema()
        self._tasks: dict[str, Any] = {}
        self.root, self.schema = str(self._metadata.table_uuid), self._schema.as_arrow()
        self.version = self._metadata.current_snapshot_id
        self.name = f"{name} (Iceberg snapshot {self.version})"

    def files(self, conditions: Sequence[Condition]) -> list[DataFile]:
        scan = self._scan
        for test in filter(lambda test: test is not None, map(self._partition_test, conditions)):
            scan = scan.filter(test)
        return sorted(map(self._file, scan.plan_files()), key=lambda file: file.resolved)

    def _partition_test(self, condition: Condition) -> Any:
        """Restate a condition on a column whose day, bucket or prefix makes the partitions, if it means the same."""
        keys = (key for spec in self._metadata.partition_specs for key in spec.fields)
        sources = {key.source_id for key in keys if not isinstance(key.transform, IdentityTransform)}
        field = next((field for field in self._schema.fields if field.name == condition.column), None)
        if field and field.field_id in sources and condition.sign in _COMPARISONS:
            with suppress(ValueError):
                values = [_literal(value, field.field_type, condition.sign) for value in condition.values]
                return reduce(expressions.Or, [_COMPARISONS[condition.sign](field.name, value) for value in values])
        return None

    def _file(self, task: Any) -> DataFile:
        scheme, host, path = self._io.parse_location(task.file.file_path, self._io.properties)
        store = self._io.fs_by_scheme(scheme, host)
        is_local = isinstance(store, LocalFileSystem)
        location = Location(path, path) if is_local else Location(path, task.file.file_path, store)
        self._tasks[resolved := location.resolved()] = task
        partitions = {}
        for at, key in enumerate(self._metadata.specs()[task.file.spec_id].fields):
            if isinstance(key.transform, IdentityTransform) and (name := self._schema.find_column_name(key.source_id)):
                value, kind = task.file.partition[at], self._schema.find_type(key.source_id)
                is_plain = value is None or isinstance(kind, types.IntegerType | types.LongType | types.BooleanType)
                partitions[name] = value if is_plain else key.transform.to_human_string(kind, value)
        rows = None if task.delete_files else task.file.record_count
        return DataFile(location, resolved, partitions, rows, bool(task.delete_files))

    def is_plain_parquet(self, files: Sequence[DataFile], columns: Sequence[str]) -> bool:
        if any(file.has_deletes or self._tasks[file.resolved].file.file_format != FileFormat.PARQUET for file in files):
            return False
        wanted, history = self._schema.select(*columns), self._metadata.schemas
        aliases = any(len(field.names) > 1 for field in self._metadata.name_mapping() or ())
        is_history_whole = len(history) > max(schema.schema_id for schema in history)
        if aliases or not is_history_whole or sanitize_column_names(wanted).fields != wanted.fields:
            return False
        # Files know a column by its number, so its name must never have been another's, nor its type another.
        return all(field.initial_default is None for field in wanted.fields) and all(
            (old.field_id, old.name, old.field_type) == (field.field_id, field.name, field.field_type)
            for schema in history
            for old in schema.fields
            for field in wanted.fields
            if old.field_id == field.field_id or old.name == field.name
        )

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> Iterator[Any]:
        scan = ArrowScan(self._metadata, self._io, self._schema.select(*columns), expressions.AlwaysTrue())
        # The library holds every file that it is given in memory.
        for file in files:
            yield from scan.to_record_batches([self._tasks[file.resolved]])


def _literal(text: str, kind: Any, sign: str) -> Any:
    """Raise ValueError where --where would compare in another way than Iceberg does."""
    if isinstance(kind, types.IntegerType | types.LongType):
        return int(text)
    if isinstance(kind, types.StringType) and sign == "=" and not text[:1].isdigit():
        return text
    if isinstance(kind, types.DateType | types.TimestampType | types.TimestamptzType) and (moment := as_time(text)):
        if not isinstance(kind, types.DateType):
            return moment.isoformat() + ("+00:00" if isinstance(kind, types.TimestamptzType) else "")
        if moment.time() == time():
            return moment.date().isoformat()
    raise ValueError(text)
