"""Each block is parsed with the types that its roles ask for, and as text where that fails."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request, shown
from fastcm.sources.columns.decoder import BatchDecoder
from fastcm.sources.columns.description import Description
from fastcm.sources.columns.text_values import (
    NULL_WORDS,
    are_numbers,
    as_number,
    cell_value,
    decimal_mark_of,
    unwrapped,
)
from fastcm.sources.columns.where import conditions
from fastcm.sources.csv.dialect import header_and_blocks, single_spaced
from fastcm.sources.csv.header import Header, looks_like_data, sample_rows
from fastcm.sources.csv.quotes import UnclosedQuote, whole_rows
from fastcm.sources.csv.totals import with_totals_apart
from fastcm.sources.folders.input_file import OpenFile
from fastcm.sources.text import ROW_LIMIT, wrong_encoding

_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
# What pyarrow is told of the other columns, whose own names it may not be able to encode.
_UNUSED = "\0"
_THREAD_BYTES, _TAIL_BYTES = 2**20, 2**16
_RAGGED_ROW = re.compile(r"Row #(\d+): Expected (\d+) columns, got (\d+): (.*)", re.DOTALL)
_CELL_TYPES = {
    "integer": r"[+-]?(0|[1-9]\d*)",
    "number": r"[+-]?(((0|[1-9]\d*)([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)",
    "bool": r"true|false",
    "time": r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?",
    "vector": r"\[[-+\d.,e ]*\]",
}


def batches(file: OpenFile, request: Request) -> Iterator[Batch]:
    header, first, blocks = header_and_blocks(file, request)
    return _Reader(header, request, file).batches(chain([first], blocks))


def describe(file: OpenFile, request: Request) -> Description:
    header, body, blocks = header_and_blocks(file, request)
    is_small = next(blocks, None) is None
    rows = [row for row in sample_rows(body, header.delimiter) if len(row) == len(header.names)]
    cells = [(column, [unwrapped(row[at]) for row in rows]) for at, column in enumerate(header.names) if column]
    return Description(
        "TSV" if header.delimiter == "\t" else "CSV",
        [(column, _cell_type(each)) for column, each in cells],
        sum(batch.rows for batch in _Reader(header, request, file).batches([body])) if is_small else None,
        ((column, _typed_cells(each)) for column, each in cells),
        sampled=True,
        lacks_header=not request.names and looks_like_data(header.names),
    )


def _cell_type(cells: list[str]) -> str:
    cells = [cell for cell in cells if cell not in NULL_WORDS]
    fitting = (kind for kind, form in _CELL_TYPES.items() if all(re.fullmatch(form, cell, re.I) for cell in cells))
    return next(fitting, "string") if cells else "null"


def _typed_cells(cells: list[str]) -> list[object]:
    if (kind := _cell_type(cells)) in ("integer", "number"):
        return [as_number(cell.replace(",", ".")) for cell in cells]
    return [None if cell in NULL_WORDS and (kind != "string" or not cell) else cell for cell in cells]


def _cells(column: pa.ChunkedArray) -> list[str]:
    return [cell for chunk in column.chunks for cell in getattr(chunk, "dictionary", chunk).to_pylist()]


class _Reader:
    def __init__(self, header: Header, request: Request, file: OpenFile) -> None:
        self._header, self._request, self._name = header, request, file.name
        start = "That looks like a row of data" if looks_like_data(header.names) else "If the file has no header"
        advice = "" if request.names else f" {start}: name the columns with --names A,B,C."
        advice += "" if request.delimiter else " If they are cut wrongly, pass --delimiter."
        self._decoder = decoder = BatchDecoder(
            header.names,
            request,
            file.name,
            file.partitions,
            any_case=True,
            advice=advice,
            clean=self._clean,
            untyped=True,
        )
        roles: dict[str, set[str]] = {column: set() for column in decoder.needed}
        for wanted, reference in decoder.references.items():
            roles.get(reference.column, set()).add(wanted.role if reference.element is None else "vector")
        self._numbers = [column for column in roles if "number" in roles[column]]
        self._as_text = {column: _CODED_TEXT if roles[column] == {"value"} else pa.string() for column in roles}
        self._as_typed = self._as_text | {column: pa.float64() for column in roles if roles[column] == {"number"}}
        self._decimal_mark: str | None = None
        # A condition keeps the same rows whether or not its column is a key.
        only_keys = request.keys - {condition.column for condition in conditions(request.where)}
        self._values = {
            reference.column
            for wanted, reference in decoder.references.items()
            if (wanted.role == "id" or (wanted.role == "value" and wanted.name not in only_keys))
            and reference.column in decoder.needed
        }
        self._holds_numbers = dict.fromkeys(decoder.needed, False)
        self._offset, self._last_block = 0, b""
        blank = rb'(?:[ \t%s]|""(?!"))++' % re.escape(header.delimiter.encode())
        line = single_spaced(header.line + b"\n")[:-1] if header.delimiter == " " else header.line
        again = rb"|(?:\xef\xbb\xbf)?" + re.escape(line) if line else b""
        self._not_data = re.compile(rb"[\r\n](?:%s%s)(?=[\r\n])" % (blank, again))

    def batches(self, blocks: Iterable[bytes]) -> Iterator[Batch]:
        return with_totals_apart(self._batches(blocks), self._request, self._last_lines)

    def _last_lines(self) -> list[str]:
        blank = b' \t\r\n"' + self._header.delimiter.encode()
        lines = self._last_block.rstrip(blank)[-_TAIL_BYTES:].splitlines()
        return [line.decode(errors="replace") for line in lines[-100:] if line.strip(blank)]

    def _batches(self, blocks: Iterable[bytes]) -> Iterator[Batch]:
        rest = b""
        # After the last block, what is left of it is judged once more.
        for block in chain(blocks, [None]):
            lines = rest + (block or b"")
            lines = single_spaced(lines) if self._header.delimiter == " " else lines
            try:
                rows, rest = whole_rows(lines, self._header.delimiter, len(self._header.names), block is None)
            except UnclosedQuote as quote:
                yield from self._read(quote.before)
                raise self._unclosed(quote.line) from None
            yield from self._read(rows)
            if len(rest) > ROW_LIMIT:
                break
        if rest:
            raise self._unclosed(rest)

    def _clean(self, column: str, cell: str) -> str | None:
        return cell_value(cell, self._header.delimiter, self._holds_numbers[column])

    def _unclosed(self, row: bytes) -> InputError:
        line = shown(row[:200].decode(errors="replace").splitlines()[0])
        return InputError(
            f"{self._name}, row {self._offset + 1:,}: a quote is opened and its row does not close it, in {line}. "
            'Close it, and write a quote within a field twice: "5"" disk". If no value is quoted, pass --quote none.'
        )

    def _read(self, block: bytes) -> Iterator[Batch]:
        if not block or block.isspace():
            return
        table = self._typed(block)
        if table is None or self._may_hold_other_rows(table):
            data = self._not_data.sub(b"", b"\n" + block)
            if data.isspace():
                return
            if len(data) <= len(block):
                # As text, joined files with nulls or decimal commas would take twice as long.
                table = self._typed(data)
            if table is None:
                table = self._text(data)
        self._last_block = block
        self._note_decimal_mark(table)
        for column in self._numbers if self._decimal_mark == "," else ():
            # Plain text that pyarrow can cast would be cast, and 1.234 would not be a thousand and more.
            if table[column].type == pa.string():
                table = table.set_column(table.column_names.index(column), column, table[column].dictionary_encode())
        for column in self._values if not self._offset else ():
            self._holds_numbers[column] = are_numbers(_cells(table[column]))
        yield from self._decoder.stream(table.to_batches(), self._offset)
        self._offset += table.num_rows

    def _may_hold_other_rows(self, table: pa.Table) -> bool:
        """An empty row, or the header again, would show in every column."""
        for column in self._decoder.needed:
            if table[column].type == pa.float64() and not table[column].null_count and not column[:1].isdigit():
                return False
            if table[column].type == _CODED_TEXT:
                cells = map(str.strip, _cells(table[column]))
                if not any(
                    cell in ("", "#") or cell.lstrip('\ufeff"# ').casefold().startswith(column.casefold())
                    for cell in cells
                ):
                    return False
        return True

    def _parse(self, block: bytes, types: dict[str, pa.DataType], threads: bool) -> pa.Table:
        names = [name if name in types else _UNUSED for name in self._header.names]
        # With no column in use, the first one counts the rows.
        types, size = types or {_UNUSED: pa.binary()}, _THREAD_BYTES if threads else len(block) + 1
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(column_names=names, use_threads=threads, block_size=size),
            csv.ParseOptions(delimiter=self._header.delimiter, newlines_in_values=b'"' in block),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=NULL_WORDS,
                decimal_point=self._decimal_mark or ".",
            ),
        )

    def _typed(self, block: bytes) -> pa.Table | None:
        try:
            return self._parse(block, self._as_typed, self._request.threads != 1 and len(block) > _THREAD_BYTES)
        except pa.ArrowInvalid:
            return None

    def _text(self, block: bytes) -> pa.Table:
        try:
            return self._parse(block, self._as_text, threads=False)
        except pa.ArrowInvalid as error:
            if "invalid UTF8" in str(error):
                raise wrong_encoding(self._name, self._request.encoding) from None
            if not (ragged := _RAGGED_ROW.search(str(error))):
                raise
        row, expected, found = map(int, ragged.groups()[:3])
        way = "A value that holds the delimiter needs quotes. If the delimiter is another, pass --delimiter"
        if found < expected and '"' in ragged[4]:
            way = 'Complete the row. If a quote in it is a letter, pass --quote none, or write it twice: "5"" disk"'
        elif found < expected:
            way = "Complete the row or remove it; the file may have been cut short"
            way += ". Between spaces, write an empty value as NA" if self._header.delimiter == " " else ""
        raise InputError(
            f"{self._name}, row {self._offset + row:,}: expected {expected:,} fields but found {found:,}, "
            f"in {shown(ragged[4])}. {way}."
        )

    def _note_decimal_mark(self, table: pa.Table) -> None:
        """The first fraction settles the mark for the whole file, so that 1.234 cannot mean two things in it."""
        words: list[Iterable[str]] = []
        for column in self._numbers:
            notation = self._decoder.notations[column]
            for chunk in table[column].chunks:
                if chunk.type == pa.string():
                    words.append(map(str, chunk))
                elif len(chunk) and not notation.has_fractions:
                    values = np.frombuffer(chunk.buffers()[1], np.float64, len(chunk))
                    notation.has_fractions = bool((np.floor(values) < values).any())
                    self._decimal_mark = self._decimal_mark or ("." if notation.has_fractions else None)
        self._decimal_mark = self._decimal_mark or decimal_mark_of(chain(*words), self._header.delimiter)
        for column in self._numbers:
            self._decoder.notations[column].decimal_mark = self._decimal_mark
