"""`Result`: the whole, a slice, a class or an operating point of an evaluation."""

from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcm import storage
from fastcm.errors import InputError, listing
from fastcm.formulas.catalog import find
from fastcm.options.points import PointRule, parse_point
from fastcm.render.view import View
from fastcm.results import old_pickles
from fastcm.results.chance import threshold_note
from fastcm.results.deltas import Deltas
from fastcm.results.evaluation import Evaluation
from fastcm.results.faces import SCHEMA, Shown, strict
from fastcm.results.metric_table import MetricTable
from fastcm.results.provenance import about, sources
from fastcm.results.warnings import warnings_of
from fastcm.state import file
from fastcm.state.merging import distinct_slices

if TYPE_CHECKING:
    import pyarrow as pa

    from fastcm.results.tables import Captions

_MOST_CONFUSED = 20


class Judgement(NamedTuple):
    """What a call found besides the metrics: its gates' checks, its own warnings, and the changes since a baseline."""

    checks: list[dict[str, Any]]
    notes: list[tuple[str, str]]
    deltas: Deltas | None

    def plain(self) -> tuple[Any, ...]:
        deltas = self.deltas and {field.name: getattr(self.deltas, field.name) for field in fields(Deltas)}
        return self.checks, self.notes, deltas

    @classmethod
    def of(cls, checks: Any, notes: Any, deltas: dict[str, Any] | None) -> "Judgement":
        return cls(
            checks, notes, Deltas(**{field.name: deltas[field.name] for field in fields(Deltas)}) if deltas else None
        )


