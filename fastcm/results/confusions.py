"""The errors of a multiclass task whose counts differ most between two models."""

from typing import Any

import numpy as np

from fastcm.results.selection import Selection

_MOST = 20


def changed_confusions(old: Selection, new: Selection) -> list[dict[str, Any]]:
    """For one subset, the largest change first."""
    if not new.task.exclusive_classes:
        return []
    names = new.evaluation.classes
    (old_keys, old_mass), (new_keys, new_mass) = _errors(old), _errors(new)
    keys = np.union1d(old_keys, new_keys)
    mass = np.zeros((2, len(keys)), new_mass.dtype)
    mass[0, np.searchsorted(keys, old_keys)], mass[1, np.searchsorted(keys, new_keys)] = old_mass, new_mass
    # Sums of the same weights in another order differ by rounding alone.
    change = np.abs(mass[1] - mass[0]) * ~np.isclose(mass[0], mass[1], rtol=1e-12, atol=0)
    largest = np.argsort(-change, kind="stable")[: min(_MOST, np.count_nonzero(change))]
    return [
        {
            "actual": names[key // len(names)],
            "predicted": names[key % len(names)],
            "baseline": before,
            "candidate": after,
            "delta": after - before,
        }
        for key, before, after in zip(keys[largest].tolist(), *mass[:, largest].tolist(), strict=True)
    ]


def _errors(result: Selection) -> tuple[np.ndarray, np.ndarray]:
    """A number for each pair of a true and another predicted class, and its mass."""
    evaluation = result.evaluation
    truth, pred, mass = evaluation.pairs_of(result.subsets.item())
    classes, wrong = evaluation.cells.classes, truth != pred
    return (classes[truth] * len(evaluation.classes) + classes[pred])[wrong], mass[wrong]
