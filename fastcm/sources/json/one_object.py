"""One JSON object that holds the rows somewhere, as a list of them or as equal columns, rewritten as JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from fastcm.errors import InputError, listing
from fastcm.sources.batch import Request
from fastcm.sources.columns.decoder import Reference, candidates, requested_columns
from fastcm.sources.folders.input_file import OpenFile
from fastcm.sources.text import line_blocks, wrong_encoding

# The object is held whole, which takes several times as much.
_LIMIT, _BLOCK_ROWS = 2**28, 2**14
Rows = list[dict[str, Any]]


def object_lines(file: OpenFile, request: Request) -> Iterator[bytes]:
    held = bytearray()
    for chunk in file.data:
        held += chunk
        # The first line was only too long to tell.
        if re.search(rb"\}\r?\n\{", chunk):
            return line_blocks(chain([bytes(held)], file.data), file.name)
        if len(held) > _LIMIT:
            raise InputError(f"{file.name} is one JSON object of over {_LIMIT >> 20} MiB. Write one row a line.")
    try:
        whole = json.loads(held.decode())
    except UnicodeError:
        raise wrong_encoding(file.name, request.encoding) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.name} is not a whole JSON object: {error}. It may have been cut short.") from None
    wanted = [each.name for each in requested_columns(request, file.partitions) if each.name not in file.partitions]
    lines = (json.dumps(row).encode() + b"\n" for row in _rows(whole, wanted, file.name))
    return iter(lambda: b"".join(islice(lines, _BLOCK_ROWS)), b"")


def _rows(whole: dict[str, Any], wanted: list[str], name: str) -> Rows:
    """Of the table with the most of the wanted columns, or the longest. The object may also be one row itself."""

    def merit(rows: Rows) -> tuple[int, int]:
        return len(_named(wanted, {key for row in rows for key in row})), len(rows)

    tables = dict(_tables(whole, wanted, name, ""))
    fitting = [path for path, rows in tables.items() if wanted and merit(rows)[0] == len(wanted)]
    if len(fitting) > 1:
        raise InputError(f"{name} has several tables with those columns: {listing(fitting)}. Save one by itself.")
    return max([*tables.values(), [whole]], key=merit)


def _named(wanted: list[str], keys: Iterable[str]) -> list[Reference]:
    known = list(keys)
    return [found for column in wanted for found in candidates(column, known, any_case=True)[:1]]


def _tables(value: object, wanted: list[str], name: str, path: str) -> Iterator[tuple[str, Rows]]:
    if isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        yield path, value
    if not isinstance(value, dict):
        return
    used = {each.column: value[each.column] for each in _named(wanted, value)} if wanted else value
    # pandas writes a column as an object, by the index. A single value holds for all rows.
    columns = {key: dict(enumerate(own)) if isinstance(own, list) else own for key, own in used.items()}
    single = {key: columns.pop(key) for key in used if not isinstance(columns[key], dict)}
    index = max(columns.values(), key=len, default={}).keys()
    equal = {key: own for key, own in columns.items() if own.keys() == index}
    if wanted and len(equal) < len(columns) and all(isinstance(used[key], list) for key in columns):
        each = ", ".join(f"{key} has {len(own):,}" for key, own in columns.items())
        raise InputError(f"The columns of {name} differ in length: {each} rows.")
    if len(equal) > 1 or (equal and len(wanted) == 1):
        yield path, [single | {key: own[row] for key, own in equal.items()} for row in index]
    for key, inner in value.items():
        yield from _tables(inner, wanted, name, f"{path}.{key}".lstrip("."))
