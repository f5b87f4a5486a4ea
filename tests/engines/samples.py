"""Data for every task, splits that a test can hold up, and what it means for two results to agree."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

FLOAT_SUMS = {"log_loss", "brier", "normalized_entropy", "ece", "calibration_ratio", "mean_score", "f1_samples"}
# Few bins, so that parts are coarsened before they merge.
COARSE = {"by": ["country"], "bins": 256, "slice_bins": 64}
TASKS = {
    "binary": {"at": ["precision>=0.8"], "require": "roc_auc>=0.99", "require_each": "recall>=0.1", **COARSE},
    "weighted": {"weight": "weight", "where": "country!=FR", "score": "patchy", "drop_missing": True, **COARSE},
    "multiclass": {"label": "class", "score": "vector", "top_k": 2, **COARSE},
    "multilabel": {"label": "tags", "score": "vector", **COARSE},
    "hard predictions": {"label": "country", "pred": "guess", "by": "class"},
    "answers": {"label": "country", "pred": "guess", "classes": "DE,FR,JP", "ignore_label": "US", "background": "FR"},
}


def predictions(rows):
    rng = np.random.default_rng(8)
    label = rng.random(rows) < 0.3
    score, other = (1 / (1 + np.exp(1 - rng.normal(gain * label))) for gain in (2, 1.5))
    vector = rng.dirichlet([1, 1, 1], rows)
    # Sorted, so that no part sees every slice.
    country = np.sort(rng.choice(["DE", "FR", "JP", "US"], rows))
    return pa.table(
        {
            "label": label.astype(np.int8),
            "score": score.astype(np.float32),
            "other": other.astype(np.float32),
            "patchy": pa.array(score.astype(np.float32), mask=rng.random(rows) < 0.1),
            "weight": rng.exponential(size=rows),
            "country": country,
            "guess": np.where(label, "US", country),
            "class": (vector * rng.random((rows, 3))).argmax(axis=1),
            "vector": vector.tolist(),
            "rival": np.roll(vector, 1, axis=1).tolist(),
            "tags": (rng.random((rows, 3)) < vector).astype(int).tolist(),
        }
    )


def write_parts(table, folder, parts):
    size = -(-len(table) // parts)
    for number in range(parts):
        pq.write_table(table.slice(number * size, size), folder / f"part-{number:03}.parquet")
    return folder


def with_value(table, column, row, value):
    values = table[column].to_pylist()
    values[row] = value
    return table.set_column(table.column_names.index(column), column, pa.array(values, table[column].type))


def assert_agree(ours, theirs, weighted=False):
    """Bit for bit, apart from what comes from float sums."""
    _assert_agree(ours.to_dict(), theirs.to_dict(), weighted, ())


def _assert_agree(ours, theirs, summed, path):
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), path
        for key in ours:
            # Paired intervals and tests come from sums over the rows.
            paired = "delta" in path and key in ("ci", "p_value", "p_holm")
            _assert_agree(ours[key], theirs[key], summed or paired or key in FLOAT_SUMS, (*path, key))
    elif isinstance(ours, list):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            _assert_agree(*pair, summed, (*path, number))
    else:
        close = summed and isinstance(theirs, float)
        assert ours == (pytest.approx(theirs, rel=1e-12, abs=1e-12) if close else theirs), path


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass
class HeldSplit:
    """Leaves a mark when it starts, and waits a while for its folder to have a file called `go`."""

    split: Any
    mark: Path
    remote = True

    def batches(self):
        self.mark.touch()
        # Not for ever: on Dask, the report of a finished task may wait for this one's thread.
        patience = time.monotonic() + 5
        wait_for(lambda: (self.mark.parent / "go").exists() or time.monotonic() > patience)
        return self.split.batches()
