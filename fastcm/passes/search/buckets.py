"""The buckets of one column: its most common values and the rest, or the quartiles of its numbers; and its nulls."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastcm.float_types import rounded, stored_type
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES
from fastcm.scan.batch_columns import absent
from fastcm.sources.batch import BadValue, Column
from fastcm.sources.columns.text_values import Notation, parsed

# A cut may miss its quartile by this share of the rows, to be a round number.
_QUARTILES, _LEEWAY = (0.25, 0.5, 0.75), 0.01
_LEAST_SHARE = 0.001


class Bucket(NamedTuple):
    value: str | int | None
    # The conditions that select it. None does for a null.
    where: tuple[str, ...] = ()


class Buckets(NamedTuple):
    column: str
    # The nulls' is the last, and that of rare texts the one before.
    each: Sequence[Bucket]
    cuts: Sequence[float] | None = None

    def numbers(self, column: Column) -> np.ndarray:
        """The bucket of each row."""
        if self.cuts is None:
            known = {bucket.value: at for at, bucket in enumerate(self.each[:-2])}
            codes, texts = texts_in(column)
            found = np.array([known.get(text, len(known)) for text in texts] or [0], np.uint8).take(codes, mode="clip")
        else:
            column = numbers_in(column) or column
            found = np.zeros(len(column.values), np.uint8)
            for cut in self.cuts:
                found += column.values >= rounded(cut, stored_type(column.values.dtype))
        if (gaps := absent(column)) is not None:
            found[gaps] = len(self.each) - 1
        return found


def numbers_in(column: Column) -> Column | None:
    """With times as seconds. None if it holds text, or true and false."""
    if column.values.dtype.kind == "M":
        return Column((column.values - np.datetime64(0, "s")) / np.timedelta64(1, "s"), column.missing)
    if column.levels is None:
        return None if column.values.dtype.kind == "b" else column
    with suppress(BadValue):
        if column.untyped and {"true", "false"}.isdisjoint(str(level).lower() for level in column.levels[:3]):
            return parsed(column, "number", Notation())
    return None


def texts_in(column: Column) -> tuple[np.ndarray, list[str]]:
    if column.values.dtype.kind == "b":
        return column.values.view(np.uint8), ["false", "true"]
    levels, codes = (column.levels, column.values) if column.levels else np.unique(column.values, return_inverse=True)
    return codes, list(map(str, levels))


def of_texts(column: str, counts: Counter[str], most: int) -> Buckets:
    common = sorted(counts, key=lambda text: (-counts[text], text))[:most]
    common = [text for text in common if counts[text] >= _LEAST_SHARE * counts.total()]
    quoted = [text if re.fullmatch(r"[\w-]+", text) else f"'{text}'" if '"' in text else f'"{text}"' for text in common]
    each = [Bucket(text, (f"{column}={written}",)) for text, written in zip(common, quoted, strict=True)]
    return Buckets(column, [*each, Bucket("(other)", (f"{column}!={','.join(quoted)}",) * bool(each)), Bucket(None)])


def of_numbers(column: str, bins: np.ndarray, most: int, is_time: bool) -> Buckets:
    """`bins` are those of a histogram in which every row is a negative."""
    lows, highs = bins[LOW].tolist(), bins[HIGH].tolist()
    if not lows or (len(lows) <= most and lows == highs and all(map(float.is_integer, lows)) and not is_time):
        each = [Bucket(int(value), (f"{column}={int(value)}",)) for value in lows]
        return Buckets(column, [*each, Bucket(None)], lows[1:])
    # The share of the rows below each bin but the first.
    below, cuts = bins[NEGATIVES].cumsum()[:-1] / bins[NEGATIVES].sum(), set()
    for at in {int(np.abs(below - share).argmin()) for share in _QUARTILES if len(below)}:
        near = np.flatnonzero(np.abs(below - below[at]) <= _LEEWAY)
        cuts.add(_round(lows[at + 1], np.nextafter(highs[near[0]], np.inf), lows[near[-1] + 1], is_time))
    text: Callable[[float], str] = _time if is_time else lambda value: repr(value).removesuffix(".0")
    inner = sorted(filter(np.isfinite, cuts))
    each, ends = [], [lows[0], *inner, highs[-1]]
    for at, (low, high) in enumerate(pairwise(ends)):
        where = (f"{column}>={text(low)}",) * (at > 0) + (f"{column}<{text(high)}",) * (at < len(inner))
        slack = _LEEWAY * (high - low)
        low = low if at else _round(low, low - slack, low + slack, is_time)
        high = high if at < len(inner) else _round(high, high - slack, high + slack, is_time)
        each.append(Bucket(f"{text(low)} to {text(high)}", where))
    return Buckets(column, [*each, Bucket(None)], inner)


def _round(value: float, low: float, high: float, is_time: bool) -> float:
    """The roundest number near a value, within two limits."""
    rounded = (
        (float(np.round(value / unit) * unit) for unit in (86_400, 3600, 60, 1))
        if is_time
        else (float(f"{value:.{digits}g}") for digits in range(1, 17))
    )
    return next((each for each in rounded if low <= each <= high), value)


def _time(seconds: float) -> str:
    return str(np.datetime_as_string(np.datetime64(round(seconds * 1e6), "us"), "auto"))
