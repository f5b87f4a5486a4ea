"""The report options and gates of a call: checked before any data is read, and then applied to its state."""

from collections.abc import Iterable, Sequence

from fastcm.api.states import Baseline, baseline_of
from fastcm.errors import InputError
from fastcm.options.points import PointRule
from fastcm.options.refusals import refuse_unless_accepted
from fastcm.options.settings import Settings
from fastcm.options.table import REPORT, Options
from fastcm.results.by_group import few_groups
from fastcm.results.choices import check_choices, choice_refusals, with_usual_names
from fastcm.results.comparison import Changes, Comparison
from fastcm.results.deltas import Against
from fastcm.results.evaluation import Evaluation
from fastcm.results.findings import Findings
from fastcm.results.gates import judge
from fastcm.results.leaderboard import Leaderboard
from fastcm.results.mixups import mixups
from fastcm.results.paired import Paired, correct_together
from fastcm.results.result import Result
from fastcm.results.rules import ROW_METRICS, gates_of
from fastcm.results.selection import Selection
from fastcm.results.views import columns_of
from fastcm.state.coverage import Run
from fastcm.state.merging import distinct_slices
from fastcm.state.state import Note, State
from fastcm.statistics.exact import inexact_notes


class Reporter:
    def __init__(self, options: Options, notes: Sequence[Note] = (), baseline: Baseline | None = None) -> None:
        """`notes` are warnings about the call, which no state keeps. `baseline` is that of `against`, if it is open."""
        self.options, self._notes, self._gates = with_usual_names(options), tuple(notes), gates_of(options)
        self.refusals = choice_refusals(self.options) | self._gates.refusals()
        if baseline is None and options.against:
            baseline = baseline_of(options.against, options)
        self.baseline = baseline

    def note(self, code: str, message: str) -> None:
        self._notes += ((code, message),)

    @property
    def points(self) -> tuple[PointRule, ...]:
        """The operating points that are asked for, or that a gate names."""
        return tuple(dict.fromkeys((*self.options.at, *self._gates.points)))

    @property
    def needed_metrics(self) -> tuple[str, ...] | None:
        """Those of `--metrics`, `--sort` and the gates. None if the result needs more of the state than they do."""
        options = self.options
        if not options.metrics or self.points or self.baseline or options.gains or options.exact or options.group:
            return None
        named = [*options.metrics, options.sort, *(rule.metric for rule in self._gates.rules)]
        return tuple(name.rpartition(".")[2] for name in named if name and name not in ROW_METRICS)

    def check_scan(self, options: Options, paired: bool = False) -> None:
        self._gates.check(self.options, Settings.of(options), paired or self.baseline is not None)
        check_choices(self.options, Settings.of(options))
        for rule in self._gates.rules:
            if paired and rule.is_drift:
                raise InputError(f"The rule {rule.text!r} needs an earlier state: use eval with --against.")

    def accept(self, codes: Iterable[str]) -> None:
        self.options = self.options.replace(accept=tuple(sorted({*self.options.accept, *codes})))

    def evaluation(self, state: State, runs: tuple[Run, ...], beside: Evaluation | None = None) -> Evaluation:
        options = self.options.only(REPORT).replace(threads=self.options.threads)
        if beside:
            # A night's groups are set against those of each night of the baseline.
            options = options.replace(accept=("groups_not_joined",))
        return Evaluation(distinct_slices(state), runs, options, beside)

    def checked_evaluation(self, state: State, runs: tuple[Run, ...]) -> tuple[Evaluation, list[Note]]:
        """Refuse what the state cannot give. Return its evaluation, and the warnings of the call."""
        self._gates.check(self.options, state.settings, self.baseline is not None)
        check_choices(self.options, state.settings)
        if refusal := self.refusals.get(state.task):
            raise InputError(refusal)
        evaluation = self.evaluation(state, runs)
        evaluation.check_class_names()
        refuse_unless_accepted(mixups(evaluation), self.options.accept)
        return evaluation, [*self._notes, *self._inexact_notes(state, self.points, "The exact run")]

    def result(self, state: State, runs: tuple[Run, ...]) -> Result:
        evaluation, notes = self.checked_evaluation(state, runs)
        if self.baseline is None:
            return Result(Selection.of(evaluation, [0]), Findings(judge(self._gates, evaluation)[0], notes, None))
        name, saved, states, _ = self.baseline.without(runs, self.options)
        against = Against(evaluation, self.evaluation(saved.state, saved.runs, evaluation), name, len(states))
        points = [rule.point for rule in self._gates.rules if rule.delta and rule.point]
        notes += [*against.warnings(), *self._inexact_notes(saved.state, points, f"The run of {name}")]
        checks, warnings = judge(self._gates, evaluation, against.table_for, against)
        findings = Findings(checks, [*notes, *warnings], against.deltas(), against.drift, name)
        return Result(Selection.of(evaluation, [0]), findings)

    def comparison(self, pairs: Sequence[Paired]) -> Comparison | Leaderboard:
        """Take each candidate against the same baseline."""

        def result(evaluation: Evaluation) -> Result:
            return Result(Selection.of(evaluation, [0]), Findings([], list(self._notes), None))

        pairs[0].old.check_class_names()
        for model in (pairs[0].old, *(paired.new for paired in pairs)):
            faults = [(code, f"For {columns_of(model)}: {message}") for code, message in mixups(model)]
            refuse_unless_accepted(faults, self.options.accept)
        # A comparison has intervals even without --ci.
        if self.options.group and not self.options.ci:
            self._notes += tuple(few_groups(pairs[0].old.state, self.options))
        baseline, several, found = result(pairs[0].old), len(pairs) > 1, []
        if several:
            correct_together(pairs)
        for paired in pairs:
            checks, _ = judge(self._gates, paired.new, paired.deltas_for)
            if several:
                name = columns_of(paired.new)
                checks = [{"candidate": name} | each | {"message": f"{name}: {each['message']}"} for each in checks]
            changes = Changes(Findings(checks, [], paired.deltas), paired.only_right)
            of_classes = Changes(Findings([], [], paired.item_deltas), paired.item_only_right)
            found.append(
                Comparison(baseline, result(paired.new), changes, of_classes if paired.new.task.has_classes else None)
            )
        return Leaderboard(found) if several else found[0]

    def _inexact_notes(self, state: State, points: Sequence[PointRule], run: str) -> list[Note]:
        return inexact_notes(state.exact, points, self.options.max_fpr, run)
