"""`Result`: the whole, a slice, a class or an operating point of an evaluation."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm import storage
from fastcm.errors import InputError, listing
from fastcm.formulas.catalog import find
from fastcm.render.view import View
from fastcm.results.chance import threshold_note
from fastcm.results.deltas import Deltas
from fastcm.results.evaluation import Evaluation
from fastcm.results.faces import SCHEMA, Shown, strict
from fastcm.results.provenance import about, sources
from fastcm.results.sheet import Sheet
from fastcm.results.warnings import warnings_of
from fastcm.spec.questions import PointRule
from fastcm.state import file

if TYPE_CHECKING:
    import pyarrow as pa

    from fastcm.results.tables import Captions

_MOST_CONFUSED = 20


class Result(Shown):
    """The metrics of an evaluation. `result["roc_auc"]` gives one, by any of its names.

    The keys of the JSON are attributes, and one that does not apply is empty or None. An undefined value is NaN.
    Since `class` is a keyword, that attribute is also `class_`.
    """

    __module__ = "fastcm"

    def __init__(
        self, evaluation: Evaluation, group: int = 0, item: int | None = None, point: PointRule | None = None
    ) -> None:
        """Results come from `evaluate`, `load`, `merge` and `Evaluator.result`."""
        self._evaluation, self._group, self._point = evaluation, group, point
        self._is_class = item is not None
        self._is_whole = not group and item is None and point is None
        self._is_binary = self._is_class or evaluation.task == "binary"
        self._item = group if item is None else item

    def __getitem__(self, name: str) -> float:
        try:
            return self.metrics[find(name).name]
        except InputError as error:
            raise KeyError(str(error)) from None
        except KeyError:
            needs = find(name).needs
            hint = f"It needs the option {needs}." if needs else f"It has {listing(self.metrics, 50)}."
            raise KeyError(f"This result has no {name}. {hint}") from None

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and find(name).name in self.metrics
        except InputError:
            return False

    # Without this, Python would iterate by calling __getitem__ with 0, 1, 2 and so on.
    __iter__ = None

    @property
    def _sheet(self) -> Sheet:
        if self._point:
            return self._evaluation.point(self._point)[0]
        return self._evaluation.items if self._is_class else self._evaluation.groups

    @property
    def task(self) -> str:
        return "binary" if self._is_binary else self._evaluation.task

    @property
    def by(self) -> dict[str, Any]:
        return self._evaluation.slices.by(self._group)

    @property
    def class_(self) -> Any:
        return self._evaluation.class_of(self._item) if self._is_class else None

    @property
    def rule(self) -> str | None:
        return self._point.text if self._point else None

    @property
    def rows(self) -> dict[str, int]:
        state = self._evaluation.state
        evaluated, dropped = map(int, state.sums["rows"][self._group].tolist())
        if self._is_class and "unlabelled" in state.sums:
            unlabelled = int(state.sums["unlabelled"].flat[self._item])
            evaluated, dropped = evaluated - unlabelled, dropped + unlabelled
        filtered = 0 if self._group else state.filtered
        return {
            "read": evaluated + dropped + filtered,
            "evaluated": evaluated,
            "dropped": dropped,
            "filtered": filtered,
        }

    @property
    def threshold(self) -> float | None:
        """None when predictions or the highest score decide, and for an operating point out of reach."""
        if not self._point:
            return self._evaluation.state.settings.threshold
        threshold = self._evaluation.point(self._point)[1][self._item].item()
        return None if threshold != threshold else threshold

    @property
    def metrics(self) -> dict[str, float]:
        return self._sheet.metrics_of(self._item)

    @property
    def undefined(self) -> dict[str, str]:
        return self._sheet.undefined_of(self._item)

    @property
    def bounds(self) -> dict[str, list[float]]:
        return self._sheet.bounds_of(self._item)

    @property
    def confidence(self) -> float | None:
        return self._evaluation.asked.confidence if self._evaluation.asked.ci else None

    @property
    def ci(self) -> dict[str, list[float]]:
        return self._sheet.ci_of(self._item)

    @property
    def no_ci(self) -> dict[str, str]:
        """Why a metric has no interval."""
        return self._sheet.no_ci_of(self._item)

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        deltas = self._evaluation.delta
        return deltas.of(self._group) if isinstance(deltas, Deltas) and not (self._is_class or self._point) else {}

    @property
    def confusion_matrix(self) -> dict[str, Any] | None:
        if not self._is_binary:
            return self._evaluation.matrix(self._group) if self.task == "multiclass" else None
        return self._binary_matrix(self.metrics)

    def _binary_matrix(self, cells: dict[str, float]) -> dict[str, Any] | None:
        counts = [[cells["tp"], cells["fn"]], [cells["fp"], cells["tn"]]]
        return {"classes": self._evaluation.sides(self._item), "counts": counts} if cells["tp"] == cells["tp"] else None

    @property
    def operating_points(self) -> list["Result"]:
        rules = self._evaluation.asked.at if self._is_binary and not self._point else ()
        return [Result(self._evaluation, self._group, self._item if self._is_class else None, rule) for rule in rules]

    @cached_property
    def classes(self) -> list["Result"]:
        items = () if self._is_binary else self._evaluation.items_of(self._group)
        return [Result(self._evaluation, self._group, item) for item in items]

    @cached_property
    def slices(self) -> list["Result"]:
        return [Result(self._evaluation, group) for group in self._evaluation.slices.order] if self._is_whole else []

    @property
    def checks(self) -> list[dict[str, Any]]:
        return self._evaluation.checks if self._is_whole else []

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        return warnings_of(self._evaluation) if self._is_whole else []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: NaN is None, and an infinity is the text "inf" or "-inf"."""
        return self._summary(slices="full")

    def table(self) -> "pa.Table":
        """Return one row for each slice, class, operating point and metric."""
        from fastcm.results.tables import metric_parts, metric_table

        points = [self._point] if self._point else self._evaluation.asked.at
        return metric_table(
            list(metric_parts(self._captions(), points, own=not self._point, of_groups=not self._is_class))
        )

    def curve(self) -> "pa.Table":
        """Return the ROC and PR curves: one row for each slice, class and threshold. Every row's counts are exact."""
        from fastcm.results.tables import curve_table

        return curve_table(self._captions())

    def save(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the state, for `load`, `merge` and `against`."""
        saved = self._saved()
        with storage.writing(path, filesystem) as target:
            file.write(saved, target)

    def _saved(self) -> file.Saved:
        if not self._is_whole:
            raise InputError("Only a whole result has a state, not one of its slices, classes or operating points.")
        return file.Saved(self._evaluation.state, self._evaluation.runs, self._evaluation.asked)

    def _captions(self) -> "Captions":
        from fastcm.results.tables import Captions

        groups = [0, *self._evaluation.slices.order] if self._is_whole else [self._group]
        return Captions(self._evaluation, groups, self._item if self._is_class else None)

    def _summary(self, slices: str, brief: bool = False) -> dict[str, Any]:
        """`slices` is "full", "brief" or "none". A brief summary has no classes and no matrix."""
        if self._point:
            found: dict[str, Any] = {"rule": self.rule}
        elif self._is_class:
            found = {"class": self.class_}
        else:
            found = {"by": self.by} if self._group else {"schema": SCHEMA, "task": self.task}
        found["rows"] = self.rows
        if self._point or self.threshold is not None:
            found["threshold"] = strict(self.threshold)
        sheet, item, metrics = self._sheet, self._item, self.metrics
        found["metrics"] = strict(metrics)
        found["undefined"] = sheet.undefined_of(item)
        if sheet.bounds:
            found["bounds"] = sheet.bounds_of(item)
        if self._evaluation.asked.ci:
            found |= {"confidence": self.confidence, "ci": sheet.ci_of(item), "no_ci": sheet.no_ci_of(item)}
        if delta := self.delta:
            found["delta"] = strict(delta)
        if points := self.operating_points:
            found["operating_points"] = [point._summary(slices, brief) for point in points]
        if not brief and (matrix := self._binary_matrix(metrics) if self._is_binary else self.confusion_matrix):
            found["confusion_matrix"] = matrix
        if not brief and not self._is_binary:
            found["classes"] = [
                Result(self._evaluation, self._group, item)._summary(slices)
                for item in self._evaluation.items_of(self._group)
            ]
        if self._is_whole:
            if self._evaluation.state.settings.by and slices != "none":
                found["slices"] = [part._summary(slices, slices == "brief") for part in self.slices]
            if self.checks:
                found["checks"] = strict(self.checks)
            found["warnings"] = strict(self.warnings)
        return found

    def _histograms(self) -> dict[str, np.ndarray]:
        evaluation, histograms = self._evaluation, self._evaluation.state.histograms
        if histograms is None:
            return {}
        if self._is_binary:
            return {str(evaluation.sides(self._item)[0]): histograms.of(self._item)}
        return {str(evaluation.class_of(item)): histograms.of(item) for item in evaluation.items_of(self._group)}

    def _new_view(self) -> View:
        evaluation, confused = self._evaluation, []
        if self.task == "multiclass":
            truth, pred, mass = evaluation.pairs_of(self._group)
            heaviest = [
                at
                for at in np.argsort(-mass * (truth != pred), kind="stable")[:_MOST_CONFUSED]
                if truth[at] != pred[at]
            ]
            confused = [
                (evaluation.class_of(truth[at]), evaluation.class_of(pred[at]), mass[at].item()) for at in heaviest
            ]
        summary = {"task": self.task} | self._summary(slices="brief")
        logits = evaluation.state.settings.raw_logits
        notes = (threshold_note(evaluation) if self._is_whole else "",)
        return View(summary, self._histograms(), logits, confused, sources(evaluation), about(evaluation), notes)


setattr(Result, "class", Result.class_)
