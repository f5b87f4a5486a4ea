"""`trend`: the history of saved states."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

from fastcm.api.reporting import Reporter
from fastcm.api.states import each_state, opened
from fastcm.errors import InputError, listing
from fastcm.options import unlabelled
from fastcm.options.table import Options, ReportKeywords, check_keywords, parse_options
from fastcm.results.deltas import Against
from fastcm.results.evaluation import Evaluation
from fastcm.results.findings import Findings
from fastcm.results.selection import Selection
from fastcm.results.trend import Step, Trend
from fastcm.state.file import Saved
from fastcm.state.state import Note


def trend(states: Any, *, name: str | None = None, filesystem: Any = None, **options: Unpack[ReportKeywords]) -> Trend:
    """Take each of `states` (paths, globs or Results) as a step, named by its file or by its tag `name`."""
    check_keywords("trend", options, "trend")
    return run_trend(states, {**options, "name": name, "filesystem": filesystem})


def run_trend(states: Any, keywords: Mapping[str, Any], notes: Sequence[Note] = ()) -> Trend:
    """It holds the bins of two states at a time."""
    options, steps = Reporter(parse_options(keywords)).options, list[Step]()
    before: tuple[str, Evaluation] | None = None
    for number, state in enumerate(each_state(states, options.filesystem, natural_order), 1):
        source, saved = opened(state, options.filesystem, f"result {number}")
        reporter = Reporter(_asked_of(saved, options))
        reporter.accept(saved.options.accept)
        try:
            evaluation, own_notes = reporter.checked_evaluation(saved.state, saved.runs)
            findings = Findings([], own_notes, None)
            if before:
                against = Against(evaluation, before[1], before[0])
                drift = against.drift and replace(against.drift, baseline=())
                findings = Findings([], own_notes + against.warnings(), against.deltas(), drift)
        except InputError as error:
            raise InputError(f"In the step {source}: {error}") from None
        if before:
            before[1].drop_bins()
        name = _tag(dict(saved.options.tag), options.name, source) if options.name else source
        steps.append(Step(name, source, Selection.of(evaluation, [0]), findings))
        before = source, evaluation
    if not before:
        raise InputError("There are no states to make a trend of.")
    before[1].drop_bins()
    if not options.name:
        _name_by_files(steps)
    found = [*notes, *_order_notes(steps), *_summed_up(steps)]
    return Trend(options.name or "step", steps, [{"code": code, "message": message} for code, message in found])


def natural_order(name: str) -> list[Any]:
    """Numbers count by their values, so that day2 comes before day10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d{1,100})", name))]


def _asked_of(saved: Saved, options: Options) -> Options:
    """A step whose labels have not arrived gives what it can."""
    options = options.replace(tag=saved.options.tag, class_names=options.class_names or saved.options.class_names)
    if not saved.state.settings.no_label:
        return options
    metrics = tuple(name for name in options.metrics or () if name in unlabelled.METRICS)
    return options.replace(at=(), beta=None, max_fpr=None, metrics=metrics or None)


def _tag(tags: dict[str, str], key: str, source: str) -> str:
    if key not in tags:
        held = f"It has {listing(tags)}." if tags else "Save each state with --tag KEY=VALUE."
        raise InputError(f"--name {key}: {source} has no such tag. {held}")
    return tags[key]


def _name_by_files(steps: Sequence[Step]) -> None:
    """By their stems or, where two are alike, by the parts of their paths that differ."""
    paths = [os.path.splitext(step._source)[0].replace(os.sep, "/").split("/") for step in steps]
    names = [path[-1] for path in paths]
    if len(set(names)) < len(names):
        shared = set.intersection(*map(set, paths))
        names = ["/".join(part for part in path if part not in shared) or path[-1] for path in paths]
    for step, name in zip(steps, names, strict=True):
        step.name = name


def _order_notes(steps: Sequence[Step]) -> Iterator[Note]:
    for name, count in Counter(step.name for step in steps).most_common(1):
        if count > 1:
            yield "repeated_step", f"{count:,} steps are named {name!r}. To make them one, merge their states first."
    sources = [step._source for step in steps]
    if sources == sorted(sources):
        for first, second in pairwise(sources):
            if natural_order(first) > natural_order(second):
                way_out = "If the shell put them in that order, quote the glob."
                yield "steps_out_of_order", f"The steps are in the order given, with {first} before {second}. {way_out}"
                return


def _summed_up(steps: Sequence[Step]) -> Iterator[Note]:
    """Each kind of the steps' own warnings, once."""
    by_code: dict[str, dict[int, str]] = {}
    for number, step in enumerate(steps):
        for warning in step.warnings:
            by_code.setdefault(warning["code"], {}).setdefault(number, warning["message"])
    for code, messages in by_code.items():
        first, message = next(iter(messages.items()))
        others = f" and {len(messages) - 1:,} more" if len(messages) > 1 else ""
        yield code, f"In the step {steps[first].name}{others}: {message}"
