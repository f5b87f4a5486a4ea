"""Bring the content of a state's file from any released version to the latest, one version at a time."""

from typing import Any

import numpy as np

from fastcm.options.refusals import MIX_UPS

Document = dict[str, Any]
Arrays = dict[str, np.ndarray]


def _from_1(document: Document, arrays: Arrays) -> tuple[Document, Arrays]:
    """Version 2 files each array under the statistic that collects it."""
    renamed = {
        "sums/rows": "rows",
        "sums/cells": "cells/sums",
        "sums/losses": "losses/sums",
        "sums/calibration": "losses/calibration",
        "sums/top_calibration": "losses/top_calibration",
        "sums/moments": "row_means/moments",
        "sums/unlabelled": "row_means/unlabelled",
        "pairs/index": "class_pairs/pairs",
        "pairs/mass": "class_pairs/mass",
        "histograms/bins": "histogram/bins",
        "histograms/offsets": "histogram/offsets",
        "histograms/shifts": "histogram/shifts",
    }
    arrays = {renamed.get(name, name): array for name, array in arrays.items()}
    return document | {"options": document["questions"]}, arrays


def _from_2(document: Document, arrays: Arrays) -> tuple[Document, Arrays]:
    """Version 3 refuses what version 2 warned of, keeps ties by themselves, and has a row's wrong labels."""
    accepted = [*MIX_UPS, *(code for code, _ in document["notes"] if code == "groups_not_joined")]
    arrays = {name: array for name, array in arrays.items() if name != "exact/ties"}
    if "row_means/unlabelled" in arrays:
        arrays["row_means/moments"] = np.insert(arrays["row_means/moments"], 3, np.nan, axis=1)
    return document | {"options": document["options"] | {"accept": accepted}}, arrays


# Each takes the version that is its place, from 1, to the next.
_STEPS = (_from_1, _from_2)
VERSION = len(_STEPS) + 1


def migrated(document: Document, arrays: Arrays) -> tuple[Document, Arrays]:
    for step in _STEPS[range(1, VERSION + 1).index(document["version"]) :]:
        document, arrays = step(document, arrays)
    return document, arrays
