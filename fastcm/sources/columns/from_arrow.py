"""Arrow arrays as columns. Buffers are read directly, because pyarrow's own conversions import pandas."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike
from pyarrow import types

from fastcm.sources.batch import BadValue, Column, Role, any_marked, no_field, null_column
from fastcm.sources.columns.from_numpy import plain_level
from fastcm.sources.columns.lists import NULL, Lists, one_width
from fastcm.sources.columns.times import zone_name, zone_offset

_NUMBERS = {
    pa.type_for_alias(name).id: np.dtype(name)
    for name in "int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()  # noqa: SIM905
}
_STRINGS = {pa.string().id, pa.large_string().id, pa.string_view().id}
_TEXT = _STRINGS | {pa.binary().id, pa.large_binary().id, pa.binary_view().id, pa.binary(1).id}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_SPARK_VECTOR = ["type", "size", "indices", "values"]
# A sparse vector states its own size, which a damaged file could make enormous.
SPARSE_SIZE_LIMIT = 2**20


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS) and not types.is_map(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    return types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR


def _bits(buffer: pa.Buffer, offset: int, count: int) -> np.ndarray:
    packed = np.frombuffer(buffer, np.uint8)[offset // 8 :]
    return np.unpackbits(packed, count=offset % 8 + count, bitorder="little")[offset % 8 :].view(bool)


def _nulls(array: pa.Array) -> np.ndarray | None:
    return ~_bits(array.buffers()[0], array.offset, len(array)) if array.null_count else None


def _data(array: pa.Array, dtype: DTypeLike | None = None) -> np.ndarray:
    dtype = np.dtype(dtype or _NUMBERS[array.type.id])
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Join chunks, and unwrap what only changes how values are stored."""
    if isinstance(array, pa.ChunkedArray):
        chunks = [chunk for chunk in array.chunks if len(chunk)] or [pa.nulls(0, array.type)]
        if len(chunks) > 1 and types.is_dictionary(array.type):
            chunks = [_takeable(chunk.dictionary).take(_checked(chunk).indices) for chunk in chunks]
        array = chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if isinstance(array, pa.ExtensionArray) and array.type.extension_name != "arrow.uuid":
        return _whole(array.storage)
    if types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return pc.run_end_decode(array)
    return array


def _takeable(array: pa.Array) -> pa.Array:
    return array.cast(pa.large_string()) if types.is_string_view(array.type) else array


def _checked(array: pa.DictionaryArray) -> pa.DictionaryArray:
    codes, size = _data(array.indices), len(array.dictionary)
    if len(codes) and (codes.min() < 0 or codes.max() >= size):
        wild, missing = (codes < 0) | (codes >= size), _nulls(array.indices)
        for row in np.flatnonzero(wild if missing is None else wild & ~missing)[:1]:
            fault = f"the dictionary index {codes[row]} is out of range, for {size:,} values. The data is damaged."
            raise BadValue(fault, int(row))
    return array


