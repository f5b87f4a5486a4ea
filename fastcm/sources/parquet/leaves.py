"""Which leaf columns of a file a request reads, and how. Files with one schema share the answer."""

from collections import deque
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from fastcm.sources.batch import Request
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.where import conditions
from fastcm.sources.parquet.chunks import FlatColumn, flat_columns


class Leaves(NamedTuple):
    needed: list[int]
    # Among those: the ones in lists, and the other ones of text. Among these: the labels and keys, and `--keep`'s.
    repeated: list[int]
    text: list[int]
    keys: list[int]
    kept: list[int]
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
    stored = {leaf: reader.metadata.schema.column(leaf) for leaf in _needed(paths, decoder)}
    as_values = {reference.column for wanted, reference in references if wanted.role == "value"}
    as_others = {reference.column for wanted, reference in references if wanted.role != "value"}
    repeated = [leaf for leaf, column in stored.items() if column.max_repetition_level]
    as_kept = {reference.column for wanted, reference in references if wanted.role == "kept"}
    text = [leaf for leaf, column in stored.items() if column.physical_type == "BYTE_ARRAY" and leaf not in repeated]
    keys, kept = (
        [leaf for leaf in text if len(paths[leaf]) == 1 and paths[leaf][0] in names] for names in (as_values, as_kept)
    )
    flat = {
        name: column
        for name, column in flat_columns(reader, decoder.needed).items()
        if column.stored_type is not None or name not in as_others
    }
    # Tags grow into a value for each class, so the decoder must be free to cut their batches.
    if any(paths[leaf][0] in as_values and stored[leaf].physical_type == "BYTE_ARRAY" for leaf in repeated):
        flat = {}
    # As a label or a key, 1.0 is 1. A condition is rounded to its column's type, so that type must stay.
    conditioned = [condition.column_request for condition in conditions(request.where)]
    narrow = as_values - as_others - {reference.column for wanted, reference in references if wanted in conditioned}
    return Leaves(list(stored), repeated, text, keys, kept, flat, narrow)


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
