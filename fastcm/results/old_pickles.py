"""Pickles of release 0.1 hold its private classes. They load as stand-ins, and are read as a file of version 1."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from fastcm.state import file


class _Object:
    pass


class _Tuple(tuple[Any, ...]):
    def __new__(cls, *fields: Any) -> "_Tuple":
        return super().__new__(cls, fields)


# The classes that are gone. Those that still have their names only carry the old attributes here.
_STAND_INS: dict[str, dict[str, type]] = {
    "api.inquiry": {"Inquiry": _Object},
    "results.sheet": {"Sheet": _Object},
    "spec.keys": {"Key": _Object},
    "spec.layout": {"Widths": _Tuple},
    "spec.questions": {"PointRule": _Object, "Questions": _Object},
    "spec.settings": {"Settings": _Object},
    "state.coverage": {"Ledger": _Object},
    "state.histograms": {"Histograms": _Object},
    "state.paired": {"PairedSums": _Tuple},
    "state.pairs": {"Pairs": _Object},
    "state.partial": {"Partial": _Tuple, "Uncounted": _Tuple},
}


def _install() -> None:
    for name, classes in _STAND_INS.items():
        try:
            module = import_module(f"fastcm.{name}")
        except ModuleNotFoundError:
            module = sys.modules[f"fastcm.{name}"] = ModuleType(f"fastcm.{name}")
        vars(module).update(classes)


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


def _deltas(old: Any) -> dict[str, Any]:
    kept = {name: vars(old)[name] for name in ("values", "bounds", "ci", "p_values", "reasons")}
    return kept | {"integers": old.whole}


def result(old: dict[str, Any]) -> dict[str, Any]:
    """Return what a `Result` pickles today, with its state as it is read from its file."""
    evaluation, point = old["_evaluation"], old["_point"]
    return {
        "state": saved(evaluation.state, evaluation.runs, evaluation.asked),
        "findings": (evaluation.checks, evaluation.notes, evaluation.delta and _deltas(evaluation.delta)),
        "place": (old["_group"], old["_item"] if old["_is_class"] else None, point and point.text),
    }


def comparison(old: dict[str, Any]) -> dict[str, Any]:
    paired = old["_paired"]
    sides = old["baseline"], old["candidate"]
    return {"sides": sides, "findings": (old["checks"], [], _deltas(paired.deltas)), "only_right": paired.only_right}


def evaluator(old: dict[str, Any]) -> dict[str, Any]:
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


# Unpickling imports `fastcm.Result`, `Comparison` or `Evaluator`, and with them this module, before any other class.
_install()
