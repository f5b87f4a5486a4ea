import json
import pickle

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


@pytest.fixture
def shops(scratch):
    """A file of two models' scores in 100,000 slices, its rows, and its slices."""
    rows, slices, rng = sized(10 * MILLION), sized(100_000, 1100), np.random.default_rng(1)

    def columns(label, score):
        other = score ** rng.uniform(0.8, 1.2, len(label)).astype(np.float32)
        return {"label": label, "score": score, "other": other, "shop": rng.integers(slices, size=len(label))}

    return write_dump(scratch / "dump.parquet", rows, columns), rows, slices


def test_100000_slices(contest, shops):
    path, rows, slices = shops
    command = [*FASTCM, "eval", path, "--by", "shop", "--ci", "--at", "max-f1", "--json"]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=2, warm=False)
    contest.record("peak MiB", peak, at_most=1024, better="lower")
    # Release 0.1 took about three times as long as Python takes to parse its output.
    parsed = contest.relative_to("parsing its JSON", lambda: json.loads(output), at_most=1, rounds=1)
    assert len(parsed["slices"]) == slices


def test_comparison_of_100000_slices(contest, shops):
    path, rows, slices = shops
    command = [*FASTCM, "compare", path, "--baseline", "score", "--candidate", "other", "--by", "shop", "--json"]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=1.5 * 1024, better="lower")
    assert output.count('"only_right"') == 1 + slices


@pytest.mark.parametrize(("rows", "classes", "most_gib"), [(200_000, 1000, 1), (10_000, 4000, 1.2)])
def test_memory_of_many_classes(contest, scratch, rows, classes, most_gib):
    label, score = class_scores(sized(rows, 2000), classes := sized(classes, 50))
    path = scratch / "dump.parquet"
    pq.write_table(pa.table({"label": label, "score": pa.FixedSizeListArray.from_arrays(score.ravel(), classes)}), path)
    peak, output = contest.ours(
        lambda: peak_memory([*FASTCM, "eval", path, "--json", "--threads", 32]), len(label), rounds=1, warm=False
    )
    contest.record("peak MiB", peak, at_most=most_gib * 1024, better="lower")
    assert json.loads(output)["metrics"]["accuracy"] == pytest.approx(np.mean(score.argmax(axis=1) == label))


def test_accuracy_among_many_classes(contest):
    label, score = class_scores(sized(20_000, 2000), sized(1000, 101))

    def pickled(**options):
        evaluator = fastcm.Evaluator(top_k=5, **options)
        evaluator.update(label=label, score=score)
        return pickle.dumps(evaluator)

    lean = contest.ours(lambda: pickled(metrics="accuracy,top_5_accuracy"), len(label))
    contest.record("pickle in MB", len(lean) / 1e6, at_most=2, better="lower")
    contest.record("with every metric", len(contest.faster_than("every metric", pickled, rounds=1)) / 1e6)
    assert pickle.loads(lean).result()["accuracy"] == pytest.approx(np.mean(score.argmax(axis=1) == label))
