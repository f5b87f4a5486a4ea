import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import fastcm
from harness import FASTCM, MILLION, peak_memory, predictions, sized, write_dump


def class_scores(rows, classes):
    rng = np.random.default_rng(0)
    label = rng.permutation(rows) % classes
    odds = np.exp(rng.standard_normal((rows, classes), np.float32))
    odds[np.arange(rows), label] *= 6
    odds /= odds.sum(axis=1, keepdims=True)
    return label, odds


def test_ten_classes(contest):
    label, score = class_scores(sized(MILLION), 10)

    def scikit_learn():
        metrics.average_precision_score(label, score)
        metrics.log_loss(label, score)
        metrics.confusion_matrix(label, score.argmax(axis=1))
        return metrics.roc_auc_score(label, score, multi_class="ovr")

    ours = contest.ours(lambda: fastcm.evaluate(label=label, score=score).to_dict(), len(label), rounds=10)
    assert contest.faster_than("scikit-learn", scikit_learn, at_least=50, rounds=2) == pytest.approx(
        ours["metrics"]["roc_auc_macro"], abs=1e-5
    )


def test_100_slices(contest):
    label, score = predictions(sized(10 * MILLION))
    shop = np.random.default_rng(1).integers(100, size=len(label), dtype=np.int32)
    ours = contest.ours(
        lambda: fastcm.evaluate(label=label, score=score, by={"shop": shop}).to_dict(), len(label), rounds=10
    )
    plain = contest.relative_to(
        "no slices", lambda: fastcm.evaluate(label=label, score=score).to_dict(), at_most=4, rounds=15
    )
    assert sum(part["metrics"]["tp"] for part in ours["slices"]) == plain["metrics"]["tp"]


def test_memory_of_100000_slices(contest, scratch):
    rows, slices, rng = sized(10 * MILLION), sized(100_000, 200), np.random.default_rng(1)
    path = write_dump(
        scratch / "dump.parquet", rows, lambda y, p: {"label": y, "score": p, "shop": rng.integers(slices, size=len(y))}
    )
    peak, output = contest.ours(
        lambda: peak_memory([*FASTCM, "eval", path, "--by", "shop", "--json"]), rows, rounds=1, warm=False
    )
    contest.record("peak MiB", peak, at_most=2048, better="lower")
    assert len(json.loads(output)["slices"]) == slices


def test_memory_of_1000_classes(contest, scratch):
    label, score = class_scores(sized(200_000, 2000), classes := sized(1000, 50))
    path = scratch / "dump.parquet"
    pq.write_table(pa.table({"label": label, "score": pa.FixedSizeListArray.from_arrays(score.ravel(), classes)}), path)
    peak, output = contest.ours(
        lambda: peak_memory([*FASTCM, "eval", path, "--json"]), len(label), rounds=1, warm=False
    )
    contest.record("peak MiB", peak, at_most=2048, better="lower")
    assert json.loads(output)["metrics"]["accuracy"] == pytest.approx(np.mean(score.argmax(axis=1) == label))


def test_memory_of_4000_classes(contest, scratch):
    label, score = class_scores(sized(10_000, 500), classes := sized(4000, 50))
    path = scratch / "dump.parquet"
    pq.write_table(pa.table({"label": label, "score": pa.FixedSizeListArray.from_arrays(score.ravel(), classes)}), path)
    peak, output = contest.ours(
        lambda: peak_memory([*FASTCM, "eval", path, "--json"]), len(label), rounds=1, warm=False
    )
    contest.record("peak MiB", peak, at_most=1.2 * 1024, better="lower")
    assert len(json.loads(output)["classes"]) == classes