class Result(Shown):
    """The metrics of an evaluation. `result["roc_auc"]` gives one, by any of its names.

    The keys of the JSON are attributes, and one that does not apply is empty or None. An undefined value is NaN.
    Since `class` is a keyword, that attribute is also `class_`.
    """

    __module__ = "fastcm"

    def __init__(
        self,
        evaluation: Evaluation,
        judgement: Judgement,
        subset: int = 0,
        item: int | None = None,
        point: PointRule | None = None,
    ) -> None:
        """Results come from `evaluate`, `load`, `merge` and `Evaluator.result`."""
        self._evaluation, self._judgement, self._subset, self._point = evaluation, judgement, subset, point
        self._is_class = item is not None
        self._is_whole = not subset and item is None and point is None
        self._is_binary = self._is_class or not evaluation.task.has_classes
        self._item = subset if item is None else item

    def _part(self, subset: int, item: int | None = None, point: PointRule | None = None) -> "Result":
        part = Result(self._evaluation, self._judgement, subset, item, point)
        part._whole = self._whole
        return part

    @cached_property
    def _whole(self) -> "Result":
        """All parts share it, so that a pickle of many holds their state once."""
        return Result(self._evaluation, self._judgement)

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, with the state as the bytes of its file."""
        place = self._subset, self._item if self._is_class else None, self.rule
        if not self._is_whole:
            return {"whole": self._whole, "place": place}
        state, joined = file.as_bytes(self._saved()), self._evaluation.state.unjoined is not None
        return {"state": state, "joined": joined, "judgement": self._judgement.plain(), "place": place}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = pickled if "place" in pickled else old_pickles.result(pickled)
        if "whole" in pickled:
            self._whole = pickled["whole"]
            evaluation, judgement = self._whole._evaluation, self._whole._judgement
        else:
            state, runs, options = file.from_pickle(pickled["state"])
            evaluation = Evaluation(distinct_slices(state) if pickled.get("joined") else state, runs, options)
            judgement = Judgement.of(*pickled["judgement"])
        subset, item, rule = pickled["place"]
        Result.__init__(self, evaluation, judgement, subset, item, rule and parse_point(rule))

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
    def _table(self) -> MetricTable:
        if self._point:
            return self._evaluation.point(self._point)[0]
        return self._evaluation.items if self._is_class else self._evaluation.overall

    @property
    def task(self) -> str:
        return "binary" if self._is_binary else str(self._evaluation.task.name)

    @property
    def by(self) -> dict[str, Any]:
        return self._evaluation.slices.by(self._subset)

    @property
    def class_(self) -> Any:
        return self._evaluation.class_of(self._item) if self._is_class else None

    @property
    def rule(self) -> str | None:
        return self._point.name if self._point else None

    @property
    def rows(self) -> dict[str, int]:
        state = self._evaluation.state
        evaluated, dropped = map(int, state.rows[self._subset].tolist())
        if self._is_class and state.task.label_per_class:
            unlabelled = int(state.parts["row_means"]["unlabelled"].flat[self._item])
            evaluated, dropped = evaluated - unlabelled, dropped + unlabelled
        filtered = 0 if self._subset else state.filtered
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
        return self._table.metrics_of(self._item)

    @property
    def undefined(self) -> dict[str, str]:
        return self._table.undefined_of(self._item)

    @property
    def bounds(self) -> dict[str, list[float]]:
        return self._table.bounds_of(self._item)

    @property
    def confidence(self) -> float | None:
        return self._evaluation.options.confidence if self._evaluation.options.ci else None

    @property
    def ci(self) -> dict[str, list[float]]:
        return self._table.ci_of(self._item)

    @property
    def no_ci(self) -> dict[str, str]:
        """Why a metric has no interval."""
        return self._table.no_ci_of(self._item)

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        deltas = self._judgement.deltas
        return deltas.of(self._subset) if deltas and not (self._is_class or self._point) else {}

    @property
    def confusion_matrix(self) -> dict[str, Any] | None:
        if not self._is_binary:
            return self._evaluation.matrix(self._subset) if self._evaluation.task.exclusive_classes else None
        return self._binary_matrix(self.metrics)

    def _binary_matrix(self, cells: dict[str, float]) -> dict[str, Any] | None:
        counts = [[cells["tp"], cells["fn"]], [cells["fp"], cells["tn"]]]
        return {"classes": self._evaluation.sides(self._item), "counts": counts} if cells["tp"] == cells["tp"] else None

    @property
    def operating_points(self) -> list["Result"]:
        rules = self._evaluation.options.at if self._is_binary and not self._point else ()
        return [self._part(self._subset, self._item if self._is_class else None, rule) for rule in rules]

    @cached_property
    def classes(self) -> list["Result"]:
        items = () if self._is_binary else self._evaluation.items_of(self._subset)
        return [self._part(self._subset, item) for item in items]

    @cached_property
    def slices(self) -> list["Result"]:
        return [self._part(subset) for subset in self._evaluation.slices.order] if self._is_whole else []

    @property
    def checks(self) -> list[dict[str, Any]]:
        return self._judgement.checks if self._is_whole else []

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        return warnings_of(self._evaluation, self._judgement.notes) if self._is_whole else []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: NaN is None, and an infinity is the text "inf" or "-inf"."""
        return self._summary(slices="full")

    def table(self) -> "pa.Table":
        """Return one row for each slice, class, operating point and metric."""
        from fastcm.results.tables import metric_parts, metric_table

        points = [self._point] if self._point else self._evaluation.options.at
        return metric_table(
            list(
                metric_parts(
                    self._captions(), points, self._judgement.deltas, own=not self._point, of_subsets=not self._is_class
                )
            )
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
        return file.Saved(self._evaluation.state, self._evaluation.runs, self._evaluation.options)

    def _captions(self) -> "Captions":
        from fastcm.results.tables import Captions

        subsets = [0, *self._evaluation.slices.order] if self._is_whole else [self._subset]
        return Captions(self._evaluation, subsets, self._item if self._is_class else None)

    def _summary(self, slices: str, brief: bool = False) -> dict[str, Any]:
        """`slices` is "full", "brief" or "none". A brief summary has no classes and no matrix."""
        if self._point:
            found: dict[str, Any] = {"rule": self.rule}
        elif self._is_class:
            found = {"class": self.class_}
        else:
            found = {"by": self.by} if self._subset else {"schema": SCHEMA, "task": self.task}
        found["rows"] = self.rows
        if self._point or self.threshold is not None:
            found["threshold"] = strict(self.threshold)
        table, item, metrics = self._table, self._item, self.metrics
        found["metrics"] = strict(metrics)
        found["undefined"] = table.undefined_of(item)
        if table.bounds:
            found["bounds"] = table.bounds_of(item)
        if self._evaluation.options.ci:
            found |= {"confidence": self.confidence, "ci": table.ci_of(item), "no_ci": table.no_ci_of(item)}
        if delta := self.delta:
            found["delta"] = strict(delta)
        if points := self.operating_points:
            found["operating_points"] = [point._summary(slices, brief) for point in points]
        if not brief and (matrix := self._binary_matrix(metrics) if self._is_binary else self.confusion_matrix):
            found["confusion_matrix"] = matrix
        if not brief and not self._is_binary:
            found["classes"] = [
                self._part(self._subset, item)._summary(slices) for item in self._evaluation.items_of(self._subset)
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
        return {str(evaluation.class_of(item)): histograms.of(item) for item in evaluation.items_of(self._subset)}

    def _new_view(self) -> View:
        evaluation, confused = self._evaluation, []
        if evaluation.task.exclusive_classes and not self._is_binary:
            truth, pred, mass = evaluation.pairs_of(self._subset)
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
