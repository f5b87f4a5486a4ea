"""The questions, gates and baseline of a call: checked before any data is read, and then put to a state."""

import os
from collections.abc import Mapping
from typing import Any

from fastcm import storage
from fastcm.api.keywords import Asking, Gating, check_values, pick
from fastcm.errors import InputError
from fastcm.results.deltas import Against
from fastcm.results.evaluation import Evaluation
from fastcm.results.gates import judge
from fastcm.results.result import Result
from fastcm.results.rules import gates
from fastcm.spec.options import ScanOptions
from fastcm.spec.questions import PointRule, questions
from fastcm.state import exact, file
from fastcm.state.coverage import Run
from fastcm.state.state import State, distinct_slices


def opened(state: Any, filesystem: Any, name: str) -> tuple[str, file.Saved]:
    """Return the name and the content of a saved state or of a result, which goes by `name`."""
    if isinstance(state, Result):
        return name, state._saved()
    if not isinstance(state, str | os.PathLike):
        raise InputError(f"A state is the path of a .fcm file or a Result, not {type(state).__name__}.")
    return storage.redacted(os.fspath(state)), file.load(state, filesystem)


class Inquiry:
    # For the Evaluators that were pickled without any.
    warnings: tuple[tuple[str, str], ...] = ()

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        check_values(keywords)
        self.asked = questions(**pick(keywords, Asking))
        self.gates = gates(**pick(keywords, Gating))
        self._baseline = None
        # The command line's own, as (code, message). They are about this call, so no state keeps them.
        self.warnings = tuple(keywords.get("warnings", ()))
        if keywords.get("against") is not None:
            self._baseline = opened(keywords["against"], keywords.get("filesystem"), "the baseline")

    def check(self, options: ScanOptions, paired: bool = False) -> None:
        has_baseline = paired or self._baseline is not None
        self.gates.check(
            self.asked,
            scored=bool(options.score),
            sliced=bool(options.by),
            top_k=options.top_k,
            has_baseline=has_baseline,
        )

    @property
    def points(self) -> tuple[PointRule, ...]:
        """The operating points that are asked for, or that a gate names."""
        return tuple(dict.fromkeys((*self.asked.at, *self.gates.points)))

    def refusals(self) -> dict[str, str]:
        return self.gates.refusals()

    def answer(self, state: State, runs: tuple[Run, ...]) -> Result:
        settings, has_baseline = state.settings, self._baseline is not None
        self.gates.check(
            self.asked,
            scored=settings.scored,
            sliced=bool(settings.by),
            top_k=settings.top_k,
            has_baseline=has_baseline,
        )
        if refusal := self.refusals().get(state.task):
            raise InputError(refusal)
        evaluation = Evaluation(distinct_slices(state), runs, self.asked)
        evaluation.notes += self.warnings
        evaluation.notes += exact.unanswered(state.exact, self.points, self.asked.max_fpr, "The exact run")
        against = None
        if self._baseline is not None:
            name, saved = self._baseline
            against = Against(evaluation, Evaluation(distinct_slices(saved.state), saved.runs, self.asked), name)
            evaluation.delta = against.deltas()
            points = [rule.point for rule in self.gates.rules if rule.delta and rule.point]
            evaluation.notes += exact.unanswered(saved.state.exact, points, self.asked.max_fpr, f"The run of {name}")
        evaluation.checks = judge(self.gates, evaluation, against.deltas if against else None)
        return Result(evaluation)
