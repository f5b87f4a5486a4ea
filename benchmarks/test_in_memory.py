"""The whole result as a dict, from arrays."""

import json

import numpy as np
import pyarrow as pa
import pytest

import fastcm
import peers
from harness import CORES, FASTCM, MILLION, peak_memory, predictions, sized

SPEED_UPS = {
    ("scikit-learn", 100_000): 20,
    ("scikit-learn", MILLION): 80,
    ("scikit-learn", 10 * MILLION): 300,
    ("rapidstats", 10 * MILLION): 45,
}


def evaluate(label, score, **options):
    return fastcm.evaluate(label=label, score=score, **options).to_dict()["metrics"]


@pytest.mark.parametrize("rows", [1000, 100_000, MILLION, 10 * MILLION, 100 * MILLION])
def test_throughput(contest, rows):
    slow_rounds = 5 if rows < MILLION else 2
    label, score = predictions(sized(rows))
    exact, table = peers.sorted_auc(label, score), pa.table({"label": label, "score": score})
    ours = contest.ours(lambda: evaluate(label, score), len(label), rounds=5 if rows > 10 * MILLION else 25)
    contest.record("AUC error", abs(ours["roc_auc"] - exact), at_most=2e-6)
    contest.relative_to("one thread", lambda: evaluate(label, score, threads=1))
    contest.record("rows a second on one thread", len(label) / contest.peer_seconds)
    others = {
        "DuckDB": lambda: peers.duckdb_histogram(table, CORES),
        "polars": lambda: peers.polars_histogram(label, score),
    }
    # At 100M rows the two that sort need minutes and many gigabytes.
    if rows <= 10 * MILLION:
        others |= {
            "scikit-learn": lambda: peers.scikit_learn(label, score),
            "rapidstats": lambda: peers.rapid_stats(label, score),
        }
    for peer, call in others.items():
        target = SPEED_UPS.get((peer, rows))
        auc = contest.faster_than(peer, call, at_least=target, rounds=slow_rounds)
        contest.record(f"AUC error of {peer}", abs(auc - exact))
        assert auc == pytest.approx(ours["roc_auc"], abs=1e-4)


def with_nulls(values):
    return pa.array(values, mask=np.arange(len(values)) % 100 == 7)


NOT_IDEAL = {
    "int64 and float64": lambda y, p: {"label": y.astype(np.int64), "score": p.astype(np.float64)},
    "weights": lambda y, p: {"label": y, "score": p, "weight": np.where(y, 1.0, 10.0)},
    "text labels": lambda y, p: {
        "label": pa.DictionaryArray.from_arrays(y.astype(np.int32), ["ok", "fraud"]),
        "score": p,
        "positive": "fraud",
    },
    "nullable": lambda y, p: {"label": pa.array(y), "score": pa.array(p)},
    "1% null": lambda y, p: {"label": with_nulls(y), "score": with_nulls(p), "drop_missing": True},
    "sorted": lambda y, p: {"label": y[order := np.argsort(p)], "score": p[order]},
    "logits": lambda y, p: {"label": y, "score": np.log(p / (1 - p)), "logits": True},
}


@pytest.mark.parametrize("kind", NOT_IDEAL)
def test_input_that_is_not_ideal(contest, kind):
    label, score = predictions(sized(10 * MILLION))
    arguments = NOT_IDEAL[kind](label, score)
    ours = contest.ours(lambda: evaluate(**arguments), len(label), rounds=15)
    limit = 2.5 if kind == "weights" else 2
    ideal = contest.relative_to("the ideal input", lambda: evaluate(label, score), at_most=limit, rounds=15)
    assert ours["roc_auc"] == pytest.approx(ideal["roc_auc"], abs=0.005 if "null" in kind else 1e-6)


def test_updates_of_1000_rows(contest):
    label, score = predictions(sized(10 * MILLION))

    def loop():
        evaluator = fastcm.Evaluator()
        for start in range(0, len(label), 1000):
            evaluator.update(label=label[start : start + 1000], score=score[start : start + 1000])
        return evaluator.result().to_dict()["metrics"]

    ours = contest.ours(loop, len(label))
    assert ours == pytest.approx(contest.relative_to("one call", lambda: evaluate(label, score), at_most=8, rounds=15))


def test_memory_of_the_command(contest, dump):
    (small, _), (large, rows) = dump(10), dump(100)
    peak, output = contest.ours(lambda: peak_memory([*FASTCM, "eval", large, "--json"]), rows, rounds=2)
    assert json.loads(output)["rows"]["evaluated"] == rows
    contest.record("peak MiB at 100M rows", peak, at_most=350, better="lower")
    contest.record("peak over that at 10M rows", peak / peak_memory([*FASTCM, "eval", small])[0], at_most=1.2)
