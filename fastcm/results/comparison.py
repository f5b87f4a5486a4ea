"""`Comparison`: two models on the same rows, for the whole, a slice or a class."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastcm.render.json_columns import Columns, Ragged, expanded, records, strict
from fastcm.render.view import View
from fastcm.results import old_pickles
from fastcm.results.confusions import changed_confusions
from fastcm.results.displayable import Exportable
from fastcm.results.findings import Findings
from fastcm.results.paired import baseline_items
from fastcm.results.result import Result
from fastcm.results.selection import Selection
from fastcm.results.summary import SCHEMA, delta_columns, in_batches, summaries, tagged
from fastcm.results.views import columns_of, comparison_view

if TYPE_CHECKING:
    import pyarrow as pa

_SIDES = ("baseline", "candidate")


class Changes(NamedTuple):
    """What the second pass found, for each subset or for each of the candidate's classes."""

    findings: Findings
    only_right: np.ndarray

    def pickled(self) -> dict[str, Any]:
        return {"findings": self.findings.pickled(), "only_right": self.only_right}

    @classmethod
    def unpickled(cls, pickled: dict[str, Any]) -> "Changes":
        return cls(Findings.unpickled(*pickled["findings"]), pickled["only_right"])


class Comparison(Exportable):
    """The keys of the JSON are attributes. A delta is the candidate's value less the baseline's."""

    __module__ = "fastcm"

    def __init__(self, baseline: Result, candidate: Result, changes: Changes, of_classes: Changes | None) -> None:
        """Comparisons come from `compare`."""
        self.baseline, self.candidate = baseline, candidate
        self.checks = changes.findings.checks if candidate._selection.is_whole else []
        self._changes, self._of_classes = changes, of_classes
        self._deltas: Any = changes.findings.deltas

    def __getstate__(self) -> dict[str, Any]:
        of_classes = self._of_classes and self._of_classes.pickled()
        return {"sides": (self.baseline, self.candidate), "classes": of_classes} | self._changes.pickled()

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        pickled = pickled if "sides" in pickled else old_pickles.comparison(pickled)
        (baseline, candidate), of_classes = pickled["sides"], pickled.get("classes")
        Comparison.__init__(
            self, baseline, candidate, Changes.unpickled(pickled), of_classes and Changes.unpickled(of_classes)
        )

    @property
    def name(self) -> str:
        """The candidate's column."""
        return columns_of(self.candidate._evaluation)

    @property
    def by(self) -> dict[str, Any]:
        return self.candidate.by

    @property
    def class_(self) -> Any:
        return self.candidate.class_

    @property
    def tags(self) -> dict[str, str]:
        return self.candidate.tags

    @property
    def confidence(self) -> float:
        return self.candidate._evaluation.options.confidence

    @property
    def delta(self) -> dict[str, dict[str, Any]]:
        return self._deltas.only(self.candidate._selection.chosen).of(self.candidate._item)

    @property
    def only_right(self) -> dict[str, float]:
        """The rows (with weights, their weight) that one model alone gets right."""
        return records(_only_right(self.candidate._selection, self._changes))[0]

    @property
    def changed_confusions(self) -> list[dict[str, Any]]:
        """The errors of a multiclass task whose counts differ most."""
        return changed_confusions(*self._selections)

    @cached_property
    def classes(self) -> list["Comparison"]:
        """Those that both models have, which are all that have true rows."""
        if self._of_classes is None:
            return []
        old, new = self._shared_classes(*self._selections)
        sides = zip(self.baseline._within(old.each()), self.candidate._within(new.each()), strict=True)
        return [Comparison(*pair, self._of_classes, None) for pair in sides]

    @cached_property
    def slices(self) -> list["Comparison"]:
        sides = zip(self.baseline.slices, self.candidate.slices, strict=True)
        return [Comparison(*pair, self._changes, self._of_classes) for pair in sides]

    @cached_property
    def warnings(self) -> list[dict[str, str]]:
        return joint_warnings({f"the {side}": result for side, result in self._sides.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return expanded(self._summary())

    def table(self) -> "pa.Table":
        """Return the rows of `Result.table`, each metric named `baseline.X`, `candidate.X` and `delta.X`."""
        from fastcm.results.tables import metric_table

        sides = {f"{side}.": result._selection for side, result in self._sides.items()}
        return metric_table(
            sides, self._deltas, self._of_classes and self._of_classes.findings.deltas, checks=self.checks
        )

    def curve(self) -> "pa.Table":
        """Return both models' curves, as `Result.curve` does.

        The model's side is in the column `class` or, where the task has classes, in a column `model`.
        """
        import pyarrow as pa

        curves = {side: result.curve() for side, result in self._sides.items()}
        if self.candidate._evaluation.task.has_classes:
            return by_model(curves)
        return pa.concat_tables(
            curve.set_column(curve.column_names.index("class"), "class", pa.repeat(side, len(curve)))
            for side, curve in curves.items()
        )

    @property
    def _sides(self) -> dict[str, Result]:
        return {"baseline": self.baseline, "candidate": self.candidate}

    @property
    def _selections(self) -> tuple[Selection, Selection]:
        return self.baseline._selection, self.candidate._selection

    @cached_property
    def _baseline_items(self) -> np.ndarray:
        return baseline_items(self.baseline._evaluation, self.candidate._evaluation)

    def _is_shared(self, classes: Selection) -> np.ndarray:
        return self._baseline_items[classes.items] >= 0

    def _shared_classes(self, old: Selection, new: Selection) -> tuple[Selection, Selection]:
        classes = new.classes()
        classes = classes.cut(self._is_shared(classes))
        return classes._replace(evaluation=old.evaluation, items=self._baseline_items[classes.items]), classes

    @cached_property
    def _view(self) -> View:
        summary: dict[str, Any] = {"slices": [], "checks": [], "warnings": [], "confidence": self.confidence}
        summary |= self._summary(brief=True)
        summary["candidate"] = {"task": self.candidate.task} | summary["candidate"]
        return comparison_view(dict(zip(_SIDES, self._selections, strict=True)), expanded(summary, lazily=True))

    def _summary(self, brief: bool = False) -> dict[str, Any]:
        """Where it is brief, for the renderers, the slices have the confidence, but no classes and no matrices."""
        old, new = (selection.in_full() if brief else selection for selection in self._selections)
        columns = self._summaries(old, new, self._changes, brief=False)
        columns |= {side: [result._summary(with_slices=False, for_view=brief)] for side, result in self._sides.items()}
        if not new.is_whole:
            return dict(*records(columns))
        slices = old.slices(), new.slices()

        def of_span(span: slice) -> Columns:
            return self._summaries(slices[0].cut(span), slices[1].cut(span), self._changes, brief)

        return {
            "schema": SCHEMA,
            **tagged(new),
            **records(columns)[0],
            "confidence": self.confidence,
            "slices": in_batches(slices[1], of_span),
            "checks": strict(self.checks),
            "warnings": strict(self.warnings),
        }

    def _summaries(self, old: Selection, new: Selection, changes: Changes, brief: bool) -> Columns:
        deltas: Any = changes.findings.deltas
        sides = [summaries(side, brief=brief) for side in (old, new)]
        found: Columns = {key: sides[1][key] for key in ("by", "class") if key in sides[1]}
        found |= dict(zip(_SIDES, sides, strict=True))
        found["delta"] = delta_columns(deltas, new)
        found["only_right"] = _only_right(new, changes)
        if brief:
            found["confidence"] = np.full(len(new.items), self.confidence)
        elif self._of_classes and new.task.has_classes:
            classes = self._shared_classes(old, new)
            owners = np.repeat(np.arange(len(new.items)), new.class_counts())[self._is_shared(new.classes())]
            offsets = np.searchsorted(owners, np.arange(len(new.items) + 1))
            found["classes"] = Ragged(self._summaries(*classes, self._of_classes, False), offsets)
            if new.task.exclusive_classes:
                found["changed_confusions"] = list(map(changed_confusions, old.each(), new.each()))
        return found


setattr(Comparison, "class", Comparison.class_)


def _only_right(selection: Selection, changes: Changes) -> Columns:
    mass = changes.only_right[:, selection.items]
    counts = mass if selection.evaluation.state.settings.weighted else mass.astype(int)
    return dict(zip(_SIDES, counts, strict=True))


def joint_warnings(models: Mapping[str, Result]) -> list[dict[str, str]]:
    """Those that all models have, and then each one's own, with its name."""
    *_, last = results = models.values()
    shared = [warning for warning in last.warnings if all(warning in result.warnings for result in results)]
    return shared + [
        warning | {"message": f"For {name}: {warning['message']}"}
        for name, result in models.items()
        for warning in result.warnings
        if warning not in shared
    ]


def by_model(tables: Mapping[str, "pa.Table"]) -> "pa.Table":
    from fastcm.results.tables import stacked

    return stacked("model", tables.items())
