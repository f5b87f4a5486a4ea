"""`Comparison`: two models on the same rows, for the whole or for a slice."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm.render.view import View
from fastcm.results import old_pickles
from fastcm.results.chance import threshold_note
from fastcm.results.faces import SCHEMA, Shown, strict
from fastcm.results.provenance import about, sources
from fastcm.results.result import Judgement, Result

if TYPE_CHECKING:
    import pyarrow as pa


class Comparison(Shown):
    """The keys of the JSON are attributes. A delta is the candidate's value less the baseline's."""

    __module__ = "fastcm"

    def __init__(self, baseline: Result, candidate: Result, judgement: Judgement, only_right: np.ndarray) -> None:
        """Comparisons come from `compare`."""
        self.baseline, self.candidate, self.checks = baseline, candidate, judgement.checks
        self._judgement, self._only_right, self._subset = judgement, only_right, candidate._subset
        self._deltas: Any = judgement.deltas

    def __getstate__(self) -> dict[str, Any]:
        sides = self.baseline, self.candidate
        return {"sides": sides, "judgement": self._judgement.plain(), "only_right": self._only_right}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = pickled if "sides" in pickled else old_pickles.comparison(pickled)
        baseline, candidate = pickled["sides"]
        Comparison.__init__(self, baseline, candidate, Judgement.of(*pickled["judgement"]), pickled["only_right"])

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
        mass = self._only_right[:, self._subset]
        counts = mass if self.candidate._evaluation.state.settings.weighted else mass.astype(int)
        return dict(zip(self._sides, counts.tolist(), strict=True))

    @cached_property
    def slices(self) -> list["Comparison"]:
        sides, judgement = zip(self.baseline.slices, self.candidate.slices, strict=True), self._judgement
        return [Comparison(*pair, judgement._replace(checks=[]), self._only_right) for pair in sides]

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
        from fastcm.results.tables import metric_parts, metric_table, table_rows

        points = self.candidate._evaluation.options.at
        parts = [
            part
            for side, result in self._sides.items()
            for part in metric_parts(result._captions(), points, prefix=f"{side}.")
        ]
        return metric_table([*parts, table_rows(self.candidate._captions(), self._deltas, False, "delta.")])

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

    def _summary(self, brief: bool) -> dict[str, Any]:
        found: dict[str, Any] = {"by": self.by} if self._subset else {"schema": SCHEMA}
        found |= {side: result._summary("none", brief and self._subset > 0) for side, result in self._sides.items()}
        found |= {"delta": strict(self.delta), "only_right": self.only_right}
        if not self._subset:
            found |= {"confidence": self.confidence, "slices": [part._summary(brief) for part in self.slices]}
            found |= {"checks": strict(self.checks), "warnings": strict(self.warnings)}
        return found

    def _new_view(self) -> View:
        new = self.candidate._evaluation
        histograms = {side: bins for side, result in self._sides.items() for bins in result._histograms().values()}
        columns = {side: about(result._evaluation)["score"] for side, result in self._sides.items()}
        facts = columns | {caption: text for caption, text in about(new).items() if caption != "score"}
        summary = {"slices": [], "checks": [], "warnings": [], "confidence": self.confidence} | self._summary(
            brief=True
        )
        notes = tuple("" if self._subset else threshold_note(side) for side in (self.baseline._evaluation, new))
        return View(summary, histograms, new.state.settings.logits, [], sources(new), facts, notes)