def arrow_width(array: pa.Array | pa.ChunkedArray) -> int:
    """Estimate the values in a row."""
    kind = getattr(array.type, "storage_type", array.type)
    if not kind.num_fields:
        # A view's bytes are those of all the array that it was cut from.
        return max(array.nbytes // max(8 * len(array), 1), 1) if is_text(kind) and "view" not in str(kind) else 1
    head = _whole(array.slice(0, 64))
    if is_spark_vector(kind):
        sizes = head.field("size").to_pylist() if types.is_integer(kind.field("size").type) else []
        return max([arrow_width(head.field("values")), *filter(None, sizes)])
    if types.is_struct(kind):
        return sum(map(arrow_width, head.flatten()))
    if not _is_list(kind):
        return 1
    inner = arrow_width(head.flatten()) if _is_list(kind.value_type) or is_spark_vector(kind.value_type) else 1
    return len(head.flatten()) * inner // max(len(head) - head.null_count, 1)


def struct_field(array: pa.Array | pa.ChunkedArray, field: str) -> pa.Array:
    array = _whole(array)
    if types.is_null(array.type):
        return array
    known = [child.name for child in array.type] if types.is_struct(array.type) else []
    if known.count(field) != 1:
        raise no_field(field, known)
    # Unlike field(), flatten() carries the struct's own nulls down.
    return _whole(array.flatten()[known.index(field)])


def arrow_lists(array: pa.Array | pa.ChunkedArray) -> Lists | None:
    """None if the values are not lists."""
    shape = array.type.shape if isinstance(array.type, pa.FixedShapeTensorType) else ()
    lists = _whole(array)
    if not _is_list(lists.type):
        return None
    lengths, elements, missing = _lengths(lists), _elements(lists), _nulls(lists)
    # A tensor is stored as one flat list.
    for size in shape[:0:-1]:
        lengths, elements = lengths // size, pa.FixedSizeListArray.from_arrays(elements, size)
    return Lists(lengths if missing is None else np.where(missing, NULL, lengths), elements)


class ArrowColumns:
    """Converts one column, batch after batch. `clean` rewrites each text value, and may make it null.

    Delta and Iceberg know no zone but UTC, so their times are read `in_utc` whatever a file's writer noted.
    """

    def __init__(
        self, clean: Callable[[str], str | None] | None = None, untyped: bool = False, in_utc: bool = False
    ) -> None:
        self._clean, self._untyped, self._in_utc = clean, untyped, in_utc
        self._last: tuple[pa.Array, list[Any], np.ndarray | None] | None = None

    def column(self, array: pa.Array | pa.ChunkedArray, role: Role) -> Column:
        if isinstance(array.type, pa.FixedShapeTensorType) and sum(size > 1 for size in array.type.shape) > 1:
            shape = tuple(array.type.shape)
            raise BadValue(f"each row has the shape {shape}. Give one value or one vector a row, or pass --flatten.")
        array = _whole(array)
        kind = array.type
        if kind.id in _NUMBERS:
            return Column(_data(array), _nulls(array))
        if types.is_null(kind) or not len(array):
            return null_column(len(array), role)
        if types.is_boolean(kind):
            return Column(_bits(array.buffers()[1], array.offset, len(array)), _nulls(array))
        if role == "id" and is_text(kind):
            return self._ids(array.cast(pa.large_binary()))
        if role == "id" and types.is_dictionary(kind):
            return self.column(_takeable(array.dictionary).take(_checked(array).indices), role)
        if types.is_dictionary(kind):
            return self._coded(array, role)
        if is_text(kind) or types.is_time(kind) or isinstance(array, pa.ExtensionArray):
            return self._text(array, role)
        if types.is_decimal(kind):
            return _decimals(array, role)
        if types.is_timestamp(kind) or types.is_date(kind):
            return _times(array, self._in_utc)
        if is_spark_vector(kind):
            return self._spark_vectors(array)
        if lists := arrow_lists(array):
            return lists.vectors(self.column, role)
        if types.is_struct(kind) and kind.num_fields:
            raise BadValue(f"it is a struct. Name one of its fields, as in COL.{kind.field(0).name}.")
        raise BadValue(f"values of the type {kind} cannot be evaluated.")

    def _ids(self, array: pa.LargeBinaryArray) -> Column:
        from fastcm.sources.columns.ids import text_ids

        _, offsets, text = array.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        return text_ids(np.frombuffer(text or b"", np.uint8), offsets, _nulls(array), self._clean)

    def _text(self, array: pa.Array, role: Role) -> Column:
        if role in ("number", "time") and array.type.id in _STRINGS:
            # Clean text is parsed here at once; the rest word by word, later.
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return self.column(array.cast(pa.float64()) if role == "number" else _clock_times(array), role)
        if isinstance(array, pa.ExtensionArray):
            coded = array.storage.dictionary_encode()
            levels = [str(value) for value in array.type.wrap_array(coded.dictionary).to_pylist()]
            return Column(_data(coded.indices), _nulls(array), levels)
        plain = array.cast(pa.string()) if types.is_time(array.type) else _takeable(array)
        return self._coded(plain.dictionary_encode(), role)

    def _coded(self, array: pa.DictionaryArray, role: Role) -> Column:
        codes, missing, dictionary = _data(_checked(array).indices), _nulls(array.indices), array.dictionary
        if not is_text(dictionary.type):
            return self.column(dictionary, role).taken(codes, missing)
        last = self._last
        if last is None or not last[0].equals(dictionary):
            levels = dictionary.to_pylist()
            if dictionary.type.id not in _STRINGS:
                levels = [plain_level(level) for level in levels]
            if self._clean:
                levels = [None if level is None else self._clean(level) for level in levels]
            nulls = np.array([level is None for level in levels]) if None in levels else None
            last = self._last = dictionary, levels if nulls is None else [level or "" for level in levels], nulls
        _, levels, nulls = last
        if nulls is not None:
            missing = any_marked(missing, nulls.take(codes.astype(np.intp), mode="clip"))
        return Column(codes, missing, levels, self._untyped)

    def _spark_vectors(self, array: pa.StructArray) -> Column:
        missing = _nulls(array)
        if array.null_count == len(array):
            return null_column(len(array), "number")
        children = array.flatten() if missing is not None else [array.field(at) for at in range(4)]
        form, size, indices, values = children
        sparse = self.column(form, "number").values == 0
        if missing is not None:
            sparse &= ~missing
        if not sparse.any():
            return self.column(values, "number")
        stored = _lengths(values)
        width = one_width(np.where(sparse, self.column(size, "number").values, stored), missing)
        if not 0 < width <= SPARSE_SIZE_LIMIT:
            raise BadValue(f"its vectors have the size {width:,}. The limit is {SPARSE_SIZE_LIMIT:,}.")
        for row in np.flatnonzero(_lengths(indices) != np.where(sparse, stored, 0))[:1]:
            raise BadValue("the vector's indices and values differ in number. The data is damaged.", int(row))
        rows = np.repeat(np.arange(len(array)), stored)
        places = np.arange(len(rows)) - (np.cumsum(stored) - stored)[rows]
        places[sparse[rows]] = self.column(_elements(indices), "number").values
        cells = rows * width + places
        for at in np.flatnonzero((places < 0) | (places >= width) | (np.diff(cells, prepend=-1) <= 0))[:1]:
            fault = f"the sparse vector's index {places[at]} is out of range or out of order. The data is damaged."
            raise BadValue(fault, int(rows[at]))
        flat = self.column(_elements(values), "number")
        dense, holes = np.zeros((len(array), width), flat.values.dtype), np.zeros((len(array), width), bool)
        dense.ravel()[cells] = flat.values
        if flat.missing is not None:
            holes.ravel()[cells] = flat.missing
        if missing is not None:
            holes[missing] = True
        return Column(dense, any_marked(holes))


def _lengths(lists: pa.Array) -> np.ndarray:
    """Count each list's elements: none for a null."""
    if types.is_null(lists.type):
        return np.zeros(len(lists), np.int64)
    if types.is_fixed_size_list(lists.type):
        lengths = np.full(len(lists), lists.type.list_size)
    elif hasattr(lists, "sizes"):
        lengths = _data(lists.sizes)
    else:
        lengths = np.diff(_data(lists.offsets))
    return np.where(_nulls(lists), 0, lengths) if lists.null_count else lengths  # type: ignore[arg-type]


def _elements(lists: pa.Array) -> pa.Array:
    """Return the elements of the lists that are not null, in order."""
    if types.is_null(lists.type):
        return pa.nulls(0)
    if lists.null_count or not isinstance(lists.type, pa.ListType | pa.LargeListType):
        return lists.flatten()
    # The usual case spares the import of pyarrow.compute.
    offsets = _data(lists.offsets)
    return lists.values.slice(int(offsets[0]), int(offsets[-1] - offsets[0]))


def _decimals(array: pa.Array, role: Role) -> Column:
    """Round each to the nearest float64, which pyarrow's cast does not: 0.7 must meet the threshold 0.7."""
    kind, missing = array.type, _nulls(array)
    if kind.precision <= 18:
        word = min(kind.byte_width, 8)
        words = np.frombuffer(array.buffers()[1], f"<i{word}", (array.offset + len(array)) * kind.byte_width // word)
        units = words[:: kind.byte_width // word][array.offset :].astype(np.int64)
        if kind.scale == 0 and role in ("value", "id"):
            return Column(units, missing)
        if 0 <= kind.scale <= 22 and np.abs(units).max() <= 2**53:
            return Column(units / float(10**kind.scale), missing)
    if kind.scale == 0 and role in ("value", "id"):
        with suppress(pa.ArrowInvalid):
            return Column(_data(array.cast(pa.int64())), missing)
        return ArrowColumns().column(array.cast(pa.string()), role)
    return Column(_data(array.cast(pa.string()).cast(pa.float64())), missing)


def _times(array: pa.Array, in_utc: bool) -> Column:
    kind = array.type
    if types.is_date32(kind):
        return Column(_data(array, "i4").astype("M8[D]"), _nulls(array))
    if types.is_date64(kind):
        return Column(_data(array, "M8[ms]").astype("M8[D]"), _nulls(array))
    minutes = 0 if in_utc or not kind.tz else zone_offset(kind.tz)
    if minutes is None:
        import pyarrow.compute as pc

        try:
            array = pc.local_timestamp(array.view(pa.timestamp(kind.unit, zone_name(kind.tz))))
        except pa.ArrowInvalid:
            raise BadValue(f"its time zone {kind.tz!r} is not known. Use one such as Asia/Tokyo or +09:00.") from None
    times = _data(array, f"M8[{kind.unit}]")
    return Column(times + np.timedelta64(minutes, "m") if minutes else times, _nulls(array))


def _clock_times(text: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    with suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us"))
    return pc.replace_substring_regex(text, r"(:\d\d(?:\.\d+)?)(?:Z|[+-]\d\d(?::?\d\d)?)$", r"\1").cast(
        pa.timestamp("us")
    )
