"""`Result`: the whole, a slice, a class or an operating point of an evaluation."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastcm import storage
from fastcm.errors import InputError, listing
from fastcm.formulas.catalog import find
from fastcm.options.points import parse_point
from fastcm.render.json_columns import Columns, expanded, records, strict
from fastcm.render.view import View
from fastcm.results import disparities, old_pickles
from fastcm.results.deltas import Deltas
from fastcm.results.displayable import Exportable
from fastcm.results.drift import Drift
from fastcm.results.evaluation import Evaluation
from fastcm.results.findings import Findings
from fastcm.results.selection import Selection
from fastcm.results.summary import drift_columns, in_batches, matrices, summaries
from fastcm.results.views import asked_of, result_view
from fastcm.results.warnings import warnings_of
from fastcm.results.weak_slices import weak_slices
from fastcm.state import file
from fastcm.state.merging import distinct_slices
from fastcm.statistics import worst_rows

if TYPE_CHECKING:
    import pyarrow as pa


class Result(Exportable):
    """The metrics of an evaluation. `result["roc_auc"]` gives one, by any of its names.

    The keys of the JSON are attributes, and one that does not apply is empty or None. An undefined value is NaN.
    Since `class` is a keyword, that attribute is also `class_`.
    """

    __module__ = "fastcm"

    def __init__(self, selection: Selection, findings: Findings, whole: "Result | None" = None) -> None:
        """Results come from `evaluate`, `load`, `merge` and `Evaluator.result`."""
        self._selection, self._findings, self._whole = selection, findings, whole
        self._evaluation, self._item = selection.evaluation, selection.items.item()

    def _within(self, selections: list[Selection]) -> list["Result"]:
        return [Result(selection, self._findings, self._whole or self) for selection in selections]

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, with the state as the bytes of its file. Slices and classes refer to the whole for it."""
        selection = self._selection
        place = selection.subsets.item(), self._item if selection.of_classes else None, self.rule
        if self._whole:
            return {"whole": self._whole, "place": place}
        joined = self._evaluation.state.unjoined is not None
        state = file.as_bytes(self._evaluation.saved())
        return {"state": state, "joined": joined, "findings": self._findings.pickled(), "place": place}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = pickled if "place" in pickled else old_pickles.result(pickled)
        if whole := pickled.get("whole"):
            evaluation, findings = whole._evaluation, whole._findings
        else:
            state, runs, options = file.from_pickle(pickled["state"])
            evaluation = Evaluation(distinct_slices(state) if pickled.get("joined") else state, runs, options)
            findings = Findings.unpickled(*pickled["findings"])
        subset, item, rule = pickled["place"]
        items = np.array([subset if item is None else item])
        point, chosen = rule and parse_point(rule), evaluation.options.metrics
        selection = Selection(evaluation, np.array([subset]), items, item is not None, point, chosen)
        Result.__init__(self, selection, findings, whole)

    def __getitem__(self, name: str) -> float:
        try:
            return self._by_name[find(name).name]
        except InputError as error:
            raise KeyError(str(error)) from None
        except KeyError:
            needs = find(name).needs
            hint = f"It needs the option {needs}." if needs else f"It has {listing(self.metrics, 50)}."
            if find(name).name in self._selection.full_table.values:
                hint = "It is not among those that metrics= names."
            raise KeyError(f"This result has no {name}. {hint}") from None

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and find(name).name in self._by_name
        except InputError:
            return False

    @property
    def _by_name(self) -> dict[str, float]:
        return self.metrics | (self._drift.metrics_of(self._item) if self._drift else {})

    # Without this, Python would iterate by calling __getitem__ with 0, 1, 2 and so on.
    __iter__ = None

    @property
    def task(self) -> str:
        return str(self._selection.task.name)

    @property
    def by(self) -> dict[str, Any]:
        return self._evaluation.slices.by(self._selection.subsets.item())

    @property
    def class_(self) -> Any:
        return self._evaluation.class_of(self._item) if self._selection.of_classes else None

    @property
    def rule(self) -> str | None:
        return self._selection.point.name if self._selection.point else None

    @property
    def rows(self) -> dict[str, int]:
        return {name: counts.item() for name, counts in self._selection.rows().items()}

    @property
    def threshold(self) -> float | None:
        """None when predictions or the highest score decide, and for an operating point out of reach."""
        thresholds = self._selection.thresholds()
        return None if thresholds is None or np.isnan(thresholds[0]) else thresholds.item()

    @property
    def threshold_rule(self) -> str | None:
        return None if self._selection.point else self._evaluation.threshold_rule

    @property
    def metrics(self) -> dict[str, float]:
        return self._selection.table.metrics_of(self._item)

    @property
    def undefined(self) -> dict[str, str]:
        return self._selection.table.undefined_of(self._item)

    @property
    def bounds(self) -> dict[str, list[float]]:
        return self._selection.table.bounds_of(self._item)

    @property
    def confidence(self) -> float | None:
        return self._evaluation.options.confidence if self._evaluation.options.ci else None

    @property
    def ci(self) -> dict[str, list[float]]:
        return self._selection.table.ci_of(self._item)

    @property
    def no_ci(self) -> dict[str, str]:
        """Why a metric has no interval."""
        return self._selection.table.no_ci_of(self._item) if self.confidence else {}

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        return self._deltas.only(self._selection.chosen).of(self._item) if self._deltas else {}

    @property
    def drift(self) -> dict[str, Any]:
        if not self._drift:
            return {}
        [found] = records(drift_columns(self._drift, self._selection.items))
        return {key: np.nan if held is None else held for key, held in found.items()}

    @property
    def tags(self) -> dict[str, str]:
        return dict(self._evaluation.options.tag)

    @property
    def confusion_matrix(self) -> dict[str, Any] | None:
        selection = self._selection
        is_out_of_reach = selection.point and self.threshold is None
        return None if not selection.has_matrix or is_out_of_reach else records(matrices(selection))[0]

    @property
    def operating_points(self) -> list["Result"]:
        return self._within(self._selection.operating_points())

    @property
    def gains(self) -> list[dict[str, float]]:
        return (self._selection.gains() or [[]])[0]

    @property
    def disparities(self) -> list[dict[str, Any]]:
        """For each `by`: the gap and the ratio of each metric across its slices."""
        return disparities.listed(self._evaluation, self._selection.chosen) if self._has_slices else []

    @cached_property
    def weak_slices(self) -> list[dict[str, Any]]:
        """Those that are worse than the whole by more than chance explains, the surest first."""
        return weak_slices(self._evaluation) if self._has_slices else []

    @cached_property
    def worst_rows(self) -> list[dict[str, Any]]:
        part = self._evaluation.state.parts.get(worst_rows.WorstRows.name)
        rows, shown = worst_rows.listed(part) if part and self._selection.is_whole else [], self._evaluation.shown
        return [row | {key: shown(row[key]) for key in ("label", "pred") if key in row} for row in rows]

    @cached_property
    def classes(self) -> list["Result"]:
        return self._within(self._selection.classes().each())

    @cached_property
    def slices(self) -> list["Result"]:
        return self._within(self._selection.slices().each())

    def slice(self, by: Mapping[str, Any] | None = None, /, **keys: Any) -> "Result":
        """Return the slice with these keys. A key that is no Python name goes in a dict: `{"time:day": day}`."""
        return self._within([self._selection.slice_with({**(by or {}), **keys})])[0]

    @property
    def checks(self) -> list[dict[str, Any]]:
        return self._findings.checks if self._selection.is_whole else []

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        return warnings_of(self._evaluation, self._findings.notes) if self._selection.is_whole else []

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: NaN is None, and an infinity is the text "inf" or "-inf"."""
        return expanded(self._summary())

    def table(self) -> "pa.Table":
        """Return one row for each slice, class, operating point and metric."""
        from fastcm.results.tables import metric_table

        return metric_table({"": self._selection}, self._deltas, drift=self._drift, checks=self.checks)

    def curve(self) -> "pa.Table":
        """Return the ROC and PR curves: one row for each slice, class and threshold. Every row's counts are exact."""
        from fastcm.results.tables import curve_table

        return curve_table(self._selection)

    def save(self, path: Any, *, filesystem: Any = None) -> None:
        """Write the state, for `load`, `merge` and `against`."""
        storage.check_ending(path, "save")
        saved = self._saved()
        with storage.writing(path, filesystem) as target:
            file.write(saved, target)

    def _saved(self) -> file.Saved:
        if not self._selection.is_whole:
            raise InputError("Only a whole result has a state, not one of its slices, classes or operating points.")
        saved = self._evaluation.saved()
        return saved._replace(state=saved.state.to_save())

    @property
    def _has_slices(self) -> bool:
        return self._selection.is_whole and bool(self._evaluation.state.settings.by)

    @property
    def _deltas(self) -> Deltas | None:
        return None if self._selection.of_classes or self._selection.point else self._findings.deltas

    @property
    def _drift(self) -> Drift | None:
        return None if self._selection.of_classes or self._selection.point else self._findings.drift

    def _summaries(self, selection: Selection, brief: bool = False) -> Columns:
        found = summaries(selection, self._deltas, brief)
        return found | {"drift": drift_columns(self._drift, selection.items)} if self._drift else found

    @cached_property
    def _view(self) -> View:
        summary = expanded(self._summary(for_view=True), lazily=True)
        return result_view(self._selection, summary, self._drift, self._findings.baseline_name)

    def _summary(self, with_slices: bool = True, for_view: bool = False) -> dict[str, Any]:
        """The renderers get brief slices, every metric, and what was asked to be shown of them."""
        selection = self._selection.in_full() if for_view else self._selection
        [found] = records(self._summaries(selection))
        if for_view:
            found["asked"] = asked_of(self._evaluation)
        if not selection.is_whole:
            return found
        if worst_rows.WorstRows.name in self._evaluation.state.parts:
            found["worst_rows"] = strict(self.worst_rows)
        if self._has_slices:
            found["weak_slices"] = strict(self.weak_slices)
            found["disparities"] = strict(disparities.listed(self._evaluation, selection.chosen))
        if with_slices and self._has_slices:
            slices = selection.slices()
            found["slices"] = in_batches(slices, lambda span: self._summaries(slices.cut(span), for_view))
        if self.checks:
            found["checks"] = strict(self.checks)
        return found | {"warnings": strict(self.warnings)}


setattr(Result, "class", Result.class_)
