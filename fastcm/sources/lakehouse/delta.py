"""Delta tables, through deltalake."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

import deltalake
import numpy as np
import pyarrow as pa

from fastcm.sources.batch import Text
from fastcm.sources.columns.from_arrow import is_text
from fastcm.sources.columns.partition_values import declared
from fastcm.sources.columns.where import Condition
from fastcm.sources.lakehouse.delta_stores import files_of, latest_of, storage_options
from fastcm.sources.lakehouse.table_formats import DataFile
from fastcm.storage import FileSystem, Location, locate, redacted
from fastcm.storage.table_stamp import TableStamp

# These change nothing in the files, or are looked at below. Any other is left to the library.
_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
# How far back an overwrite is looked for. Each commit costs a request.
_RECENT_COMMITS = 32
_ESCAPED_BYTES = re.compile(rb"(?:\\u00[0-9A-Fa-f]{2})+")


def from_location(folder: Location) -> "DeltaSnapshot":
    options = storage_options(folder)
    is_azure = folder.is_remote and folder.filesystem.type_name == "abfs"
    table = deltalake.DeltaTable(folder.name if is_azure else folder.resolved(), storage_options=options)
    return DeltaSnapshot(table, folder, folder.resolved(), is_latest=True)


def from_object(table: deltalake.DeltaTable, filesystem: FileSystem) -> "DeltaSnapshot":
    address = table.table_uri.rstrip("/")
    if filesystem is not None or address.startswith("file:"):
        return DeltaSnapshot(table, folder := locate(address, filesystem), folder.resolved())
    return DeltaSnapshot(table, Location("", address, files_of(table)), redacted(address))


class DeltaSnapshot:
    format = "Delta"

    def __init__(self, table: deltalake.DeltaTable, folder: Location, root: str, is_latest: bool = False) -> None:
        self._table, self._folder, self.root, self._is_latest = table, folder, root, is_latest
        self.version: int | None = table.version()
        self.name = f"{folder.name} (Delta version {self.version})"
        self.schema = pa.schema(table.schema().to_arrow())
        self._float32 = {field.name for field in self.schema if field.type == pa.float32()}
        actions = pa.table(table.get_add_actions())
        used = {"path", "num_records", "partition", "deletion_vector"}.intersection(actions.column_names)
        self._actions = sorted(actions.select(list(used)).to_pylist(), key=lambda action: action["path"])

    def files(self, conditions: Sequence[Condition]) -> list[DataFile]:
        return list(map(self._file, self._actions))

    def _file(self, action: dict[str, Any]) -> DataFile:
        path, rows, deleted = unquote(action["path"]), action.get("num_records"), action.get("deletion_vector")
        location = self._folder.child(path)
        partition = {key: _as_specified(value) for key, value in (action.get("partition") or {}).items()}
        return DataFile(
            location,
            f"{self.root}/{path}" if location.is_remote else location.resolved(),
            {key: declared(value, key in self._float32) for key, value in partition.items()},
            rows - deleted["cardinality"] if rows and deleted else rows,
            bool(deleted),
            str(list(map(str, partition.values()))),
        )

    def stamp(self, partitions: tuple[str, ...]) -> TableStamp:
        version, overwritten = self._table.version(), 0
        # Without the history, the rows count as kept.
        with suppress(deltalake.exceptions.DeltaError, OSError):
            # The library numbers the history of an earlier version wrongly.
            commits = (self._table if self._is_latest else latest_of(self._table)).history()
            earlier = islice((each for each in commits if each["version"] <= version), _RECENT_COMMITS)
            overwritten = next((each["version"] for each in earlier if _keeps_no_rows(each)), 0)
        return TableStamp(str(self._table.metadata().id), version, overwritten, version, partitions)

    def is_plain_parquet(self, files: Sequence[DataFile], columns: Sequence[str]) -> bool:
        features = set(self._table.protocol().reader_features or ())
        mapping = self._table.metadata().configuration.get("delta.columnMapping.mode", "none")
        # A shallow clone lists the files of another table.
        is_clone = any(action["path"].startswith(("/", "file:")) or "://" in action["path"] for action in self._actions)
        has_deletes = any(file.has_deletes for file in files)
        # An older deltalake does not tell which files have deletion vectors.
        has_deletes |= "deletionVectors" in features and "deletion_vector" not in self._actions[0]
        return features <= _KNOWN_FEATURES and mapping == "none" and not is_clone and not has_deletes

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        batches = pa.RecordBatchReader.from_stream(self._table.scan(list(columns), self._predicate(files)))
        keys = self._table.metadata().partition_columns
        texts = [key for key in keys if key in columns and is_text(self.schema.field(key).type)]
        return (_with_keys_as_specified(batch, texts) for batch in batches)

    def _predicate(self, files: Sequence[DataFile]) -> str | None:
        """Name the partition values that are left, where SQL spells them one way. The rows are tested again."""
        tests, every = [], self.files(())
        for key in self._table.metadata().partition_columns:
            kept = {file.partitions[key] for file in files}
            is_plain = all(isinstance(value, Text | int | np.datetime64) for value in kept)
            is_plain &= not pa.types.is_binary(self.schema.field(key).type)
            if is_plain and kept != {file.partitions[key] for file in every}:
                values = (str(value) if isinstance(value, int) else _quoted(str(value), "'") for value in kept)
                tests.append(f"""{_quoted(key, '"')} IN ({", ".join(sorted(values))})""")
        return " AND ".join(tests) or None


def _as_specified(value: object) -> object:
    """An empty partition value is null, and the log writes a byte as \\u00FF. The library may undo neither."""
    if isinstance(value, bytes) and _ESCAPED_BYTES.fullmatch(value):
        return value.decode("unicode_escape").encode("latin-1")
    return None if isinstance(value, str | bytes) and not value else value


def _with_keys_as_specified(batch: pa.RecordBatch, keys: list[str]) -> pa.RecordBatch:
    for key in keys:
        coded = batch[key].dictionary_encode()
        values = pa.array(list(map(_as_specified, coded.dictionary.to_pylist())))
        batch = batch.set_column(batch.schema.get_field_index(key), key, values.take(coded.indices))
    return batch


def _keeps_no_rows(commit: dict[str, Any]) -> bool:
    operation, given = commit.get("operation", ""), commit.get("operationParameters") or {}
    replaces = given.get("mode") == "Overwrite" or "REPLACE TABLE" in operation or operation in ("DELETE", "TRUNCATE")
    return replaces and given.get("predicate") in (None, "[]", '["true"]')


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
