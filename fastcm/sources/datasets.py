"""`pyarrow.dataset`, which would cast every file to the first one's types and fill a missing column with nulls."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from fastcm.errors import InputError
from fastcm.sources.batch import BATCH_ROWS, Batch, FileStamp, Request, Source, Split
from fastcm.sources.parts import refusing_damage
from fastcm.sources.plan import Plan
from fastcm.storage import locate

_NAME = "the dataset"
_SCAN = {"batch_size": BATCH_ROWS, "batch_readahead": 1, "fragment_readahead": 1}


def open_dataset(source: Any, request: Request) -> Source:
    if isinstance(source, ds.Scanner):
        plan = Plan(source.projected_schema.names, request, _NAME)
        return Source(_NAME, iter([_ScannerSplit(source, plan)]))
    plan = Plan(source.schema.names, request, _NAME)
    try:
        fragments = list(source.get_fragments())
    except ValueError:
        # A filtered dataset does not give up its fragments.
        return Source(_NAME, [_ScannerSplit(source.scanner(columns=plan.needed, **_SCAN), plan)])
    splits: list[Split] = [_FragmentSplit(fragment, source.schema, request) for fragment in fragments]
    return Source(_NAME, splits, tuple(dict.fromkeys(filter(None, map(_stamp, fragments)))))


def _stamp(fragment: Any) -> FileStamp | None:
    if getattr(fragment, "filesystem", None) is None:
        return None
    entry = locate(fragment.path, fragment.filesystem).entry()
    return entry and FileStamp(entry.location.resolved(), entry.size or 0, entry.modified_ns)


def _stored_fields(fragment: Any, schema: pa.Schema) -> list[pa.Field]:
    """Return the fragment's columns in their own types, and its partition keys."""
    stored = list(fragment.physical_schema)
    keys = ds.get_partition_keys(fragment.partition_expression).keys() - {field.name for field in stored}
    return stored + [field for field in schema if field.name in keys]


@dataclass
class _FragmentSplit:
    fragment: Any
    schema: pa.Schema
    request: Request

    def batches(self) -> Iterator[Batch]:
        origin, offset = getattr(self.fragment, "path", _NAME), 0
        with refusing_damage(origin):
            schema = pa.schema(_stored_fields(self.fragment, self.schema))
            plan = Plan(schema.names, self.request, origin)
            for batch in self.fragment.to_batches(schema=schema, columns=plan.needed, **_SCAN):
                yield from plan.batches(batch, batch.num_rows, offset)
                offset += batch.num_rows


@dataclass
class _ScannerSplit:
    scanner: Any
    plan: Plan

    def batches(self) -> Iterator[Batch]:
        offset, checked = 0, None
        with refusing_damage(_NAME):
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
