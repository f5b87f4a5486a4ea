"""An outcome as plain data, which names no private class, and back."""

from typing import Any

import numpy as np

from fastcm.estimates.changes import Changes, MissingSlice
from fastcm.estimates.model import Estimates
from fastcm.estimates.selection import Selection
from fastcm.findings.summary import Findings
from fastcm.formulas.estimate import Block, Estimate, Noise
from fastcm.formulas.histograms import Histograms
from fastcm.options.point_rules import parse_point
from fastcm.outputs.outcome import Outcome
from fastcm.state import file

Pickled = dict[str, Any]
_BLOCKS = ("deltas", "distances", "class_deltas")


def of_outcome(outcome: Outcome) -> Pickled:
    changes = outcome.parts[0].changes
    parts = [
        {"model": _of_model(part.model), "name": part.name, "changes": _of_changes(part.changes)}
        for part in outcome.parts
    ]
    baseline = _of_model(changes.baseline) if changes and changes.baseline else None
    return {
        "kind": outcome.kind,
        "parts": parts,
        "baseline": baseline,
        "checks": outcome.checks,
        "notes": outcome.notes,
        "searched": outcome.searched and tuple(outcome.searched),
    }


def places(outcome: Outcome) -> list[tuple[int, int | None, str | None]]:
    """For each part: its subset, its class's item, and its operating point."""
    return [
        (own.subsets.item(), own.items.item() if own.of_classes else None, own.point.name if own.point else None)
        for own in outcome.parts
    ]


def outcome_of(pickled: Pickled) -> Outcome:
    if whole := pickled.get("whole"):
        outcome = whole._outcome.of(*whole._outcome.parts)
    else:
        baseline = pickled["baseline"] and _model(pickled["baseline"])
        parts = (
            Selection.whole(_model(own["model"]), _changes(own["changes"], baseline), own["name"])
            for own in pickled["parts"]
        )
        outcome = Outcome(pickled["kind"], tuple(parts), tuple(pickled["checks"]), pickled["notes"])
    placed = []
    for part, (subset, item, rule) in zip(outcome.parts, pickled["places"], strict=True):
        part = part.of_subsets(np.array([subset]))._replace(point=rule and parse_point(rule))
        placed.append(part if item is None else part._replace(items=np.array([item]), of_classes=True))
    searched = Findings(*pickled["searched"]) if pickled.get("searched") else None
    return Outcome(outcome.kind, tuple(placed), outcome.checks, outcome.notes, searched=searched)


def _of_model(model: Estimates) -> Pickled:
    return {"state": file.as_bytes(model.saved()), "notes": model.notes}


def _model(pickled: Pickled | Estimates) -> Estimates:
    if isinstance(pickled, Estimates):
        return pickled
    return Estimates(*file.from_pickle(pickled["state"]), tuple(pickled["notes"]))


def _of_changes(changes: Changes | None) -> Pickled | None:
    if changes is None:
        return None
    plain: Pickled = changes._asdict() | {"missing": list(map(tuple, changes.missing)), "baseline": None}
    plain["baseline_bins"] = changes.baseline_bins and (*changes.baseline_bins[0], changes.baseline_bins[1])
    for key in _BLOCKS:
        plain[key] = {
            name: own._asdict() | {"noise": own.noise and tuple(own.noise)} for name, own in plain[key].items()
        }
    return plain


def _changes(plain: Pickled | None, baseline: Estimates | None) -> Changes | None:
    if plain is None:
        return None
    found: Pickled = plain | {key: _block(plain.get(key, {})) for key in _BLOCKS}
    found |= {"missing": tuple(map(MissingSlice._make, plain.get("missing", ()))), "baseline": baseline}
    bins = plain.get("baseline_bins")
    found["baseline_bins"] = (Histograms(*bins[:-1]), bins[-1]) if bins else None
    return Changes(**found)


def _block(plain: Pickled) -> Block:
    return {name: Estimate(**own | {"noise": own.get("noise") and Noise(*own["noise"])}) for name, own in plain.items()}
