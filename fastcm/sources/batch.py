"""What a scan asks of a source, and what it gets back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from fastcm.errors import InputError, listing, suggestion
from fastcm.options.labels import Label
from fastcm.storage.table_stamp import TableStamp

if TYPE_CHECKING:
    import pyarrow as pa

# "number": scores, weights and keys cut into ranges. "time": keys grouped by the hour, day, week or month.
# "value": labels, predictions and plain keys, of any type. "id": the columns of `--group`.
# "kept": the columns of `--keep`, of any type, of which few rows are looked at.
Role = Literal["number", "time", "value", "id", "kept"]
# The hash of a text. An integer, a bool or a time in text has that for its word, and the check 0, or 1 past int64.
TEXT_ID = np.dtype([("word", "u8"), ("check", "u8")])
# The way down from a column: a struct's field by its name, a list's element by its number.
Fields = tuple[Any, ...]
# Values that all rows of a file share: the text of the key=value folders above it, or what a table's log states: a
# `Text`, an integer, a bool, or a NumPy float or time. None is a null.
Partitions = Mapping[str, Any]

# A column as a reader hands it over. A reader that decodes by itself hands over a `Column`.
RawArray: TypeAlias = "np.ndarray | pa.Array | pa.ChunkedArray"
Undecoded: TypeAlias = "RawArray | Column"
# Makes a column of what lies down an array's fields.
Decode: TypeAlias = "Callable[[Undecoded, Fields], Column]"

BATCH_ROWS = 2**19
BATCH_BYTES = 2**24
SPLIT_ROWS = 2**20


class Text(str):
    """Text that is known to be text, and so stands for no number."""


def batch_rows(values_a_row: float) -> int:
    """Any number counts as eight bytes, and a text as one value for every eight of its own."""
    return max(1, min(BATCH_ROWS, int(BATCH_BYTES / 8 / max(values_a_row, 1))))


class BadValue(Exception):
    """A fault in a column, at a row of the batch or in its type. The reader adds the file and the column."""

    def __init__(self, fault: str, row: int | None = None) -> None:
        self.fault, self.row = fault, row


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def ragged(length: int, width: int, row: int) -> BadValue:
    return BadValue(
        f"the vector's length is {length:,}, and {width:,} in other rows. All must have one length. "
        "If the lists hold tokens, pass --flatten, and leave any padding out with --ignore-label.",
        row,
    )


def no_field(field: str, known: Sequence[str]) -> BadValue:
    if not known:
        return BadValue(f"it is not a struct, so it has no field {field!r}.")
    return BadValue(f"there is no field {field!r}.{suggestion(field, known)} The fields are {listing(known, 30)}.")


class ColumnRequest(NamedTuple):
    """A column as the user wrote it (`p`, `p[1]`, `out.p`, a partition key), and what it is read for."""

    name: str
    role: Role


class Tags(NamedTuple):
    """How to read a list of names: as a 0 or 1 for each class."""

    # The label, and then the predictions.
    columns: tuple[str, ...]
    classes: tuple[Label, ...] | None
    ignored: tuple[Label, ...]


class UnnamedTags(InputError):
    """There are lists of names, and no `Tags.classes`."""


@dataclass(frozen=True)
class Request:
    """What to read."""

    columns: tuple[ColumnRequest, ...]
    where: tuple[str, ...] = ()
    encoding: str | None = None
    names: tuple[str, ...] | None = None
    # With 1, text is parsed on the calling thread and not on pyarrow's pool.
    threads: int | None = None
    # The columns that are only keys of slices. There a word such as NA stays text, whatever else a file holds.
    keys: frozenset[str] = frozenset()
    # With `--flatten`: the label, whose elements become rows, and whether its innermost lists stay, as vectors.
    flatten: tuple[str, bool] | None = None
    # The size of all the files together, by which a reader judges whether a slower start pays. 0 if unknown.
    input_bytes: int = 0
    # The codes of `--accept`.
    accept: tuple[str, ...] = ()
    # The labels, if `--ignore-label` names -1, which then is no null though their type may say so.
    keeps_unlabelled: tuple[str, ...] = ()
    class_axis: int | None = None
    tags: Tags | None = None
    # Of text files. No quote at all is "".
    delimiter: str | None = None
    quote: str | None = None


@dataclass(slots=True)
class Column:
    """One column of a batch, in NumPy.

    `values` has the shape (rows,), or (rows, width) for lists and vectors. Its type depends on the role:

    - "number": the stored bool, integer or float type (float16 too); float64 for decimals and text.
    - "time": datetime64, on the clock of the column's own time zone.
    - "value": as for either of those, or integer codes into `levels` for text and dictionaries.
    - "id": as for either of the first two, or `TEXT_ID`.
    - "kept": as for "value", but `levels` can only be indexed, and may hold nulls.

    `missing` marks nulls, in the shape of `values`, and is None when there are none. A NaN is not marked. What
    `values` holds at a null is arbitrary. Every other code is in range; levels may be unused or repeated, never null.
    Batches that share a dictionary share one `levels` list. Where every row is null the type may be unknown: then
    `values` has the shape (rows,), even in a column of vectors.
    """

    values: np.ndarray
    missing: np.ndarray | None = None
    levels: list[Any] | None = None
    # The levels come from a file with no types, so "7" may stand for the number.
    untyped: bool = False
    # The class of each element of the vectors, where the source tells.
    classes: tuple[Label, ...] | None = None

    @property
    def is_all_null(self) -> bool:
        return not len(self.values) or (self.missing is not None and bool(self.missing.all()))

    def taken(self, rows: np.ndarray | slice, missing: np.ndarray | None = None) -> "Column":
        """Pick rows by number. Where `missing` is set the result is null, whatever the number."""
        if missing is not None and not isinstance(rows, slice):
            if not len(self.values):
                return Column(np.zeros(missing.shape, self.values.dtype), missing, self.levels, self.untyped)
            rows = np.where(missing, 0, rows)
        values = self.values[rows]
        if missing is not None and values.ndim > missing.ndim:
            missing = np.repeat(missing[:, None], values.shape[1], axis=1)
        missing = any_marked(missing, None if self.missing is None else self.missing[rows])
        return Column(values, missing, self.levels, self.untyped, self.classes)


def any_marked(mask: np.ndarray | None, other: np.ndarray | None = None) -> np.ndarray | None:
    """What either mask marks. None if that is nothing."""
    if other is not None:
        mask = other if mask is None else mask | other
    return mask if mask is not None and mask.any() else None


def null_column(rows: int, role: Role) -> Column:
    kind = {"number": "float64", "time": "datetime64[us]"}.get(role, "int8")
    return Column(np.zeros(rows, kind), np.ones(rows, bool) if rows else None)


@dataclass(slots=True)
class Batch:
    """Consecutive rows of one file or object. Its arrays are never reused, so another thread may take it."""

    columns: dict[ColumnRequest, Column]
    rows: int
    origin: str
    # Rows of the origin that come before this batch.
    offset: int = 0
    # The rows that satisfy `Request.where`; None when all do.
    keep: np.ndarray | None = None
    # With `--flatten`, a row of the origin makes any number of rows here. These are the ends of each one's.
    ends: np.ndarray | None = None
    # Why these rows look like no data: a code of `--accept` and a message. It matters only if one of them is counted.
    fault: tuple[str, str] | None = None
    # For each column of `--join`: what says where a row's value is, given the place of the row itself.
    joined: Mapping[str, Callable[[int, str], str]] | None = None

    @property
    def origin_rows(self) -> int:
        return self.rows if self.ends is None else len(self.ends)

    def row_numbers(self, rows: Any) -> Any:
        """The origin's row, counted from 1, of one row or of several."""
        return self.offset + 1 + (rows if self.ends is None else self.ends.searchsorted(rows, "right"))

    def pieces(self, most: int) -> Iterator["Batch"]:
        """Cut it to at most so many rows. The pieces of a flattened one do not know their rows' numbers."""
        for start in range(0, self.rows, most):
            rows = slice(start, min(start + most, self.rows))
            columns = {name: column.taken(rows) for name, column in self.columns.items()}
            keep = None if self.keep is None else self.keep[rows]
            yield replace(self, columns=columns, rows=rows.stop - start, offset=self.offset + start, keep=keep)

    def place(self, row: int, column: str) -> str:
        """Say where a value is."""
        own = f"{self.origin}, column {column!r}, row {self.row_numbers(row):,}"
        return self.joined[column](row, own) if self.joined and column in self.joined else own

    def refusal(self, bad: BadValue, column: str) -> InputError:
        place = f"{self.origin}, column {column!r}" if bad.row is None else self.place(bad.row, column)
        return InputError(f"{place}: {bad.fault}")


class Split(Protocol):
    """Work for one thread or one remote task."""

    def batches(self) -> Iterator[Batch]: ...


@dataclass
class BatchSplit:
    batch: Batch

    def batches(self) -> Iterator[Batch]:
        yield self.batch


class FileStamp(NamedTuple):
    """What makes two files the same file, when states are checked for overlap. The path holds no credential."""

    path: str
    size: int
    modified_ns: int


@dataclass
class Source:
    """An opened input."""

    # For messages: what the user passed, without credentials.
    name: str
    # A list can be read again, in any order. An iterator can be read once; it is advanced on the calling thread.
    splits: list[Split] | Iterable[Split]
    files: tuple[FileStamp, ...] = ()
    # For the progress bar, where it is known without reading the data.
    rows: int | None = None
    # Warnings for the result, each a code and a message.
    notes: tuple[tuple[str, str], ...] = ()
    tables: tuple[TableStamp, ...] = ()
