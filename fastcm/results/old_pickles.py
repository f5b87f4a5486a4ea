"""Pickles of releases 0.1 and 0.2, as those of today. 0.1's hold its private classes, which load as stand-ins."""

import sys
from importlib import import_module
from math import inf
from types import ModuleType
from typing import Any, Self

import numpy as np

from fastcm.formulas.catalog import find
from fastcm.results.pickles import Pickled
from fastcm.state import file

# The classes that are gone. Those that still have their names only carry the old attributes here.
_GONE = {
    "render": "",
    "render.view": "View",
    "results.cells": "Cells",
    "results.deltas": "Deltas",
    "results.rules": "Gates Rule",
    "results.sheet": "Sheet",
    "results.slices": "Slices",
    "spec": "",
    "spec.keys": "Key",
    "spec.layout": "Widths",
    "spec.questions": "PointRule Questions",
    "spec.settings": "Settings",
    "state.coverage": "Ledger",
    "state.histograms": "Histograms",
    "state.paired": "PairedSums",
    "state.pairs": "Pairs",
    "state.partial": "Partial Uncounted",
}


class _StandIn(tuple[object, ...]):
    """It takes a tuple's fields, or an object's attributes."""

    def __new__(cls, *fields: object) -> Self:
        return super().__new__(cls, fields)

    def __bool__(self) -> bool:
        return True


def stand_in() -> type:
    """For the modules that a pickle of 0.1 names first. It puts those in place that the pickle names later."""
    for name, classes in _GONE.items():
        try:
            module = import_module(f"fastcm.{name}")
        except ModuleNotFoundError:
            module = sys.modules[f"fastcm.{name}"] = ModuleType(f"fastcm.{name}")
        vars(module).update(dict.fromkeys(classes.split(), _StandIn))
    return _StandIn


def saved(state: Any, runs: Any, options: Any) -> file.Saved:
    """Converting takes a while, and a result's slices each come with the same state."""
    known = vars(state).setdefault("converted", {})
    if (key := (id(runs), id(options))) not in known:
        known[key] = _converted(state, runs, options), runs, options
    return file.Saved(*known[key][0])


def _converted(state: Any, runs: Any, options: Any) -> file.Saved:
    arrays = {f"sums/{name}": array for name, array in state.sums.items()}
    arrays |= {f"exact/{name}": array for name, array in vars(state)["exact"].items()}
    for name in ("pairs", "histograms"):
        arrays |= {f"{name}/{field}": array for field, array in getattr(vars(state)[name], "__dict__", {}).items()}
    settings = vars(state.settings) | {"by": [[key.name for key in keys] for keys in state.settings.by]}
    questions = vars(options) | {"at": [rule.text for rule in options.at]}
    document = {"version": 1, "settings": settings, "runs": list(map(vars, runs)), "questions": questions}
    return file.decoded(vars(state) | document, arrays)


def upgraded(old: Pickled) -> Pickled:
    """Of a Result or a Comparison."""
    old = _result_of_first(old) if "_evaluation" in old else _comparison_of_first(old) if "_paired" in old else old
    if "whole" in old:
        return {"whole": old["whole"], "places": [old["place"]]}
    checks, notes, deltas, distances, name = old["findings"]
    changes = {"baseline_name": name, "deltas": _block(deltas, are_deltas=True)} if deltas else None
    if changes and distances:
        changes |= {"distances": _block(distances, are_deltas=False), "baseline_bins": distances["baseline"]}
    found = {"checks": checks, "notes": ()}
    if "sides" not in old:
        part = {"model": {"state": old["state"], "notes": notes}, "name": "", "changes": changes}
        return found | {"kind": "result", "parts": [part], "baseline": None, "places": [old["place"]]}
    baseline, candidate = (side._part for side in old["sides"])
    # A comparison of one class holds the changes of the classes as its own.
    of_classes = old.get("classes") or old
    changes = (changes or {}) | {
        "baseline_name": baseline.model.name,
        "only_right": (old["only_right"], of_classes["only_right"]),
    }
    changes["class_deltas"] = _block(of_classes["findings"][2], are_deltas=True)
    part = {"model": candidate.model, "name": candidate.model.name, "changes": changes}
    place = candidate.subsets.item(), candidate.items.item() if candidate.of_classes else None, None
    return found | {"kind": "comparison", "parts": [part], "baseline": baseline.model, "places": [place]}


def _block(table: Pickled, are_deltas: bool) -> Pickled:
    """They kept a dict of the metrics for each field."""
    fields = {"values": "values", "bounds": "bounds", "ci": "ci", "p_value": "p_values", "p_holm": "p_holm"}
    return {
        name: {field: table.get(key, {}).get(name) for field, key in fields.items()}
        | {"reasons": tuple((items, why) for names, items, why in table["reasons"] if name in names)}
        | {"usual_reason": "it is undefined on one side or both" if are_deltas else find(name).undefined}
        | {"limits": (-inf, inf), "is_count": name in table["integers"]}
        for name in table["values"]
    }


def _findings(checks: object, notes: object, deltas: Any) -> tuple[object, ...]:
    return checks, notes, deltas and vars(deltas) | {"integers": deltas.whole}, None, ""


def _result_of_first(old: Pickled) -> Pickled:
    evaluation, point = old["_evaluation"], old["_point"]
    return {
        "state": saved(evaluation.state, evaluation.runs, evaluation.asked),
        "findings": _findings(evaluation.checks, evaluation.notes, evaluation.delta),
        "place": (old["_group"], old["_item"] if old["_is_class"] else None, point and point.text),
    }


def _comparison_of_first(old: Pickled) -> Pickled:
    paired, sides = old["_paired"], (old["baseline"], old["candidate"])
    return {"sides": sides, "findings": _findings(old["checks"], (), paired.deltas), "only_right": paired.only_right}


def evaluator(old: Pickled) -> Pickled:
    """Return what an `Evaluator` pickles today, with its states as they are read from their files."""
    inquiry, (state, uncounted, _), runs = old["_inquiry"], old["_settled"], tuple(old["_ledger"].runs.values())
    states = [saved(state, runs, inquiry.asked)] if state else []
    # Rows that were set aside before any was counted.
    settings = {"label_rule": "usual", "by": old["_keywords"].get("by")}
    for slices, rows, filtered, text_keys in uncounted:
        document = {"version": 2, "settings": settings, "slices": slices, "filtered": filtered, "text_keys": text_keys}
        document |= {"labels": (), "score_types": (), "notes": (), "runs": list(map(vars, runs)), "options": {}}
        states.append(file.decoded(document, {"rows": np.asarray(rows)}))
    return {
        "keywords": old["_keywords"],
        "states": states,
        "baseline": inquiry._baseline and (inquiry._baseline[0], saved(*inquiry._baseline[1])),
        "own_run": old["_own_run"] and old["_own_run"].id,
        "flatten_all": old["_flatten_all"],
    }
