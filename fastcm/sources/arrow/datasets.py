"""`pyarrow.dataset`, which would cast every file to the first one's types and fill a missing column with nulls."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.dataset as ds

from fastcm.errors import InputError
from fastcm.sources.batch import BATCH_ROWS, Batch, Request, Source, Split
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.folders.dead_files import DeadFiles
from fastcm.sources.folders.input_file import InputFile, refusing_damage, unchanged
from fastcm.storage import locate

_NAME = "the dataset"
_SCAN = {"batch_size": BATCH_ROWS, "batch_readahead": 1, "fragment_readahead": 1}


def open_dataset(source: ds.Dataset | ds.Scanner, request: Request) -> Source:
    if isinstance(source, ds.Scanner):
        decoder = BatchDecoder(source.projected_schema.names, request, _NAME, schema=source.dataset_schema)
        return Source(_NAME, iter([_ScannerSplit(source, decoder, [])]))
    decoder = BatchDecoder(source.schema.names, request, _NAME, schema=source.schema)
    try:
        splits = [_FragmentSplit(each, _files(each), source.schema, request) for each in source.get_fragments()]
    except ValueError:
        # A filtered dataset does not give up its fragments.
        files = _files(source)
        scanner = source.scanner(columns=decoder.needed, **_SCAN)
        return Source(_NAME, [_ScannerSplit(scanner, decoder, files)], notes=_notes(files, request))
    files = list(dict.fromkeys(file for split in splits for file in split.files))
    return Source(_NAME, list[Split](splits), tuple(file.stamp for file in files), notes=_notes(files, request))


def _files(holder: ds.Dataset | ds.Fragment) -> list[InputFile]:
    """Return the files of a dataset or a fragment: none, if it lies in memory."""
    if getattr(holder, "filesystem", None) is None:
        return []
    paths = holder.files if isinstance(holder, ds.Dataset) else [holder.path]
    entries = filter(None, (locate(path, holder.filesystem).entry() for path in paths))
    return [InputFile.of(entry, entry.location.resolved(), named=True) for entry in entries]


def _notes(files: list[InputFile], request: Request) -> tuple[tuple[str, str], ...]:
    """A dataset is a list of files, which may be a table's live ones. deltalake's own reader has its own filesystem."""
    dead = DeadFiles()
    dead.look_above(files := [file for file in files if not file.stamp.path.startswith("py::")])
    for file in files:
        dead.keeps(file)
    return dead.notes(request.accept)


def _stored_fields(fragment: ds.Fragment, schema: pa.Schema) -> list[pa.Field]:
    """Return the fragment's columns in their own types, and its partition keys."""
    stored = list(fragment.physical_schema)
    keys = ds.get_partition_keys(fragment.partition_expression).keys() - {field.name for field in stored}
    return stored + [field for field in schema if field.name in keys]


@dataclass
class _FragmentSplit:
    fragment: ds.Fragment
    files: list[InputFile]
    schema: pa.Schema
    request: Request

    def batches(self) -> Iterator[Batch]:
        origin = getattr(self.fragment, "path", _NAME)
        with refusing_damage(origin), unchanged(self.files):
            schema = pa.schema(_stored_fields(self.fragment, self.schema))
            decoder = BatchDecoder(schema.names, self.request, origin, schema=self.schema)
            yield from decoder.stream(self.fragment.to_batches(schema=schema, columns=decoder.needed, **_SCAN))


@dataclass
class _ScannerSplit:
    scanner: ds.Scanner
    decoder: BatchDecoder
    files: list[InputFile]

    def batches(self) -> Iterator[Batch]:
        with refusing_damage(_NAME), unchanged(self.files):
            yield from self.decoder.stream(self._record_batches())

    def _record_batches(self) -> Iterator[pa.RecordBatch]:
        checked = None
        for batch, fragment in self.scanner.scan_batches():
            if (path := getattr(fragment, "path", None)) != checked:
                self._check_types(fragment)
                checked = path
            yield batch

    def _check_types(self, fragment: ds.Fragment) -> None:
        schema = self.scanner.dataset_schema
        stored = {field.name: field.type for field in _stored_fields(fragment, schema)}
        for field in schema:
            if field.name in self.decoder.needed and stored.get(field.name) != field.type:
                found = f"is {stored[field.name]}" if field.name in stored else "is missing"
                raise InputError(
                    f"Column {field.name!r} is {field.type} in the dataset but {found} in {fragment.path}. "
                    "Pass the dataset unfiltered, or its folder, and filter with where=."
                )
