"""What a call found besides the metrics."""

from dataclasses import fields
from typing import Any, NamedTuple

from fastcm.results.deltas import Deltas
from fastcm.results.drift import Drift
from fastcm.state.state import Note


class Findings(NamedTuple):
    """The gates' checks, the call's own warnings, and the changes since a baseline."""

    checks: list[dict[str, Any]]
    notes: list[Note]
    deltas: Deltas | None
    drift: Drift | None = None
    baseline_name: str = ""

    def pickled(self) -> tuple[Any, ...]:
        """Plain data, which names no private class."""
        tables = (
            table and {field.name: getattr(table, field.name) for field in fields(table) if field.name != "open_by"}
            for table in (self.deltas, self.drift)
        )
        return self.checks, self.notes, *tables, self.baseline_name

    @classmethod
    def unpickled(cls, checks: Any, notes: Any, deltas: Any, drift: Any = None, baseline_name: str = "") -> "Findings":
        return cls(checks, notes, deltas and Deltas(**deltas), drift and Drift(**drift), baseline_name)
