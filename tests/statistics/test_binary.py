import json
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcm
import oracles
from support import assert_metrics, assert_same, binary, seeds, sigmoid

pytestmark = pytest.mark.kernels


def codes(result):
    return [warning["code"] for warning in result.warnings]


@given(seeds, st.integers(1, 1500), st.booleans(), st.sampled_from([None, 1, 2]), st.integers(1, 30))
def test_every_metric_matches_its_oracle(seed, rows, weighted, digits, bins):
    y, p = binary(rows, seed, digits)
    w = np.random.default_rng(seed).exponential(size=rows) if weighted else None
    r = fastcm.evaluate(label=y, score=p, weight=w, beta=2, max_fpr=0.3, threshold=0.4, calibration_bins=bins)
    expected = oracles.count_metrics(y, p >= 0.4, w, beta=2)
    expected |= oracles.ranking_metrics(y, p, w, 0.3) | oracles.probability_metrics(y, p, w, bins)
    assert set(r.metrics) == {*expected, "jaccard_macro"}
    assert_metrics(r, expected, 1e-10)
    assert set(r.undefined) == {name for name, value in expected.items() if math.isnan(value)}
    assert all(bounds == [r[name]] * 2 for name, bounds in r.bounds.items())


@pytest.mark.parametrize("weighted", [False, True])
def test_logits_rank_raw_and_their_loss_is_not_clipped(weighted):
    y, p = binary(2000)
    z = np.append(np.log(p / (1 - p))[:-3], [900, -800, 40])
    y[-3:] = 0, 1, 0
    w = p + 0.1 if weighted else None
    r = fastcm.evaluate(label=y, score=z, weight=w, logits=True)
    expected = oracles.count_metrics(y, z >= 0, w) | oracles.ranking_metrics(y, z, w)
    expected["log_loss"] = np.average(np.logaddexp(0, np.where(y, -z, z)), weights=w)
    expected["brier"] = np.average((sigmoid(np.clip(z, -700, 700)) - y) ** 2, weights=w)
    assert_metrics(r, expected)


def test_an_infinite_loss_is_text_in_strict_json():
    r = fastcm.evaluate(label=[0, 1], score=[np.inf, 1.0], logits=True)
    assert r["log_loss"] == math.inf
    assert json.loads(json.dumps(r.to_dict(), allow_nan=False))["metrics"]["log_loss"] == "inf"


def test_a_vector_of_two_gives_the_positive_element_or_the_difference_of_logits():
    y, p = binary()
    both = np.stack([1 - p, p], axis=1)
    assert_same(fastcm.evaluate(label=y, score=both), fastcm.evaluate(label=y, score=p))
    assert fastcm.evaluate(label=y, score=both, positive=0).metrics == fastcm.evaluate(label=1 - y, score=1 - p).metrics
    assert_same(
        fastcm.evaluate(label=y, score=2 * both, logits=True),
        fastcm.evaluate(label=y, score=2 * p - 2 * (1 - p), logits=True),
    )


LABELS = {
    **{kind: lambda y, kind=kind: y.astype(kind) for kind in ("bool", "u1", "i2", "u8", "i8", "f2", "f4", "f8", "U1")},
    "minus one": lambda y: 2 * y - 1,
    "words": lambda y: np.array([["FALSE", "false"], ["True", "tRUE"]])[y, np.arange(len(y)) % 2],
    "decimal text": lambda y: np.array(["0.0", "1"])[y],
    "dictionary": lambda y: pa.DictionaryArray.from_arrays(pa.array(2 * y), pa.array(["0", "unused", "1"])),
    "list": lambda y: y.tolist(),
    "column vector": lambda y: y[:, None],
}


@pytest.mark.parametrize("spelt", LABELS)
def test_the_usual_labels_need_no_positive_in_any_type(spelt):
    y, p = binary()
    assert fastcm.evaluate(label=LABELS[spelt](y), score=p).metrics == fastcm.evaluate(label=y, score=p).metrics


@pytest.mark.parametrize("kind", ["bool", "i1", "u2", "i4", "i8", "u8", "f2", "f4"])
def test_scores_of_any_type_are_read_as_their_float64_values(kind):
    y, p = binary()
    score = (p > 0.4 if kind == "bool" else 100 * p).astype(kind)
    expected = oracles.ranking_metrics(y, score) | oracles.count_metrics(y, score >= 1)
    assert_metrics(fastcm.evaluate(label=y, score=score, threshold=1), expected)


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
def test_the_threshold_is_rounded_to_the_stored_type(kind):
    r = fastcm.evaluate(label=[1, 0], score=np.array([0.7, 0.1], kind), threshold=0.7, at="threshold=0.7")
    assert r["tp"] == r.operating_points[0]["tp"] == 1


