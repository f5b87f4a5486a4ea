"""Iceberg tables, through pyiceberg."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import time
from functools import reduce
from io import BytesIO
from typing import Any
from uuid import UUID

import pyarrow as pa
from pyarrow.fs import LocalFileSystem
from pyiceberg import expressions, types
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import ArrowScan, PyArrowFileIO
from pyiceberg.manifest import FileFormat
from pyiceberg.schema import sanitize_column_names
from pyiceberg.serializers import NOOP_COMPRESSOR, FromByteStream, GzipCompressor
from pyiceberg.table import FileScanTask, StaticTable, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.snapshots import Operation, ancestors_of
from pyiceberg.transforms import IdentityTransform
from pyiceberg.utils.datetime import days_to_date, micros_to_time, micros_to_timestamp

from fastcm.errors import InputError
from fastcm.sources.columns.partition_values import declared
from fastcm.sources.columns.text_values import as_time
from fastcm.sources.columns.where import Condition
from fastcm.sources.lakehouse.table_formats import ICEBERG_METADATA, DataFile
from fastcm.storage import FileSystem, Location, locate, redacted
from fastcm.storage.table_stamp import TableStamp

_COMPARISONS: dict[str, Any] = {
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "=": expressions.EqualTo,
}
# A manifest holds these as numbers or bytes.
_DECODERS: dict[type, Any] = {
    types.DateType: days_to_date,
    types.TimeType: lambda micros: micros_to_time(micros).isoformat("microseconds"),
    types.TimestampType: micros_to_timestamp,
    types.TimestamptzType: micros_to_timestamp,
    types.UUIDType: lambda value: UUID(bytes=value) if isinstance(value, bytes) else value,
}


def from_location(location: Location) -> "IcebergSnapshot":
    """Open a metadata file, or the current one of a table's folder."""
    io = _io({}, location.filesystem)
    file = location if re.fullmatch(ICEBERG_METADATA, location.base) else _current_metadata(location)
    table = StaticTable((location.base,), _metadata(file), file.resolved(), io, NoopCatalog("fastcm"))
    return IcebergSnapshot(table, io, location.name)


def from_object(table: Table, filesystem: FileSystem) -> "IcebergSnapshot":
    store = None if filesystem is None else locate(table.location(), filesystem).filesystem
    return IcebergSnapshot(table, _io(table.io.properties, store), redacted(table.location()))


def _io(properties: dict[str, str], filesystem: FileSystem) -> PyArrowFileIO:
    io = PyArrowFileIO(properties)
    if filesystem is not None:
        io.fs_by_scheme = lambda scheme, netloc=None: filesystem
    return io


def _metadata(file: Location) -> TableMetadata:
    """The library knows only one of the two names that a compressed file may have."""
    compression = GzipCompressor() if ".gz" in file.base else NOOP_COMPRESSOR
    return FromByteStream.table_metadata(BytesIO(file.read()), compression=compression)


def _version(name: str) -> int:
    found = re.fullmatch(ICEBERG_METADATA, name)
    return int(found[1] or found[2]) if found else -1


def _current_metadata(table: Location) -> Location:
    """Only a catalog knows for sure. Take the highest version, unless it has a rival or the hint names another."""
    folder = table.child("metadata")
    entries = folder.remote_entries(False) if folder.is_remote else [folder.child(n).entry() for n in folder.names()]
    found = [entry for entry in entries if entry and _version(entry.location.base) >= 0]
    *others, highest = sorted(found, key=lambda entry: _version(entry.location.base))
    metadata = _metadata(highest.location)
    history = {each.metadata_file.rpartition("/")[2] for each in metadata.metadata_log}
    top = _version(highest.location.base)
    # The log forgets its oldest entries, whose files stay.
    oldest = min(map(_version, history), default=top)
    hinted = _hinted(folder, [entry.location.base for entry in found])
    for entry in others:
        name = entry.location.base
        is_older = name in history or (_version(name) < oldest and entry.modified_ns < highest.modified_ns)
        if name == hinted or (
            not is_older
            and (_version(name) == top or _metadata(entry.location).last_updated_ms > metadata.last_updated_ms)
        ):
            raise InputError(
                f"{table.name} is a table in the Iceberg format whose current snapshot is ambiguous: it is in "
                f"{highest.location.base} or in {name}. Name the metadata file that its catalog points to, "
                "or pass catalog.load_table(name) from Python."
            )
    return highest.location


def _hinted(folder: Location, names: list[str]) -> str | None:
    """Return the file that version-hint.text names. Among v1, v2 and so on a file is its own commit, and hints lag."""
    hint = folder.child("version-hint.text")
    text = hint.read().decode().strip() if hint.entry() else None
    return next((name for name in names if name[0] != "v" and text in (name, name.partition(".")[0])), None)


class IcebergSnapshot:
    format = "Iceberg"

    def __init__(self, table: Table, io: PyArrowFileIO, name: str) -> None:
        # A table object moves on with each commit, and its scan does not.
        self._scan, self._io, self._metadata = table.scan(), io, table.metadata
        self._schema = self._metadata.schema()
        self._tasks: dict[str, FileScanTask] = {}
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

    def _file(self, task: FileScanTask) -> DataFile:
        scheme, host, path = self._io.parse_location(task.file.file_path, self._io.properties)
        store = self._io.fs_by_scheme(scheme, host)
        is_local = isinstance(store, LocalFileSystem)
        location = Location(path, path) if is_local else Location(path, task.file.file_path, store)
        self._tasks[resolved := location.resolved()] = task
        partitions = {}
        for at, key in enumerate(self._metadata.specs()[task.file.spec_id].fields):
            if isinstance(key.transform, IdentityTransform) and (name := self._schema.find_column_name(key.source_id)):
                value, kind = task.file.partition[at], self._schema.find_type(key.source_id)
                if value is not None and type(kind) in _DECODERS:
                    value = _DECODERS[type(kind)](value)
                partitions[name] = declared(value, isinstance(kind, types.FloatType))
        rows = None if task.delete_files else task.file.record_count
        partition = str([task.file.partition[at] for at in range(len(task.file.partition))])
        return DataFile(location, resolved, partitions, rows, bool(task.delete_files), partition)

    def stamp(self, partitions: tuple[str, ...]) -> TableStamp:
        history = list(ancestors_of(self._metadata.current_snapshot(), self._metadata))
        changes = [each for each in history if not each.summary or each.summary.operation != Operation.APPEND]
        moved_from = next((each.timestamp_ms for each in changes if _keeps_no_rows(each.summary)), 0)
        # Expired snapshots may have been of any kind.
        moved_until = (changes or history[-1:])[0].timestamp_ms
        return TableStamp(self.root, history[0].timestamp_ms, moved_from, moved_until, partitions)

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

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        scan = ArrowScan(self._metadata, self._io, self._schema.select(*columns), expressions.AlwaysTrue())
        # The library holds every file that it is given in memory.
        for file in files:
            yield from scan.to_record_batches([self._tasks[file.resolved]])


def _keeps_no_rows(summary: Any) -> bool:
    """Whether a commit emptied the table, or replaced all of its partitions."""
    if not summary:
        return False
    total = summary["total-records"]
    return bool(total == "0" or (summary["replace-partitions"] == "true" and total == summary["added-records"]))


def _literal(text: str, kind: types.IcebergType, sign: str) -> object:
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
