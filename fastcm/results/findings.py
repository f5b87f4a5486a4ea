"""What a call found besides the metrics."""

from dataclasses import fields
from typing import Any, NamedTuple

from fastcm.results.deltas import Deltas
from fastcm.state.state import Note


class Findings(NamedTuple):
    """The gates' checks, the call's own warnings, and the changes since a baseline."""

    checks: list[dict[str, Any]]
    notes: list[Note]
    deltas: Deltas | None

    def pickled(self) -> tuple[Any, ...]:
        """Plain data, which names no private class."""
        deltas = self.deltas and {field.name: getattr(self.deltas, field.name) for field in fields(Deltas)}
        return self.checks, self.notes, deltas

    @classmethod
    def unpickled(cls, checks: Any, notes: Any, deltas: dict[str, Any] | None) -> "Findings":
        return cls(checks, notes, Deltas(**deltas) if deltas else None)
