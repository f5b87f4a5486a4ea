"""CSV and TSV. Each block is parsed with the types that its roles ask for, and as text where that fails."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyarrow import csv

from fastcm.errors import InputError
from fastcm.sources.batch import Batch, Request
from fastcm.sources.header import Header, looks_like_data
from fastcm.sources.plan import Folders, Plan
from fastcm.sources.quotes import UnclosedQuote, whole_rows
from fastcm.sources.text import ROW_LIMIT, wrong_encoding
from fastcm.sources.where import conditions
from fastcm.sources.words import NULL_WORDS, are_numbers, cell_value, decimal_mark_of, shown

_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_THREAD_BYTES = 2**20


def _cells(column: pa.ChunkedArray) -> list[str]:
    return [cell for chunk in column.chunks for cell in getattr(chunk, "dictionary", chunk).to_pylist()]


class DelimitedReader:
    def __init__(self, header: Header, request: Request, name: str, folders: Folders) -> None:
        self._header, self._request, self._name = header, request, name
        start = "That looks like a row of data" if looks_like_data(header.names) else "If the file has no header"
        advice = "" if request.names else f" {start}: name the columns with --names A,B,C."
        self._plan = plan = Plan(
            header.names, request, name, folders, any_case=True, advice=advice, clean=self._clean, untyped=True
        )
        # Columns go by their positions, since the names of the others may repeat.
        self._keys = {column: str(header.names.index(column)) for column in plan.needed}
        roles: dict[str, set[str]] = {column: set() for column in plan.needed}
        for wanted, address in plan.addresses.items():
            roles.get(address.column, set()).add(wanted.role if address.element is None else "vector")
        self._numbers = [self._keys[column] for column in plan.needed if "number" in roles[column]]
        self._as_text = {
            key: _CODED_TEXT if roles[column] == {"value"} else pa.string() for column, key in self._keys.items()
        }
        self._as_typed = self._as_text | {
            self._keys[column]: pa.float64() for column in roles if roles[column] == {"number"}
        }
        self._decimal_mark: str | None = None
        # A condition keeps the same rows whether or not its column is a key.
        only_keys = request.keys - {condition.column for condition in conditions(request.where)}
        self._values = {
            address.column
            for wanted, address in plan.addresses.items()
            if wanted.role == "value" and wanted.name not in only_keys and address.column in plan.needed
        }
        self._holds_numbers = dict.fromkeys(plan.needed, False)
        self._offset = 0
        blank = rb'(?:[ \t%s]|"")++' % re.escape(header.delimiter.encode())
        again = rb"|(?:\xef\xbb\xbf)?" + re.escape(header.line) if header.line else b""
        self._not_data = re.compile(rb"[\r\n](?:%s%s)(?=[\r\n])" % (blank, again))

    def batches(self, blocks: Iterable[bytes]) -> Iterator[Batch]:
        rest = b""
        for block in blocks:
            try:
                rows, rest = whole_rows(rest + block, self._header.delimiter)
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
            f"{self._name}, row {self._offset + 1:,}: a quote is opened and not closed, in {line}. "
            'Close it, and write a quote within a field twice: "5"" disk".'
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
                table = self._typed(data)
            if table is None:
                table = self._text(data)
        self._note_decimal_mark(table)
        for column in self._values if not self._offset else ():
            self._holds_numbers[column] = are_numbers(_cells(table[self._keys[column]]))
        for batch in table.to_batches():
            arrays = {column: batch[key] for column, key in self._keys.items()}
            yield from self._plan.batches(arrays, batch.num_rows, self._offset)
            self._offset += batch.num_rows

    def _may_hold_other_rows(self, table: pa.Table) -> bool:
        """An empty row, or the header again, would show in every column."""
        for column, key in self._keys.items():
            if table[key].type == pa.float64() and not table[key].null_count and not column[:1].isdigit():
                return False
            if table[key].type == _CODED_TEXT:
                cells = map(str.strip, _cells(table[key]))
                if not any(
                    cell == "" or cell.lstrip('\ufeff"').casefold().startswith(column.casefold()) for cell in cells
                ):
                    return False
        return True

    def _parse(self, block: bytes, types: dict[str, pa.DataType], threads: bool, **parsing: object) -> pa.Table:
        width = len(self._header.names)
        return csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=threads,
                block_size=_THREAD_BYTES if threads else len(block) + 1,
            ),
            csv.ParseOptions(delimiter=self._header.delimiter, newlines_in_values=b'"' in block, **parsing),
            csv.ConvertOptions(
                column_types=types or {"0": pa.binary()},
                include_columns=list(types) or ["0"],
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
        ragged = []

        def note(row: csv.InvalidRow) -> str:
            ragged.append(row)
            return "error"

        try:
            return self._parse(block.decode(errors="replace").encode(), self._as_text, False, invalid_row_handler=note)
        except pa.ArrowInvalid:
            if not ragged:
                raise
        row = ragged[0]
        way = "A value that holds the delimiter needs quotes"
        if row.actual_columns < row.expected_columns:
            way = "Complete the row or remove it; the file may have been cut short"
        raise InputError(
            f"{self._name}, row {self._offset + row.number:,}: expected {row.expected_columns:,} fields but found "
            f"{row.actual_columns:,}, in {shown(row.text)}. {way}."
        )

    def _note_decimal_mark(self, table: pa.Table) -> None:
        """The first fraction settles the mark for the whole file, so that 1.234 cannot mean two things in it."""
        for key in self._numbers:
            for chunk in table[key].chunks:
                if self._decimal_mark:
                    break
                if chunk.type == pa.string():
                    self._decimal_mark = decimal_mark_of(chunk.to_pylist(), self._header.delimiter)
                elif len(chunk):
                    values = np.frombuffer(chunk.buffers()[1], np.float64, len(chunk))
                    self._decimal_mark = "." if (np.floor(values) < values).any() else None
        self._plan.decimal_mark = self._decimal_mark or "."
