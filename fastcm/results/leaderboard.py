"""`Leaderboard`: several candidates, each against one baseline on the same rows."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fastcm.render.json_columns import expanded, strict
from fastcm.render.view import View
from fastcm.results.comparison import Comparison, by_model, joint_warnings
from fastcm.results.displayable import Exportable
from fastcm.results.result import Result
from fastcm.results.summary import SCHEMA, tagged
from fastcm.results.views import columns_of, leaderboard_view

if TYPE_CHECKING:
    import pyarrow as pa

_OF_CANDIDATE = ("candidate", "delta", "only_right", "classes", "changed_confusions", "slices")


class Leaderboard(Exportable):
    """The keys of the JSON are attributes. Each of `candidates` is a `Comparison`, in the order given."""

    __module__ = "fastcm"

    def __init__(self, candidates: list[Comparison]) -> None:
        """Leaderboards come from `compare`."""
        self.candidates, self.baseline, self.confidence = candidates, candidates[0].baseline, candidates[0].confidence
        self.tags = self.baseline.tags
        self.checks = [check for each in candidates for check in each.checks]

    def __reduce__(self) -> tuple[Any, ...]:
        return Leaderboard, (self.candidates,)

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        return joint_warnings(self._models)

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return expanded(self._summary())

    def table(self) -> "pa.Table":
        """Return the rows of each candidate's `Comparison.table`, with its name in the column `model`."""
        return by_model({each.name: each.table() for each in self.candidates})

    def curve(self) -> "pa.Table":
        """Return every model's curves, as `Result.curve` does, with its name in the column `model`."""
        return by_model({name: result.curve() for name, result in self._models.items()})

    @property
    def _models(self) -> dict[str, Result]:
        return {columns_of(self.baseline._evaluation): self.baseline} | {
            each.name: each.candidate for each in self.candidates
        }

    @cached_property
    def _view(self) -> View:
        models = {name: result._selection for name, result in self._models.items()}
        # The renderers show each candidate as they do a comparison of two.
        entries = [{"name": each.name} | each._summary(brief=True) for each in self.candidates]
        return leaderboard_view(models, expanded(self._with(entries, for_view=True), lazily=True))

    def _summary(self) -> dict[str, Any]:
        summaries = ((each.name, each._summary()) for each in self.candidates)
        return self._with(
            [{"name": name} | {key: own[key] for key in _OF_CANDIDATE if key in own} for name, own in summaries]
        )

    def _with(self, candidates: list[dict[str, Any]], for_view: bool = False) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            **tagged(self.baseline._selection),
            "baseline": self.baseline._summary(with_slices=False, for_view=for_view),
            "candidates": candidates,
            "confidence": self.confidence,
            "checks": strict(self.checks),
            "warnings": strict(self.warnings),
        }
