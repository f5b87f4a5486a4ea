"""`Comparison`: two models on the same rows, for the whole or for a slice."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fastcm.render.view import View
from fastcm.results.chance import threshold_note
from fastcm.results.faces import SCHEMA, Shown, strict
from fastcm.results.paired import Paired
from fastcm.results.provenance import about, sources
from fastcm.results.result import Result

if TYPE_CHECKING:
    import pyarrow as pa


class Comparison(Shown):
    """The keys of the JSON are attributes. A delta is the candidate's value less the baseline's."""

    __module__ = "fastcm"

    def __init__(self, paired: Paired, checks: list[dict[str, Any]], group: int = 0) -> None:
        """Comparisons come from `compare`."""
        self._paired, self._group = paired, group
        self.checks = checks
        self.baseline, self.candidate = Result(paired.old, group), Result(paired.new, group)

    @property
    def by(self) -> dict[str, Any]:
        return self.candidate.by

    @property
    def confidence(self) -> float:
        return self._paired.new.asked.confidence

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        return self._paired.deltas.of(self._group)

    @property
    def only_right(self) -> dict[str, float]:
        """The rows (with weights, their weight) that one model alone gets right at the threshold."""
        mass = self._paired.only_right[:, self._group]
        counts = mass if self._paired.new.state.settings.weighted else mass.astype(int)
        return dict(zip(self._sides, counts.tolist(), strict=True))

    @cached_property
    def slices(self) -> list["Comparison"]:
        return [] if self._group else [Comparison(self._paired, [], group) for group in self._paired.new.slices.order]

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
        from fastcm.results.tables import metric_parts, metric_table, sheet_rows

        points = self._paired.new.asked.at
        parts = [
            part
            for side, result in self._sides.items()
            for part in metric_parts(result._captions(), points, prefix=f"{side}.")
        ]
        return metric_table([*parts, sheet_rows(self.candidate._captions(), self._paired.deltas, False, "delta.")])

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
        found: dict[str, Any] = {"by": self.by} if self._group else {"schema": SCHEMA}
        found |= {side: result._summary("none", brief and self._group > 0) for side, result in self._sides.items()}
        found |= {"delta": strict(self.delta), "only_right": self.only_right}
        if not self._group:
            found |= {"confidence": self.confidence, "slices": [part._summary(brief) for part in self.slices]}
            found |= {"checks": strict(self.checks), "warnings": strict(self.warnings)}
        return found

    def _new_view(self) -> View:
        new = self._paired.new
        histograms = {side: bins for side, result in self._sides.items() for bins in result._histograms().values()}
        columns = {side: about(result._evaluation)["score"] for side, result in self._sides.items()}
        facts = columns | {caption: text for caption, text in about(new).items() if caption != "score"}
        summary = {"slices": [], "checks": [], "warnings": [], "confidence": self.confidence} | self._summary(
            brief=True
        )
        notes = tuple("" if self._group else threshold_note(side) for side in (self._paired.old, new))
        return View(summary, histograms, new.state.settings.logits, [], sources(new), facts, notes)
