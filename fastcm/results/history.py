"""Lay out metrics by time: those of a trend's steps, or of the slices whose key is a period."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastcm.render.text import printable, slice_name
from fastcm.render.timeline import Timeline
from fastcm.results import disparities
from fastcm.results.evaluation import Evaluation
from fastcm.results.metric_table import MetricTable

_MOST_LINES = 1000
_AT_POINTS = ("precision", "recall")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class _Points(NamedTuple):
    """Some subsets of an evaluation, and the line and the step of each."""

    evaluation: Evaluation
    drift: MetricTable | None
    subsets: np.ndarray
    lines: list[str]
    steps: np.ndarray


def of_steps(key: str, steps: Sequence[tuple[str, Evaluation, MetricTable | None]], metrics: Sequence[str]) -> Timeline:
    """Each step has its name, its evaluation and its drift."""
    points = []
    for step, (_, evaluation, drift) in enumerate(steps):
        subsets = [0, *evaluation.slices.order]
        lines = [slice_name(evaluation.slices.by(subset)) for subset in subsets]
        points.append(_Points(evaluation, drift, np.array(subsets), lines, np.full(len(subsets), step)))
    return _timeline(key, [name for name, *_ in steps], points, metrics)


def of_periods(evaluation: Evaluation, metrics: Sequence[str]) -> Iterator[Timeline]:
    """One for each key such as `time:day`, or that holds dates. The keys that it is crossed with give the lines."""
    for key in _time_keys(evaluation):
        keyed = {subset: by for subset in evaluation.slices.order if (by := evaluation.slices.by(subset)).get(key)}
        periods = [str(by.pop(key)) for by in keyed.values()]
        names, steps = np.unique(periods, return_inverse=True)
        if len(names) > 1:
            points = _Points(evaluation, None, np.array(list(keyed)), list(map(slice_name, keyed.values())), steps)
            yield _timeline(key, names.tolist(), [points], metrics)


def _time_keys(evaluation: Evaluation) -> list[str]:
    state, found = evaluation.state, []
    for grouping, keys in enumerate(state.settings.by):
        for at, key in enumerate(keys):
            texts = (values[at] for own, values in state.slices if own == grouping)
            if key.period or all(_DATE.fullmatch(text) for text in texts if text is not None):
                found.append(key.name)
    return list(dict.fromkeys(found))


def _timeline(key: str, steps: list[str], points: Sequence[_Points], metrics: Sequence[str]) -> Timeline:
    sizes = Counter[str]()
    for each in points:
        for line, rows in zip(each.lines, each.evaluation.state.rows[each.subsets, 0].tolist(), strict=True):
            sizes[line] += rows
    largest = dict(sizes.most_common(_MOST_LINES))
    lines = {line: at for at, line in enumerate(sorted(filter(largest.__contains__, sizes), key=bool))}
    # The last line takes those that are left out.
    rows, tracks = np.zeros((len(lines) + 1, len(steps))), dict[str, np.ndarray]()
    for evaluation, drift, subsets, names, own_steps in points:
        places = np.array([lines.get(name, -1) for name in names]), own_steps
        rows[places] = evaluation.state.rows[subsets, 0]
        for name, values in _tracks(evaluation, drift, metrics):
            if name not in tracks:
                tracks[name] = np.full((3, *rows.shape), np.nan)
            tracks[name][:, *places] = values[:, subsets]
    options = points[0].evaluation.options
    # In the order asked for, whichever step had them first. Those that take a rule or a key follow the first.
    order = sorted(tracks, key=lambda name: metrics.index(name) if name in metrics else 0.5)
    kept = {name: tracks[name][:, :-1] for name in order}
    return Timeline(key, steps, list(lines), rows[:-1], kept, options.confidence if options.ci else None)


def _tracks(
    evaluation: Evaluation, drift: MetricTable | None, metrics: Sequence[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each thing to draw, with its value and its two ends in each subset."""

    def held(table: MetricTable | None, names: Sequence[str], at: str = "") -> Iterator[tuple[str, np.ndarray]]:
        for name in names:
            if table and name in table.values:
                ends = table.interval(name) if name in table.ci else table.ends(name)
                yield name + at, np.vstack([table.values[name], ends])

    yield from held(evaluation.overall, metrics)
    yield from held(drift, metrics)
    chosen = evaluation.options.metrics
    for rule in () if evaluation.task.has_classes else evaluation.options.at:
        yield from held(evaluation.point(rule)[0], chosen or _AT_POINTS, f"[{rule.name}]")
    across = tuple(name for name in chosen or () if "." in name)
    for entry in disparities.listed(evaluation, across) if across else ():
        for kind, name in (each.split(".") for each in across):
            of_whole = np.full((3, evaluation.state.subsets), np.nan)
            of_whole[:, 0] = entry[kind].get(name, np.nan)
            yield f"{kind}.{name} across {printable(','.join(entry['by']))}", of_whole
