"""`Trend`: saved states as steps in time."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from fastcm.render.json_columns import expanded, records, strict
from fastcm.render.view import View
from fastcm.results.displayable import Displayable
from fastcm.results.findings import Findings
from fastcm.results.result import Result
from fastcm.results.selection import Selection
from fastcm.results.summary import SCHEMA
from fastcm.results.views import trend_view

if TYPE_CHECKING:
    import pyarrow as pa


class Step(Result):
    """A result with a `name`. It keeps its metrics but not its bins, so it has no curves and no state."""

    def __init__(self, name: str, source: str, selection: Selection, findings: Findings) -> None:
        super().__init__(selection, findings)
        self.name, self._source = name, source
        # These read the bins, so they cannot wait.
        _ = self.warnings, self.weak_slices

    def _summary(self, with_slices: bool = True, for_view: bool = False) -> dict[str, Any]:
        return {"name": self.name} | super()._summary(with_slices, for_view)


class Trend(Displayable):
    """The keys of the JSON are attributes. A step's `delta` and `drift` are since the one before."""

    __module__ = "fastcm"

    def __init__(self, key: str, steps: list[Step], warnings: list[dict[str, str]]) -> None:
        """Trends come from `trend`."""
        self._key, self.steps, self.warnings = key, steps, warnings

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return expanded(self._summary())

    def table(self) -> "pa.Table":
        """Return the rows of each step's `Result.table`, with its name in the column `step`."""
        from fastcm.results.tables import stacked

        return stacked("step", ((step.name, step.table()) for step in self.steps))

    @cached_property
    def _view(self) -> View:
        wholes = [{"name": step.name} | records(step._summaries(step._selection.in_full()))[0] for step in self.steps]
        summary = self._with(wholes)
        steps = [(step.name, step._evaluation, step._drift) for step in self.steps]
        return trend_view(self._key, steps, summary, [step._source for step in self.steps])

    def _summary(self) -> dict[str, Any]:
        return self._with([step._summary() for step in self.steps])

    def _with(self, steps: list[dict[str, Any]]) -> dict[str, Any]:
        return {"schema": SCHEMA, "steps": steps, "warnings": strict(self.warnings)}
