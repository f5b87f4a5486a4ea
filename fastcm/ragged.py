"""Segments of different lengths, stored end to end with their offsets."""

from collections.abc import Iterator

import numpy as np


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray | slice:
    """Index the items of the segments that begin at `starts`, one segment after another."""
    if len(starts) == 1:
        return slice(starts[0], starts[0] + lengths[0])
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def spans(lengths: np.ndarray, items: int) -> Iterator[slice]:
    """Cut the segments into consecutive spans of at most `items` items and segments. A longer segment stands alone."""
    offsets = offsets_of(np.maximum(lengths, 1))
    first = 0
    while first < len(lengths):
        last = max(first + 1, int(np.searchsorted(offsets, offsets[first] + items, "right")) - 1)
        yield slice(first, last)
        first = last


def rectangles(values: np.ndarray, offsets: np.ndarray, items: int = 2**14) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (segments, block): segments of similar length as the rows of a block, padded with leading zeros.

    `values` has the shape (fields, all items) and a block (fields, segments, width), for formulas along the last axis.
    A segment's width depends on its length alone, which keeps the rounding of its sums the same in any company.
    """
    lengths, by_item = np.diff(offsets), np.ascontiguousarray(values.T)
    step = 1 << np.maximum(np.frexp(lengths)[1] - 3, 0).astype(np.int64)
    widths = np.where(lengths > items // 8, lengths, np.maximum(-(-lengths // step) * step, 1))
    order = np.argsort(widths, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(widths[order])) + 1):
        width = int(widths[alike[0]])
        count = max(1, items // width)
        for first in range(0, len(alike), count):
            segments = alike[first : first + count]
            if len(segments) == 1 and lengths[segments[0]] == width:
                yield segments, values[:, None, offsets[segments[0]] : offsets[segments[0] + 1]]
                continue
            block = np.zeros((len(values), len(segments), width))
            if len(by_item):
                places = offsets[segments + 1, None] - width + np.arange(width)
                held = places >= offsets[segments, None]
                np.copyto(block, np.moveaxis(by_item.take(places, axis=0, mode="clip"), -1, 0), where=held)
            yield segments, block
