"""`Comparison`: two models on the same rows, for the whole or for a slice."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.render.view import View
from fastcm.results import old_pickles
from fastcm.results.displayable import Displayable
from fastcm.results.findings import Findings
from fastcm.results.result import Result
from fastcm.results.selection import Selection
from fastcm.results.summary import SCHEMA, Columns, records, strict, summaries
from fastcm.results.views import comparison_view

if TYPE_CHECKING:
    import pyarrow as pa


class Comparison(Displayable):
    """The keys of the JSON are attributes. A delta is the candidate's value less the baseline's."""

    __module__ = "fastcm"

    def __init__(self, baseline: Result, candidate: Result, findings: Findings, only_right: np.ndarray) -> None:
        """Comparisons come from `compare`."""
        self.baseline, self.candidate, self.checks = baseline, candidate, findings.checks
        self._findings, self._only_right, self._subset = findings, only_right, candidate._item
        self._deltas: Any = findings.deltas

    def __getstate__(self) -> dict[str, Any]:
        sides = self.baseline, self.candidate
        return {"sides": sides, "findings": self._findings.pickled(), "only_right": self._only_right}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = pickled if "sides" in pickled else old_pickles.comparison(pickled)
        baseline, candidate = pickled["sides"]
        Comparison.__init__(self, baseline, candidate, Findings.unpickled(*pickled["findings"]), pickled["only_right"])

    @property
    def by(self) -> dict[str, Any]:
        return self.candidate.by

    @property
    def confidence(self) -> float:
        return self.candidate._evaluation.options.confidence

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        return self._deltas.of(self._subset)

    @property
    def only_right(self) -> dict[str, float]:
        """The rows (with weights, their weight) that one model alone gets right at the threshold."""
        return self._only_right_of([self._subset])[0]

    @cached_property
    def slices(self) -> list["Comparison"]:
        sides, findings = zip(self.baseline.slices, self.candidate.slices, strict=True), self._findings
        return [Comparison(*pair, findings._replace(checks=[]), self._only_right) for pair in sides]

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        shared = [warning for warning in self.candidate.warnings if warning in self.baseline.warnings]
        return shared + [
            warning | {"message": f"For the {side}: {warning['message']}"}
            for side, result in self._sides.items()
            for warning in result.warnings
            if warning not in shared
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return self._summary(brief=False)

    def table(self) -> "pa.Table":
        """Return the rows of `Result.table`, each metric named `baseline.X`, `candidate.X` and `delta.X`."""
        from fastcm.results.tables import metric_table

        return metric_table({f"{side}.": result._selection for side, result in self._sides.items()}, self._deltas)

    def curve(self) -> "pa.Table":
        """Return both models' curves, as `Result.curve` does, with the model's side in the column `class`."""
        import pyarrow as pa

        curves = {side: result.curve() for side, result in self._sides.items()}
        return pa.concat_tables(
            curve.set_column(2, "class", pa.repeat(side, len(curve))) for side, curve in curves.items()
        )

    @property
    def _sides(self) -> dict[str, Result]:
        return {"baseline": self.baseline, "candidate": self.candidate}

    def _only_right_of(self, subsets: list[int]) -> list[dict[str, float]]:
        mass = self._only_right[:, subsets]
        counts = mass if self.candidate._evaluation.state.settings.weighted else mass.astype(int)
        return records(dict(zip(self._sides, counts.tolist(), strict=True)))

    @cached_property
    def _view(self) -> View:
        sides = {side: result._selection for side, result in self._sides.items()}
        of_whole = {"slices": [], "checks": [], "warnings": [], "confidence": self.confidence}
        return comparison_view(sides, of_whole | self._summary(brief=True))

    def _summary(self, brief: bool) -> dict[str, Any]:
        if self._subset:
            return records(self._slice_summaries([self._subset], brief))[0]
        return {
            "schema": SCHEMA,
            **{side: result._summary(with_slices=False) for side, result in self._sides.items()},
            "delta": strict(self.delta),
            "only_right": self.only_right,
            "confidence": self.confidence,
            "slices": records(self._slice_summaries(self.candidate._evaluation.slices.order, brief)),
            "checks": strict(self.checks),
            "warnings": strict(self.warnings),
        }

    def _slice_summaries(self, subsets: list[int], brief: bool) -> Columns:
        sides = {
            side: summaries(Selection.of(result._evaluation, subsets), brief=brief)
            for side, result in self._sides.items()
        }
        return {
            "by": [self.candidate._evaluation.slices.by(subset) for subset in subsets],
            **{side: records(columns) for side, columns in sides.items()},
            "delta": [strict(self._deltas.of(subset)) for subset in subsets],
            "only_right": self._only_right_of(subsets),
        }
