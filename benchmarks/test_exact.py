"""`fastcm eval --exact` on a file larger than its memory, against the one-pass command and an in-memory sort."""

import json
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest

from harness import FASTCM, MILLION, TINY, peak_memory, sized, write_dump

# The tiny file must overflow its bins and its memory too.
OPTIONS = ["--json", *(["--bins", "64"] if TINY else [])]
EXACT = ["--exact", "--memory", "1MB" if TINY else "200MB"]


def run(command):
    return json.loads(subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout)


def sorted_in_memory(path):
    table = pq.read_table(path, columns=["label", "score"])
    positive, scores = table["label"].to_numpy() == 1, table["score"].to_numpy()
    negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
    below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
    tp, fp = len(positives) - positives.searchsorted(positives), len(negatives) - below
    return {
        "roc_auc": int((below + not_above).sum()) / (2 * len(negatives) * len(positives)),
        "average_precision": (tp / (tp + fp)).mean(),
    }


def race(contest, path, rows, options=(), times_at_most=None):
    plain = [*FASTCM, "eval", path, *OPTIONS, *options]
    result = contest.ours(lambda: run([*plain, *EXACT]), rows, rounds=3)
    binned = contest.relative_to("the one-pass command", lambda: run(plain), at_most=times_at_most, rounds=3)
    contest.record("peak MiB", peak_memory([*plain, *EXACT])[0], at_most=550, better="lower")
    for name, (lower, upper) in binned["bounds"].items():
        assert lower <= result["metrics"][name] <= upper
        assert result["bounds"][name] == [result["metrics"][name]] * 2
    return result["metrics"]


def test_exact(contest, dump):
    path, rows = dump(100)
    metrics = race(contest, path, rows, times_at_most=5)
    for name, value in sorted_in_memory(path).items():
        assert metrics[name] == pytest.approx(value, rel=0, abs=1e-12)


@pytest.mark.parametrize("options", [("--weight", "weight"), ("--by", "part")], ids=["weights", "100 slices"])
def test_exact_with_options(contest, scratch, options):
    def columns(label, score):
        rng = np.random.default_rng(0)
        extras = {"weight": rng.random(len(label), np.float32), "part": rng.integers(0, 100, len(label), np.int8)}
        return {"label": label, "score": score, **extras}

    rows = sized(20 * MILLION)
    race(contest, write_dump(scratch / "dump.parquet", rows, columns), rows, options)
