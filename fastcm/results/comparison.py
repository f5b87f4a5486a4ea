"""Results of several models: two or more on the same rows, or the steps of a trend."""

from functools import cached_property

from fastcm.options.values import Json
from fastcm.outputs.outcome import Outcome
from fastcm.results.result import Part, Result, value_of
from fastcm.results.view import View


class Comparison(Part):
    """The keys of the JSON are attributes. A delta is the candidate's value less the baseline's."""

    __module__ = "fastcm"

    @cached_property
    def baseline(self) -> Result:
        return Result(Outcome("result", (self._part.sides()["baseline"],)))

    @cached_property
    def candidate(self) -> Result:
        return Result(Outcome("result", (self._part.sides()["candidate"],)))

    @property
    def confidence(self) -> float:
        return self._part.model.options.confidence

    @property
    def only_right(self) -> dict[str, float]:
        """The rows (with weights, their weight) that one model alone gets right."""
        return value_of(dict(self._part.only_right()))

    @property
    def changed_confusions(self) -> list[dict[str, Json]]:
        """The errors of a multiclass task whose counts differ most."""
        return self._part.changed_confusions()


class Leaderboard(View):
    """The keys of the JSON are attributes."""

    __module__ = "fastcm"

    def __init__(self, outcome: Outcome | list[Comparison], whole: View | None = None) -> None:
        """A pickle of release 0.2 gives the comparisons."""
        if isinstance(outcome, list):
            checks = tuple(check for each in outcome for check in each._outcome.checks)
            outcome = Outcome("leaderboard", tuple(each._part for each in outcome), checks)
        super().__init__(outcome, whole)

    @property
    def candidates(self) -> list[Comparison]:
        """In the order given."""
        return self._candidates.copy()

    @cached_property
    def _candidates(self) -> list[Comparison]:
        return list(map(Comparison, self._outcome.each()))

    @property
    def baseline(self) -> Result:
        return self._candidates[0].baseline

    @property
    def confidence(self) -> float:
        return self._candidates[0].confidence


class Trend(View):
    """The keys of the JSON are attributes."""

    __module__ = "fastcm"

    @property
    def steps(self) -> list[Result]:
        """Each has a `name`, and its changes since the one before. It has no bins, and so no curves and no state."""
        return list(map(Result, self._outcome.each()))
