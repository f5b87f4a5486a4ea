"""Which leaf columns of a file a request reads, and how. Files with one schema share the answer."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from fastcm.sources.batch import Request, Role
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.where import conditions
from fastcm.sources.parquet.chunks import FlatColumn, flat_columns


class Leaves(NamedTuple):
    needed: list[int]
    # Among those: the ones in lists, and the other ones of text, each with its roles unless it is a struct's field.
    repeated: list[int]
    text: dict[int, set[Role]]
    # The columns that the page reader may take, and those of them that it may give as int8.
    flat: dict[str, FlatColumn]
    narrow: set[str]


# Schemas cannot be hashed, but compare quickly.
_recent: deque[tuple[Any, Leaves]] = deque(maxlen=4)


def leaves_of(reader: pq.ParquetReader, request: Request, decoder: BatchDecoder) -> Leaves:
    key = request.where, decoder.references, reader.schema_arrow, reader.metadata.schema
    for known, leaves in tuple(_recent):
        if known == key:
            return leaves
    leaves = _chosen(reader, request, decoder)
    _recent.appendleft((key, leaves))
    return leaves


def _chosen(reader: pq.ParquetReader, request: Request, decoder: BatchDecoder) -> Leaves:
    paths, references = reader.column_paths, decoder.references.items()
    roles: dict[str, set[Role]] = defaultdict(set)
    for wanted, reference in references:
        roles[reference.column].add(wanted.role)
    stored = {leaf: reader.metadata.schema.column(leaf) for leaf in _needed(paths, decoder)}
    repeated = [leaf for leaf, column in stored.items() if column.max_repetition_level]
    of_bytes = [leaf for leaf, column in stored.items() if column.physical_type == "BYTE_ARRAY"]
    text = {leaf: set() if paths[leaf][1:] else roles[paths[leaf][0]] for leaf in of_bytes if leaf not in repeated}
    only_values = {name for name in roles if roles[name] == {"value"}}
    flat = flat_columns(reader, decoder.needed)
    flat = {name: column for name, column in flat.items() if column.stored_type is not None or name in only_values}
    # Tags grow into a value for each class, so the decoder must be free to cut their batches.
    if any("value" in roles[paths[leaf][0]] for leaf in of_bytes if leaf in repeated):
        flat = {}
    # As a label or a key, 1.0 is 1. A condition is rounded to its column's type, so that type must stay.
    conditioned = [condition.column_request for condition in conditions(request.where)]
    narrow = only_values - {reference.column for wanted, reference in references if wanted in conditioned}
    return Leaves(list(stored), repeated, text, flat, narrow)


def _needed(paths: list[list[str]], decoder: BatchDecoder) -> list[int]:
    """Return the leaf columns to decode. Of a struct, only the fields in use."""
    below: dict[str, list[int]] = {name: [] for name in decoder.needed}
    for leaf, path in enumerate(paths):
        if path[0] in below:
            below[path[0]].append(leaf)
    leaves: set[int] = set()
    for column, fields, *_ in decoder.references.values():
        whole = below.get(column, [])
        # With no such field the whole column is read, so that the refusal can list its fields.
        leaves.update([leaf for leaf in whole if tuple(paths[leaf][1 : 1 + len(fields)]) == fields] or whole)
    return sorted(leaves)
