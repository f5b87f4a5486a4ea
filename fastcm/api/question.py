"""What a call asks of a state: checked before any row is read, and then answered as an outcome."""

from collections.abc import Iterable, Iterator, Sequence

from fastcm.api.baseline import Baseline, baseline_of
from fastcm.checks.gates import judge, unjudged_slices
from fastcm.checks.rules import rules_of
from fastcm.errors import InputError
from fastcm.estimates.against import Against
from fastcm.estimates.model import Estimates
from fastcm.estimates.selection import Selection
from fastcm.estimates.terms import POINT_OF, parse_term
from fastcm.findings.mixups import mixups
from fastcm.formulas.catalog import find
from fastcm.options.needs import Demand, demands_of, refuse_unmet
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note, refuse_unless_accepted
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.outputs.outcome import Outcome
from fastcm.state.coverage import Run
from fastcm.state.state import State
from fastcm.statistics.exact import inexact_notes


class Question:
    def __init__(self, options: Options, notes: Sequence[Note] = (), baseline: Baseline | None = None) -> None:
        """`notes` are warnings about the call, which no state keeps. `baseline` is that of `against`, if it is open."""
        self.options, self.notes, self.rules = _with_usual_names(options), tuple(notes), rules_of(options)
        self._demands = [
            *_of_names(self.options),
            *(rule.term.demand(f"The rule {rule.text!r}") for rule in self.rules),
        ]
        for rule in self.rules:
            if rule.term.needs_baseline and not (
                options.against or baseline or (options.baseline and rule.term.prefix)
            ):
                way_out = "use eval with --against" if options.baseline else "pass --against STATE"
                raise InputError(f"The rule {rule.text!r} needs an earlier state to compare with: {way_out}.")
        self.baseline = baseline or (baseline_of(options.against, options) if options.against else None)

    def demands(self, options: Options) -> list[Demand]:
        """Of a scan with these options. It refuses what they cannot meet, whatever the rows."""
        refuse_unmet(
            found := [*demands_of(options), *self._demands], options, Settings.of(options)._replace(classes=None)
        )
        return found

    @property
    def points(self) -> tuple[PointRule, ...]:
        """The operating points that are asked for, or that a gate names."""
        return tuple(dict.fromkeys((*self.options.at, *(rule.term.point for rule in self.rules if rule.term.point))))

    @property
    def needed_metrics(self) -> tuple[str, ...] | None:
        """Those of `--metrics`, `--sort` and the gates. None if the result needs more of the state than they do."""
        options = self.options
        if not options.metrics or self.baseline or options.exact or options.group:
            return None
        if self.points or any("bins" in demand.needs for demand in demands_of(options)):
            return None
        terms = [*map(parse_term, filter(None, [*options.metrics, options.sort])), *(rule.term for rule in self.rules)]
        return tuple(term.metric for term in terms if find(term.metric).family != "rows")

    def accept(self, codes: Iterable[str]) -> None:
        self.options = self.options.accepting(codes)

    def estimates(self, state: State, runs: tuple[Run, ...], notes: Sequence[Note] = (), whose: str = "") -> Estimates:
        """Refuse what the state cannot give, and a mix-up."""
        refuse_unmet(
            [*demands_of(self.options), *self._demands], self.options, state.settings._replace(task=state.task)
        )
        inexact = inexact_notes(state.parts.get("exact", {}), self.points, self.options.max_fpr, "The exact run")
        model = Estimates(state, runs, self.options, (*self.notes, *notes, *inexact))
        model.check_classes()
        refuse_unless_accepted([(code, whose + message) for code, message in mixups(model)], self.options.accept)
        return model

    def outcome(self, state: State, runs: tuple[Run, ...], notes: Sequence[Note] = ()) -> Outcome:
        model = self.estimates(state, runs, notes)
        if self.baseline is None:
            return Outcome("result", (Selection.whole(model),), tuple(judge(self.rules, model)))
        name, saved, states, _ = self.baseline.without(runs, self.options)
        # A night's groups are set against those of each night of the baseline.
        old = Estimates(
            saved.state, saved.runs, self.options.accepting(["groups_not_joined"]), level=model.slice_confidence
        )
        against = Against(model, old, name, len(states))
        points = [rule.term.point for rule in self.rules if rule.term.needs_baseline and rule.term.point]
        inexact = inexact_notes(saved.state.parts.get("exact", {}), points, self.options.max_fpr, f"The run of {name}")
        model.notes += (*against.warnings(), *inexact, *unjudged_slices(self.rules, model, against))
        return Outcome("result", (Selection.whole(model, against.changes),), tuple(judge(self.rules, model, against)))


def _with_usual_names(options: Options) -> Options:
    def usual(flag: str, text: str) -> str:
        try:
            term = parse_term(text)
        except InputError as error:
            raise InputError(f"In {flag}: {error}") from None
        is_of_slices = not (term.is_across or term.needs_baseline or find(term.metric).family == "operating point")
        if (
            term.point
            or term.prefix == "delta"
            or find(term.metric).family == "rows"
            or (flag == "--sort" and not is_of_slices)
        ):
            raise InputError(f"{flag} takes a metric that each slice or class has at --threshold, which {text} is not.")
        return term.name

    named = tuple(dict.fromkeys(usual("--metrics", text) for text in options.metrics or ()))
    # Those have a key of their own.
    metrics = tuple(name for name in named if not parse_term(name).needs_baseline)
    if named and not metrics:
        raise InputError(f"{named[0]} is always shown. In --metrics, name a metric to go with it, such as mean_score.")
    return options._replace(metrics=metrics or None, sort=options.sort and usual("--sort", options.sort))


def _of_names(options: Options) -> Iterator[Demand]:
    for flag, names in (("--metrics", options.metrics or ()), ("--sort", filter(None, [options.sort]))):
        for name in names:
            if (kind := POINT_OF.get(name)) and all(rule.kind != kind for rule in options.at):
                raise InputError(f"{flag} {name} needs its operating point, as --at {kind}=....")
            yield parse_term(name).demand(f"{flag} {name!r}", of_classes_too=True)
