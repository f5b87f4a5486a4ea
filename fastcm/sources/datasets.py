"""`pyarrow.dataset`, which would cast every file to the first one's types and fill a missing column with nulls."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from fastcm.errors import InputError
from fastcm.sources.batch import BATCH_ROWS, Batch, Request, Source, Split
from fastcm.sources.dead_files import DeadFiles
from fastcm.sources.listing import judged
from fastcm.sources.parts import Part, checking, refusing_damage
from fastcm.sources.plan import Plan
from fastcm.storage import locate

_NAME = "the dataset"
_SCAN = {"batch_size": BATCH_ROWS, "batch_readahead": 1, "fragment_readahead": 1}


def open_dataset(source: Any, request: Request) -> Source:
    if isinstance(source, ds.Scanner):
        plan = Plan(source.projected_schema.names, request, _NAME)
        return Source(_NAME, iter([_ScannerSplit(source, plan, [])]))
    plan = Plan(source.schema.names, request, _NAME)
    try:
        fragments = list(source.get_fragments())
    except ValueError:
        # A filtered dataset does not give up its fragments.
        parts = [part for path in getattr(source, "files", ()) for part in _parts(path, source.filesystem)]
        scanner = source.scanner(columns=plan.needed, **_SCAN)
        return Source(_NAME, [_ScannerSplit(scanner, plan, parts)], notes=_notes(parts))
    files = [_parts(each.path, each.filesystem) if getattr(each, "filesystem", None) else [] for each in fragments]
    splits: list[Split] = [_FragmentSplit(*pair, source.schema, request) for pair in zip(fragments, files, strict=True)]
    parts = list(dict.fromkeys(part for each in files for part in each))
    return Source(_NAME, splits, tuple(part.stamp for part in parts), notes=_notes(parts))


def _parts(path: str, filesystem: Any) -> list[Part]:
    entry = locate(path, filesystem).entry()
    return [Part.of(entry, entry.location.resolved(), {})] if entry else []


def _notes(parts: list[Part]) -> tuple[tuple[str, str], ...]:
    """A dataset is a list of files, which may be a table's live ones. deltalake's own reader has its own filesystem."""
    dead = DeadFiles()
    judged([(part, True) for part in parts if not part.stamp.path.startswith("py::")], dead)
    return dead.notes()


def _unchanged(parts: list[Part]) -> AbstractContextManager[None]:
    def check() -> None:
        for part in parts:
            part.check()

    return checking(check)


def _stored_fields(fragment: Any, schema: pa.Schema) -> list[pa.Field]:
    """Return the fragment's columns in their own types, and its partition keys."""
    stored = list(fragment.physical_schema)
    keys = ds.get_partition_keys(fragment.partition_expression).keys() - {field.name for field in stored}
    return stored + [field for field in schema if field.name in keys]


@dataclass
class _FragmentSplit:
    fragment: Any
    parts: list[Part]
    schema: pa.Schema
    request: Request

    def batches(self) -> Iterator[Batch]:
        origin, offset = getattr(self.fragment, "path", _NAME), 0
        with refusing_damage(origin), _unchanged(self.parts):
            schema = pa.schema(_stored_fields(self.fragment, self.schema))
            plan = Plan(schema.names, self.request, origin)
            for batch in self.fragment.to_batches(schema=schema, columns=plan.needed, **_SCAN):
                yield from plan.batches(batch, batch.num_rows, offset)
                offset += batch.num_rows


@dataclass
class _ScannerSplit:
    scanner: Any
    plan: Plan
    parts: list[Part]

    def batches(self) -> Iterator[Batch]:
        offset, checked = 0, None
        with refusing_damage(_NAME), _unchanged(self.parts):
            for batch, fragment in self.scanner.scan_batches():
                if (path := getattr(fragment, "path", None)) != checked:
                    self._check_types(fragment)
                    checked = path
                yield from self.plan.batches(batch, batch.num_rows, offset)
                offset += batch.num_rows

    def _check_types(self, fragment: Any) -> None:
        schema = self.scanner.dataset_schema
        stored = {field.name: field.type for field in _stored_fields(fragment, schema)}
        for field in schema:
            if field.name in self.plan.needed and stored.get(field.name) != field.type:
                found = f"is {stored[field.name]}" if field.name in stored else "is missing"
                raise InputError(
                    f"Column {field.name!r} is {field.type} in the dataset but {found} in {fragment.path}. "
                    "Pass the dataset unfiltered, or its folder, and filter with where=."
                )
