"""Delta tables, through deltalake."""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import deltalake
import pyarrow as pa

from fastcm.errors import InputError
from fastcm.sources.columns.where import Condition
from fastcm.sources.lakehouse.snapshot import DataFile, partition_value
from fastcm.storage import Location, locate, redacted

# These change nothing in the files, or are looked at below. Any other is left to the library.
_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_S3_OPTIONS = {
    "access_key": "aws_access_key_id",
    "secret_key": "aws_secret_access_key",
    "session_token": "aws_session_token",
    "region": "aws_region",
    "role_arn": "aws_iam_role_arn",
    "anonymous": "aws_skip_signature",
}


def from_location(folder: Location) -> "DeltaSnapshot":
    store = folder.filesystem.type_name if folder.is_remote else "local"
    if store not in ("local", "s3") and not (store in ("gcs", "abfs") and "://" in folder.name):
        raise InputError(
            f"{folder.name} is a table in the Delta format, and deltalake cannot use this filesystem. "
            "Pass deltalake.DeltaTable(address, storage_options=...)."
        )
    options = _s3_options(folder.filesystem) if store == "s3" else None
    table = deltalake.DeltaTable(folder.name if store == "abfs" else folder.resolved(), storage_options=options)
    return DeltaSnapshot(table, folder, folder.resolved())


def from_object(table: deltalake.DeltaTable, filesystem: Any) -> "DeltaSnapshot":
    address = table.table_uri.rstrip("/")
    if filesystem is not None or address.startswith("file:"):
        return DeltaSnapshot(table, folder := locate(address, filesystem), folder.resolved())
    from deltalake.fs import DeltaStorageHandler
    from pyarrow.fs import PyFileSystem

    # Only the table knows its credentials. Without the sizes, opening a file holds the GIL through a request.
    sizes = table._table.get_add_file_sizes()
    store = PyFileSystem(DeltaStorageHandler.from_table(table._table, table._storage_options, sizes))
    return DeltaSnapshot(table, Location("", address, store), redacted(address))


def _s3_options(filesystem: Any) -> dict[str, str]:
    """The log must come from the server that the files come from, with the same keys."""
    [given] = filesystem.__reduce__()[1]
    options = {theirs: str(given[ours]) for ours, theirs in _S3_OPTIONS.items() if given.get(ours)}
    if endpoint := given["endpoint_override"]:
        endpoint = endpoint if "://" in endpoint else f"{given['scheme']}://{endpoint}"
        options |= {"aws_endpoint_url": endpoint, "aws_allow_http": str(endpoint.startswith("http:")).lower()}
    return options


class DeltaSnapshot:
    format = "Delta"

    def __init__(self, table: deltalake.DeltaTable, folder: Location, root: str) -> None:
        self._table, self._folder, self.root = table, folder, root
        self.version: int | None = table.version()
        self.name = f"{folder.name} (Delta version {self.version})"
        self.schema = pa.schema(table.schema().to_arrow())
        actions = pa.table(table.get_add_actions())
        used = {"path", "num_records", "partition", "deletion_vector"}.intersection(actions.column_names)
        self._actions = sorted(actions.select(list(used)).to_pylist(), key=lambda action: action["path"])

    def files(self, conditions: Sequence[Condition]) -> list[DataFile]:
        return list(map(self._file, self._actions))

    def _file(self, action: dict[str, Any]) -> DataFile:
        path, rows, deleted = unquote(action["path"]), action.get("num_records"), action.get("deletion_vector")
        location = self._folder.child(path)
        return DataFile(
            location,
            f"{self.root}/{path}" if location.is_remote else location.resolved(),
            {key: partition_value(value) for key, value in (action.get("partition") or {}).items()},
            rows - deleted["cardinality"] if rows and deleted else rows,
            bool(deleted),
        )

    def is_plain_parquet(self, files: Sequence[DataFile], columns: Sequence[str]) -> bool:
        features = set(self._table.protocol().reader_features or ())
        mapping = self._table.metadata().configuration.get("delta.columnMapping.mode", "none")
        # A shallow clone lists the files of another table.
        is_clone = any(action["path"].startswith(("/", "file:")) or "://" in action["path"] for action in self._actions)
        has_deletes = any(file.has_deletes for file in files)
        # An older deltalake does not tell which files have deletion vectors.
        has_deletes |= "deletionVectors" in features and "deletion_vector" not in self._actions[0]
        return features <= _KNOWN_FEATURES and mapping == "none" and not is_clone and not has_deletes

    def scan(self, files: Sequence[DataFile], columns: Sequence[str]) -> Iterator[Any]:
        return iter(pa.RecordBatchReader.from_stream(self._table.scan(list(columns), self._predicate(files))))

    def _predicate(self, files: Sequence[DataFile]) -> str | None:
        """Name the partition values that are left, so that conditions mean what they do on the files."""
        tests, every = [], self.files(())
        for key in self._table.metadata().partition_columns:
            kept = {file.partitions[key] for file in files}
            if None not in kept and kept != {file.partitions[key] for file in every}:
                values = (_quoted(value, "'") if isinstance(value, str) else str(value) for value in kept)
                tests.append(f"""{_quoted(key, '"')} IN ({", ".join(sorted(values))})""")
        return " AND ".join(tests) or None


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
