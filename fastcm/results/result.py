"""`Result`: the whole, a slice, a class or an operating point of an evaluation."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.estimates.gaps import gated_gap
from fastcm.estimates.selection import Selection
from fastcm.estimates.slices import By
from fastcm.estimates.terms import Term, parse_term
from fastcm.findings.summary import weak_slices
from fastcm.formulas.catalog import find
from fastcm.formulas.estimate import Estimate
from fastcm.options.keyword_errors import with_keywords
from fastcm.options.labels import Label
from fastcm.options.needs import refuse_unmet
from fastcm.outputs import json_summary
from fastcm.outputs.json_columns import Column, records
from fastcm.results.view import View
from fastcm.statistics.worst_rows import WorstRow
from fastcm.storage import FileSystem, PathLike


class Part(View):
    """Of one model or one candidate, for the whole, a slice or a class."""

    @property
    def _part(self) -> Selection:
        return self._outcome.parts[0]

    def _within(self, parts: list[Selection]) -> list[Self]:
        return [type(self)(self._outcome.of(part), self._whole or self) for part in parts]

    @cached_property
    def _classes(self) -> list[Self]:
        return self._within(self._part.classes()[0].each() if self._part.has_classes else [])

    @cached_property
    def _slices(self) -> list[Self]:
        return self._within(self._part.slices().each())

    @property
    def classes(self) -> list[Self]:
        """Of a comparison, those that both models have, which are all that have true rows."""
        return self._classes.copy()

    @property
    def slices(self) -> list[Self]:
        return self._slices.copy()

    @property
    def name(self) -> str:
        """Of a candidate, its column; and of a trend's step, its name."""
        return self._part.name

    @property
    def by(self) -> By:
        return self._part.by()[0]

    @property
    def class_(self) -> Label | None:
        return self._part.class_names()[0] if self._part.of_classes else None

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        return value_of(json_summary.deltas(self._part))


def value_of(column: Column) -> Any:
    """Of the one result that a column has, with NaN for what is undefined."""
    return next(iter(records(column, is_strict=False)), {})


class Result(Part):
    """The metrics of an evaluation. `result["roc_auc"]` gives one, by any name that a gate takes.

    The keys of the JSON are attributes, and one that does not apply is empty or None. An undefined value is NaN.
    Since `class` is a keyword, that attribute is also `class_`.
    """

    __module__ = "fastcm"
    # Without this, Python would iterate by calling __getitem__ with 0, 1, 2 and so on.
    __iter__ = None

    def __getitem__(self, name: str) -> float:
        part, chosen = self._part, self._part.model.options.metrics
        try:
            term = parse_term(name)
            own = self._estimate(term)
            if own is None:
                refuse_unmet([term.demand(name, part.of_classes)], part.model.options, part.model.settings)
        except InputError as error:
            raise KeyError(with_keywords(str(error))) from None
        if own is None:
            raise KeyError(f"This result has no {name}. It has {listing(self.metrics, 50)}.")
        if chosen and not term.point and term.name in part.block and term.name not in chosen:
            raise KeyError(f"This result has no {name}. It is not among those that metrics= names.")
        return own.value(part.items[0])

    def _estimate(self, term: Term) -> Estimate | None:
        part, model = self._part, self._part.model
        if not (term.is_across or term.point or find(term.metric).family == "rows"):
            block = part.deltas if term.prefix else part.distances if term.needs_baseline else part.block
            return block.get(term.metric)
        refuse_unmet([term.demand(term.name, part.of_classes)], model.options, model.settings._replace(task=model.task))
        if term.is_across and part.is_whole and len(model.settings.by) == 1:
            return gated_gap(term, model, model.has_enough_rows)[0]
        if term.prefix or (part.of_classes and not term.point):
            return None
        if part.of_classes and term.point:
            return model.at(term.point).get(term.metric)
        return model.estimate(term.metric, term.point)

    def __contains__(self, name: object) -> bool:
        try:
            return isinstance(name, str) and self[name] is not None
        except KeyError:
            return False

    @property
    def task(self) -> str:
        return str(self._part.task.name)

    @property
    def rule(self) -> str | None:
        return self._part.point.name if self._part.point else None

    @property
    def rows(self) -> dict[str, int]:
        return {name: counts.item() for name, counts in self._part.rows().items()}

    @property
    def threshold(self) -> float | None:
        """None when predictions or the highest score decide, and for an operating point out of reach."""
        thresholds = self._part.thresholds()
        return None if thresholds is None or np.isnan(thresholds[0]) else thresholds.item()

    @property
    def threshold_rule(self) -> str | None:
        return None if self._part.point else self._part.model.threshold_rule

    @property
    def metrics(self) -> dict[str, float]:
        block, item = self._part.block, self._part.items.item()
        return {name: block[name].value(item) for name in self._part.model.options.metrics or block if name in block}

    @property
    def undefined(self) -> dict[str, str]:
        block, item = self._part.block, self._part.items.item()
        return {name: block[name].reason(item) for name, value in self.metrics.items() if value != value}

    @property
    def bounds(self) -> dict[str, list[float]]:
        bounded = {name: own for name, own in self._part.block.items() if own.bounds is not None}
        return value_of(json_summary.bounds(self._part.chosen(bounded)))

    @property
    def confidence(self) -> float | None:
        return self._part.model.options.confidence if self._part.model.options.ci else None

    @property
    def ci(self) -> dict[str, list[float]]:
        noisy = {name: own for name, own in self._part.block.items() if own.ci is not None}
        return value_of(json_summary.intervals(self._part.chosen(noisy)))

    @property
    def no_ci(self) -> dict[str, str]:
        """Why a metric has no interval."""
        part = self._part
        return value_of(json_summary.no_ci_reasons(part.chosen(part.block), part)) if self.confidence else {}

    @property
    def drift(self) -> dict[str, Any]:
        return next(map(value_of, json_summary.distances(self._part).values()), {})

    @property
    def confusion_matrix(self) -> dict[str, Any] | None:
        is_out_of_reach = self._part.point and self.threshold is None
        return value_of(json_summary.matrices(self._part)) if self._part.has_matrix and not is_out_of_reach else None

    @property
    def operating_points(self) -> list[Self]:
        return self._within(self._part.operating_points())

    @property
    def gains(self) -> list[dict[str, float]]:
        return self._listed("gains")

    @property
    def calibration_table(self) -> list[dict[str, Any]]:
        return self._listed("calibration_table")

    def _listed(self, name: str) -> list[dict[str, Any]]:
        return next((value_of(json_summary.listed(own)) for own in self._part.listings() if own.name == name), [])

    @property
    def disparities(self) -> list[dict[str, Any]]:
        """For each `by`: the gap and the ratio of each metric across its slices."""
        return json_summary.disparities(self._part)

    @property
    def weak_slices(self) -> list[dict[str, Any]]:
        """The findings of that kind."""
        return weak_slices(self._part, self._outcome.findings)

    @property
    def worst_rows(self) -> list[WorstRow]:
        return self._part.worst_rows() or []

    def save(self, path: PathLike, *, filesystem: FileSystem = None) -> None:
        """Write the state, for `load`, `merge` and `against`."""
        self._write_to(path, "save", filesystem)


setattr(Part, "class", Part.class_)
