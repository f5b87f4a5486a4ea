"""`merge` and `load`: results from saved states."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Unpack

from fastcm.api.reporting import Reporter
from fastcm.api.states import each_state, is_evaluator, opened
from fastcm.errors import InputError
from fastcm.kernels.threads import usable_cores
from fastcm.options.points import PointRule
from fastcm.options.settings import Settings
from fastcm.options.table import MATCH, OPTIONS, REPORT, SCAN, ReportKeywords, check_keywords, flag, parse_options
from fastcm.options.values import several
from fastcm.results.result import Result
from fastcm.state.merging import StateMerger
from fastcm.state.state import Note


def merge(
    states: Any, *, allow_overlap: bool = False, filesystem: Any = None, **options: Unpack[ReportKeywords]
) -> Result:
    """Add up saved states and results. `states` holds paths, globs, Results or Evaluators."""
    check_keywords("merge", options, "eval")
    return run_merge(states, {**options, "allow_overlap": allow_overlap, "filesystem": filesystem})


def run_merge(states: Any, keywords: Mapping[str, Any], notes: Sequence[Note] = ()) -> Result:
    options = parse_options(keywords)
    reporter, count = Reporter(options, notes), 0
    merger = StateMerger(options.allow_overlap, options.threads or usable_cores())
    named: dict[tuple[str, ...], str] = {}
    for count, state in enumerate(
        _with_evaluators_joined(each_state(states, options.filesystem), options.allow_overlap), 1
    ):
        name, saved = opened(state, options.filesystem, f"result {count}")
        if count == 1:
            _refuse_scan_options(saved.state.settings, keywords)
            shared_tags = saved.options.tag
        reporter.accept(saved.options.accept)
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
    reporter.options = reporter.options.replace(tag=_overlaid(shared_tags, options.tag))
    if named:
        reporter.options = reporter.options.replace(class_names=next(iter(named)))
    return reporter.result(merger.merged(), tuple(merger.guard.runs.values()))


def _with_evaluators_joined(states: Iterable[Any], allow_overlap: bool) -> Iterator[Any]:
    """Evaluators still hold the rows of their groups, and one of them may have seen no rows."""
    joined = None
    for state in states:
        if is_evaluator(state):
            joined = deepcopy(state) if joined is None else joined.merge(state, allow_overlap=allow_overlap)
        else:
            yield state
    yield from filter(None, [joined])


def load(path: Any, *, filesystem: Any = None, **options: Unpack[ReportKeywords]) -> Result:
    """Open a saved state. It keeps the options that it was saved with (`at`, `beta`, `ci`), unless given others."""
    check_keywords("load", options, "eval")
    _, saved = opened(path, parse_options({"filesystem": filesystem}).filesystem, "the result")
    _refuse_scan_options(saved.state.settings, options)
    # A state holds every metric, whichever were shown.
    kept = saved.options.replace(metrics=None).written(REPORT)
    kept["simultaneous"] &= bool(options.get("ci", True))
    # New rules judge every slice unless told otherwise, but simultaneous intervals hold only for those they counted.
    if options.get("require_each") and not kept["simultaneous"]:
        del kept["min_rows"]
    asked = parse_options({**kept, **options, "filesystem": filesystem})
    reporter = Reporter(asked.replace(tag=_overlaid(saved.options.tag, asked.tag)))
    reporter.accept(saved.options.accept)
    return reporter.result(saved.state, saved.runs)


def _overlaid(kept: Iterable[tuple[str, str]], given: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple(dict([*kept, *given]).items())


def _refuse_scan_options(settings: Settings, keywords: Mapping[str, Any]) -> None:
    """Refuse the options that shape a scan, unless the state has them already."""
    for name, given in keywords.items():
        option = OPTIONS[name]
        if option.effect not in (SCAN, MATCH) or given is False or not several(given):
            continue
        value = option.parse(flag(name), given)
        if option.effect is MATCH and value == settings.as_given(option.setting or name):
            continue
        if name == "threshold":
            point = value.name if isinstance(value, PointRule) else f"threshold={given}"
            raise InputError(
                f"A state has exact counts only at its own --threshold ({settings.as_given(name)}). Pass "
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
