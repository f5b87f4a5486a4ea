"""Every number of an outcome with what it describes. `--table`, Prometheus and `flat()` all read this one list."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.estimates.slices import By
from fastcm.formulas.estimate import Block, Estimate
from fastcm.options.labels import Label
from fastcm.outputs.outcome import Outcome


class Series(NamedTuple):
    """A block, and the result of each of its items. Gaps belong to the whole, with an item for each `--by`."""

    part: Selection
    block: Block
    # For each item: its operating point's rule, its band of a listing, or its join.
    rules: list[str] | None = None
    is_across: bool = False
    # Whether they are the subsets' own metrics, which come with their rows.
    has_rows: bool = False


def series_of(part: Selection) -> Iterator[Series]:
    """Of one model, with its slices, classes and operating points, and its changes since an earlier state."""
    every = part.with_slices()
    yield from _within(every)
    if gaps := part.gaps:
        yield Series(part, gaps, is_across=True)
    for join in part.joins:
        counts = {
            f"joins.{name}": Estimate(np.array([rows], float), is_count=True) for name, rows in join.counts.items()
        }
        yield Series(part, counts, [join.name])


def changes_of(part: Selection) -> Iterator[Series]:
    for each in (part, part.classes()[0]) if part.has_classes else (part,):
        if each.deltas:
            yield Series(each, {f"delta.{name}": own for name, own in each.chosen(each.deltas).items()})


def _within(part: Selection) -> Iterator[Series]:
    block = part.chosen(part.block)
    if part.point:
        thresholds = Estimate(part.model.thresholds(part.point)[part.items])
        yield Series(part, {"threshold": thresholds, **block}, [part.point.name] * len(part.items))
    else:
        yield Series(part, block, has_rows=not part.of_classes)
    if not part.of_classes:
        yield from changes_of(part)
    for listing in part.listings():
        sizes = np.diff(listing.offsets)
        bands = [f"band {number + 1}" for size in sizes.tolist() for number in range(size)]
        block = {f"{listing.name}.{name}": own for name, own in listing.block.items()}
        yield Series(part.cut(np.repeat(np.arange(len(sizes)), sizes)), block, bands)
    for within in [part.classes()[0]] if part.has_classes else part.operating_points():
        yield from _within(within)
    if part.distances:
        yield Series(part, {name: own.cut(part.items) for name, own in part.distances.items()})


class Samples(NamedTuple):
    """The defined numbers of one result."""

    values: dict[str, float]
    by: By
    # Those that apply of `model`, `step`, `class`, `rule`, and the keys that a gap is `across`.
    labels: dict[str, Label]
    # Of a subset's own metrics.
    rows: int | None


def samples_of(outcome: Outcome) -> Iterator[Samples]:
    if not outcome.is_paired:
        for part in outcome.parts:
            yield from _samples(series_of(part), {"step": part.name} if outcome.kind == "trend" else {})
        return
    baseline, is_board = outcome.main.sides()["baseline"], outcome.kind == "leaderboard"
    is_taken = is_board and "baseline" in outcome.models
    yield from _samples(series_of(baseline), {"model": baseline.name if is_taken else "baseline"})
    for part in outcome.parts:
        yield from _samples(series_of(part.sides()["candidate"]), {"model": part.name if is_board else "candidate"})
        yield from _samples(changes_of(part.with_slices()), {"model": part.name} if is_board else {})


def _samples(series: Iterator[Series], labels: dict[str, Label]) -> Iterator[Samples]:
    for part, block, rules, is_across, has_rows in series:
        own: list[dict[str, Label]] = [{"across": ",".join(keys)} for keys in part.model.slices.keys]
        if not is_across:
            own = [{"class": name} for name in part.class_names()] if part.of_classes else [{}] * len(part.items)
        by, rows = [{}] * len(own) if is_across else part.by(), part.rows()["evaluated"].tolist()
        for item, its in enumerate(own):
            values = {name: value for name, each in block.items() if (value := each.value(item)) == value}
            rule = {"rule": rules[item]} if rules else {}
            yield Samples(values, by[item], labels | its | rule, rows[item] if has_rows else None)
