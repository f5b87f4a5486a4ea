"""Try what `fastcm inspect` suggests on more of the rows, and say what is left in doubt."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from fastcm.cli.suggested_options import suggested_options
from fastcm.errors import InputError
from fastcm.options.table import OPTIONS, parse_options
from fastcm.scan.scan_pass import ScanPass
from fastcm.sources import open_source
from fastcm.sources.batch import ColumnRequest, Request, UnnamedTags
from fastcm.sources.columns.description import Description

# Where the first rows are sorted, so many batches are read, and so many rows of each are kept.
_BATCHES, _ROWS = 16, 500
_PLACEHOLDER = re.compile(r"COLUMN|VALUE|(CLASS|NAME)1,.*")


def checked_options(
    sources: list[str] | None, request: Request, usual: Description, keywords: Mapping[str, str | None]
) -> tuple[list[str], list[str]]:
    """Return the options and the doubts. There are no `sources` if they cannot be read again."""
    sample, doubts = dict(usual.sample), []
    if usual.lacks_header:
        words = ["--names", ",".join(f"NAME{at + 1}" for at in range(len(usual.columns)))]
    else:
        words = suggested_options(usual.columns, sample)
    if _is_sorted(labels := sample.get(words[1], [])) and len(labels) != usual.rows:
        is_all = False
        with suppress(InputError):
            sample, is_all = _spread_sample(sources, request, usual) if sources else (sample, False)
        if _is_sorted(sample.get(label := words[1], [])) and not is_all:
            doubts.append(f"The rows that were read are sorted by {label}, or all alike. There may be more classes.")
        words = suggested_options(usual.columns, sample)
    if unknown := [option for option, value in pairwise(words) if _PLACEHOLDER.fullmatch(value)]:
        return words, [*doubts, f"The file does not tell {' or '.join(unknown)}: replace the words in capitals."]
    return words, doubts + (_refusal(sources, words, keywords) if sources else [])


def _is_sorted(labels: list[Any]) -> bool:
    return sum(one != other for one, other in pairwise(labels)) < len(set(map(str, labels)))


def _spread_sample(sources: list[str], request: Request, usual: Description) -> tuple[dict[str, list[Any]], bool]:
    """And whether it was drawn from all of the rows."""
    first = dict(usual.sample)
    wanted = [
        ColumnRequest(name, "value" if kind in ("bool", "string") else "number")
        for name, kind in usual.columns
        if name in first and re.match("bool|string|u?int|float|decimal|number", kind)
    ]
    splits = list(open_source(sources, replace(request, columns=tuple(wanted))).splits)
    sample, is_all = {name: list[Any]() for name, _ in wanted}, len(splits) <= _BATCHES
    for at in (chosen := _evenly(len(splits), _BATCHES)):
        for batch in islice(batches := splits[at].batches(), _BATCHES // len(chosen)):
            for (name, _), column in batch.columns.items():
                own = column.taken(_evenly(batch.rows, _ROWS))
                values = (
                    own.values if own.levels is None else np.array(own.levels, object).take(own.values, mode="clip")
                )
                sample[name] += np.ma.array(values, mask=False if own.missing is None else own.missing).tolist()
        is_all = is_all and next(batches, None) is None
    return sample, is_all


def _evenly(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _refusal(sources: list[str], words: list[str], keywords: Mapping[str, str | None]) -> list[str]:
    given: dict[str, Any] = dict(keywords)
    for word, value in pairwise([*words, ""]):
        if word.startswith("--") and (option := OPTIONS.get(name := word[2:])):
            given[name] = [*given.get(name, ()), value] if option.is_repeatable else value if option.metavar else True
    try:
        scan = ScanPass(parse_options(given))
        for split in islice(open_source(sources, scan.request).splits, 1):
            for batch in islice(split.batches(), 1):
                scan.reader().read(batch)
    except InputError as error:
        return [] if isinstance(error, UnnamedTags) and "score" not in given else [f"It will be refused: {error}"]
    return []
