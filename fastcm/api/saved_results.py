"""`merge` and `load`: results from saved states."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Unpack

from fastcm.api.baseline import each_state, is_evaluator, opened
from fastcm.api.entry_point import entry_point
from fastcm.api.question import Question
from fastcm.errors import InputError
from fastcm.kernels.thread_pool import usable_cores
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note
from fastcm.options.settings import Settings
from fastcm.options.table import MATCH, OPTIONS, REPORT, SCAN, ReportKeywords, States, flag, parse_options
from fastcm.options.values import several
from fastcm.outputs.outcome import Outcome
from fastcm.results.result import Result
from fastcm.state.merger import StateMerger
from fastcm.storage import FileSystem, PathLike


@entry_point("merge", "eval")
def merge(
    states: States, *, allow_overlap: bool = False, filesystem: FileSystem = None, **options: Unpack[ReportKeywords]
) -> Result:
    """Add up saved states and results. `states` holds paths, globs, Results or Evaluators."""
    return Result(run_merge(states, {**options, "allow_overlap": allow_overlap, "filesystem": filesystem}))


def run_merge(states: States, keywords: Mapping[str, object], notes: Sequence[Note] = ()) -> Outcome:
    options = parse_options(keywords)
    question, count = Question(options, notes), 0
    merger = StateMerger(options.allow_overlap, options.threads or usable_cores())
    named: dict[tuple[str, ...], str] = {}
    for count, state in enumerate(
        _with_evaluators_joined(each_state(states, options.filesystem), options.allow_overlap), 1
    ):
        name, saved = opened(state, options.filesystem, f"result {count}")
        if count == 1:
            _refuse_scan_options(saved.state.settings, keywords)
            shared_tags = saved.options.tag
        question.accept(saved.options.accept)
        shared_tags = tuple(tag for tag in shared_tags if tag in saved.options.tag)
        if saved.options.class_names and not options.class_names:
            named.setdefault(saved.options.class_names, name)
        if len(named) > 1:
            raise InputError(
                f"{' and '.join(named.values())} name their classes differently, so a number may mean two classes. "
                "If it does not, give the names with --class-names."
            )
        merger.add(name, saved.state, saved.runs)
    if not count:
        raise InputError("There are no states to merge.")
    question.options = question.options._replace(tag=_overlaid(shared_tags, options.tag))
    if named:
        question.options = question.options._replace(class_names=next(iter(named)))
    return question.outcome(merger.merged(), tuple(merger.guard.runs.values()))


def _with_evaluators_joined(states: Iterable[Any], allow_overlap: bool) -> Iterator[Any]:
    """Evaluators still hold the rows of their groups, and one of them may have seen no rows."""
    joined = None
    for state in states:
        if is_evaluator(state):
            joined = deepcopy(state) if joined is None else joined.merge(state, allow_overlap=allow_overlap)
        else:
            yield state
    yield from filter(None, [joined])


@entry_point("load", "eval")
def load(path: PathLike, *, filesystem: FileSystem = None, **options: Unpack[ReportKeywords]) -> Result:
    """Open a saved state. It keeps the options that it was saved with (`at`, `beta`, `ci`), unless given others."""
    _, saved = opened(path, parse_options({"filesystem": filesystem}).filesystem, "the result")
    _refuse_scan_options(saved.state.settings, options)
    # A state holds every metric, whichever were shown.
    kept = saved.options._replace(metrics=None).written(REPORT)
    kept["simultaneous"] = saved.options.simultaneous and bool(options.get("ci", True))
    # New rules judge every slice unless told otherwise, but simultaneous intervals hold only for those they counted.
    if options.get("require_each") and not kept["simultaneous"]:
        del kept["min_rows"]
    asked = parse_options({**kept, **options, "filesystem": filesystem})
    question = Question(asked._replace(tag=_overlaid(saved.options.tag, asked.tag)))
    question.accept(saved.options.accept)
    return Result(question.outcome(saved.state, saved.runs))


def _overlaid(kept: Iterable[tuple[str, str]], given: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(dict([*kept, *given]).items())


def _refuse_scan_options(settings: Settings, keywords: Mapping[str, object]) -> None:
    """Refuse the options that shape a scan, unless the state has them already."""
    for name, given in keywords.items():
        option = OPTIONS[name]
        if option.effect not in (SCAN, MATCH) or given is False or not several(given):
            continue
        value = option.parse(flag(name), given)
        if option.effect is MATCH and value == settings.value_of(name):
            continue
        if name == "threshold":
            point = value.name if isinstance(value, PointRule) else f"threshold={given}"
            raise InputError(
                f"A state has exact counts only at its own --threshold ({settings.value_of(name)}). Pass "
                f"--at {point} for the nearest threshold that it holds, or evaluate the data again."
            )
        if name != "by":
            raise InputError(
                f"{flag(name)} acts on the rows, which a state does not keep. Evaluate the data again with it."
            )
        if not set(value) <= set(settings.by):
            held = f"--by {settings.by_text()}" if settings.by else "no slices"
            raise InputError(
                f"A state cannot be sliced anew, and this one has {held}. Evaluate the data again with that --by."
            )