def test_predictions_decide_the_counts_and_scores_the_rest():
    y, p = binary()
    pred = binary(seed=1)[0]
    assert_metrics(
        fastcm.evaluate(label=y, score=p, pred=pred), oracles.count_metrics(y, pred) | oracles.ranking_metrics(y, p)
    )
    alone = fastcm.evaluate(label=y, pred=pred, weight=p)
    assert alone.task == "binary"
    assert set(alone.metrics) == {*oracles.count_metrics(y, pred), "jaccard_macro"}
    assert_metrics(alone, oracles.count_metrics(y, pred, p))


def test_one_label_against_the_rest():
    y, p = binary()
    names = np.where(y, "cat", np.where(p > 0.3, "dog", "eel"))
    r = fastcm.evaluate(label=names, score=p, task="binary", positive="cat")
    assert r.metrics == fastcm.evaluate(label=y, score=p).metrics
    assert r.confusion_matrix == {"classes": ["cat", "not cat"], "counts": [[r["tp"], r["fn"]], [r["fp"], r["tn"]]]}


@given(seeds)
def test_weights_behave_as_repeated_rows_and_zero_adds_no_threshold(seed):
    y, p = binary(200, seed)
    w = np.random.default_rng(seed).integers(0, 4, 200)
    weighted = fastcm.evaluate(label=y, score=p, weight=w, bins=16)
    repeated = fastcm.evaluate(label=y.repeat(w), score=p.repeat(w), bins=16)
    assert_metrics(weighted, repeated.metrics)
    assert weighted.curve()["threshold"] == repeated.curve()["threshold"]
    assert weighted.rows["evaluated"] == 200


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e99])
def test_the_scale_of_the_weights_does_not_matter(scale):
    y, p = binary()
    ratios = {
        name: value
        for name, value in fastcm.evaluate(label=y, score=p, weight=p, bins=32).metrics.items()
        if len(name) > 2 or name in ("f1", "ks")
    }
    assert_metrics(fastcm.evaluate(label=y, score=p, weight=p * scale, bins=32), ratios)


def test_every_row_is_evaluated_dropped_or_filtered():
    columns = {
        "label": [1, 0, None, 1, -100, 0, 1],
        "score": [0.9, 0.2, 0.5, math.nan, None, 0.6, 0.1],
        "k": [1] * 6 + [2],
    }
    r = fastcm.evaluate(columns, drop_missing=True, ignore_label=-100, where="k=1")
    assert r.rows == {"read": 7, "evaluated": 3, "dropped": 2, "filtered": 2}
    assert r.confusion_matrix["counts"] == [[1, 0], [1, 1]]


def test_warnings():
    y, p = binary()
    assert codes(fastcm.evaluate(label=y, score=p)) == []
    assert codes(fastcm.evaluate(label=y, score=p, threshold=2)) == []
    assert codes(fastcm.evaluate(label=y, score=1 - p, threshold=2)) == ["no_better_than_majority"]
    outside = fastcm.evaluate(label=y, score=p + 0.5, threshold=1)
    assert codes(outside) == ["scores_out_of_range"]
    assert "--logits" in outside.undefined["brier"]
    absent = fastcm.evaluate(label=np.where(y, "Fraud", "ok"), score=p, positive="fraud", accept="absent_positive")
    assert "'Fraud', 'ok'" in absent.warnings[0]["message"]


def test_other_names_and_unknown_names():
    r = fastcm.evaluate(label=[0, 1, 1], score=[0.1, 0.9, 0.2])
    assert r["sensitivity"] == r["TPR"] == r["recall"] == 0.5
    assert "phi" in r
    assert "fbeta" not in r
    with pytest.raises(KeyError, match="Did you mean 'roc_auc'"):
        r["roc_ac"]
    with pytest.raises(KeyError, match="beta"):
        r["fbeta"]


def test_the_keys_of_the_json_are_attributes():
    y, p = binary()
    r = fastcm.evaluate(label=y, score=p, at="max-f1", by={"k": y}, ci=True, require="f1>0")
    for part in (r, r.slices[0], r.operating_points[0]):
        assert all(hasattr(part, key) for key in part.to_dict())
    assert r.to_dict()["metrics"] == r.metrics
    assert type(r["tp"]) is int


def test_masks_of_two_classes_have_a_mean_iou():
    from sklearn.metrics import jaccard_score

    y, p = binary()
    r = fastcm.evaluate(label=y, pred=p > 0.5, require="miou>0.1", metrics="miou", ci=True)
    assert r["miou"] == pytest.approx(jaccard_score(y, p > 0.5, average="macro"))
    assert r.checks[0]["verdict"] == "pass" and "jaccard_macro" in r.ci
