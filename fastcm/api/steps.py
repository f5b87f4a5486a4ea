"""`trend`: the history of saved states."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Unpack

from fastcm.api.baseline import each_state, opened
from fastcm.api.entry_point import entry_point
from fastcm.api.question import Question
from fastcm.errors import InputError, listing
from fastcm.estimates.against import Against
from fastcm.estimates.model import Estimates
from fastcm.estimates.selection import Selection
from fastcm.findings.warnings import warnings_of
from fastcm.formulas.catalog import find
from fastcm.options.refusals import Note
from fastcm.options.table import OPTIONS, Options, ReportKeywords, States, parse_options
from fastcm.outputs.outcome import Outcome
from fastcm.results.comparison import Trend
from fastcm.state.file import Saved
from fastcm.storage import FileSystem


@entry_point("trend", "trend")
def trend(
    states: States, *, name: str | None = None, filesystem: FileSystem = None, **options: Unpack[ReportKeywords]
) -> Trend:
    """Take each of `states` (paths, globs or Results) as a step, named by its file or by its tag `name`."""
    return Trend(run_trend(states, {**options, "name": name, "filesystem": filesystem}))


def run_trend(states: States, keywords: Mapping[str, object], notes: Sequence[Note] = ()) -> Outcome:
    """It holds the bins of two states at a time."""
    options, steps, sources = Question(parse_options(keywords)).options, list[Selection](), list[str]()
    before: Estimates | None = None
    for number, state in enumerate(each_state(states, options.filesystem, natural_order), 1):
        source, saved = opened(state, options.filesystem, f"result {number}")
        try:
            model = Question(_asked_of(saved, options)).estimates(saved.state, saved.runs)
            against = Against(model, before, sources[-1]) if before else None
        except InputError as error:
            raise InputError(f"In the step {source}: {error}") from None
        warnings = (*warnings_of(model), *(against.warnings() if against else ()))
        changes = against.changes._replace(baseline_bins=None) if against else None
        name = _tag(dict(saved.options.tag), options.name, source) if options.name else source
        steps.append(Selection.whole(model.without_bins(warnings), changes, name))
        before = model
        sources.append(source)
    if not steps:
        raise InputError("There are no states to make a trend of.")
    names = [step.name for step in steps] if options.name else _names_of_files(sources)
    named = tuple(step._replace(name=name) for step, name in zip(steps, names, strict=True))
    return Outcome("trend", named, (), (*notes, *_order_notes(names, sources)), options.name or "step", tuple(sources))


def natural_order(name: str) -> list[int | str]:
    """Numbers count by their values, so that day2 comes before day10."""
    return [int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d{1,100})", name))]


def _asked_of(saved: Saved, options: Options) -> Options:
    """A step whose labels have not arrived gives what it can."""
    names = options.class_names or saved.options.class_names
    options = options.accepting(saved.options.accept)._replace(tag=saved.options.tag, class_names=names)
    if not saved.state.settings.no_label:
        return options
    unmet = {name: option.default for name, option in OPTIONS.items() if "labels" in option.needs}
    metrics = tuple(name for name in options.metrics or () if not find(name.rpartition(".")[2]).needs_labels)
    return options._replace(**unmet, metrics=metrics or None)


def _tag(tags: dict[str, str], key: str, source: str) -> str:
    if key not in tags:
        held = f"It has {listing(tags)}." if tags else "Save each state with --tag KEY=VALUE."
        raise InputError(f"--name {key}: {source} has no such tag. {held}")
    return tags[key]


def _names_of_files(sources: Sequence[str]) -> list[str]:
    """By their stems or, where two are alike, by the parts of their paths that differ."""
    paths = [os.path.splitext(source)[0].replace(os.sep, "/").split("/") for source in sources]
    names = [path[-1] for path in paths]
    if len(set(names)) < len(names):
        shared = set.intersection(*map(set, paths))
        names = ["/".join(part for part in path if part not in shared) or path[-1] for path in paths]
    return names


def _order_notes(names: list[str], sources: list[str]) -> Iterator[Note]:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            yield "repeated_step", f"{count:,} steps are named {name!r}. To make them one, merge their states first."
    if sources == sorted(sources):
        for first, second in pairwise(sources):
            if natural_order(first) > natural_order(second):
                way_out = "If the shell put them in that order, quote the glob."
                yield "steps_out_of_order", f"The steps are in the order given, with {first} before {second}. {way_out}"
                return
