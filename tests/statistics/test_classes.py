import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

import fastcm
import oracles
from support import assert_metrics, assert_same, multiclass, of_a_class, seeds

pytestmark = pytest.mark.kernels


def of_predictions(y, pred, w):
    with warnings.catch_warnings(action="ignore"):
        return oracles.averages(y, pred, w) | {
            "accuracy": sk.accuracy_score(y, pred, sample_weight=w),
            "balanced_accuracy": sk.balanced_accuracy_score(y, pred, sample_weight=w),
            "mcc": sk.matthews_corrcoef(y, pred, sample_weight=w),
            "kappa": sk.cohen_kappa_score(y, pred, sample_weight=w),
        }


def ranking_averages(truth, p, w):
    return {
        f"{name}_{average}": function(truth, p, average=average, sample_weight=w)
        for name, function in (("roc_auc", sk.roc_auc_score), ("average_precision", sk.average_precision_score))
        for average in ("macro", "weighted")
    }


def weights(seed, rows, weighted):
    return np.random.default_rng(seed).exponential(size=rows) if weighted else None


@settings(max_examples=15)
@given(seeds, st.integers(2, 7), st.booleans(), st.booleans())
def test_scores_match_scikit_learn(seed, classes, weighted, logits):
    (y, p), w = multiclass(200, classes, seed), weights(seed, 200, weighted)
    given_scores = np.log(p) + np.arange(200)[:, None] if logits else p
    r = fastcm.evaluate(label=y, score=given_scores, weight=w, beta=2, top_k=[1, 2], logits=logits, task="multiclass")
    pred = p.argmax(axis=1)
    expected = of_predictions(y, pred, w) | ranking_averages(np.eye(classes)[y], p, w)
    expected |= {
        "log_loss": sk.log_loss(y, p, sample_weight=w),
        "brier": sk.brier_score_loss(y, p, sample_weight=w),
        "ece": oracles.calibration_error(pred == y, p.max(axis=1), w),
        "kappa_quadratic": sk.cohen_kappa_score(y, pred, weights="quadratic", sample_weight=w),
        "top_1_accuracy": expected["accuracy"],
        "top_2_accuracy": sk.top_k_accuracy_score(y, p, k=2, sample_weight=w) if classes > 2 else 1,
    }
    assert set(r.metrics) == set(expected)
    assert_metrics(r, expected)
    assert np.allclose(r.confusion_matrix["counts"], sk.confusion_matrix(y, pred, sample_weight=w))
    for k, own in enumerate(r.classes):
        assert own.class_ == getattr(own, "class") == k
        assert_metrics(own, oracles.count_metrics(y == k, pred == k, w) | oracles.ranking_metrics(y == k, p[:, k], w))
        assert_metrics(own, oracles.probability_metrics(y == k, p[:, k], w))


@settings(max_examples=20)
@given(seeds, st.booleans(), st.booleans())
def test_predictions_match_scikit_learn_with_classes_on_one_side_only(seed, weighted, text):
    rng, w = np.random.default_rng(seed), weights(seed, 60, weighted)
    y, pred = rng.integers(0, 6, 60) * 10**12, rng.integers(1, 8, 60) * 10**12
    if text:
        y, pred = (np.char.add("c", values.astype(str)) for values in (y, pred))
    r = fastcm.evaluate(label=y, pred=pred, weight=w, beta=2)
    assert_metrics(r, of_predictions(y, pred, w))
    assert r.confusion_matrix["classes"] == sorted({*y.tolist(), *pred.tolist()})
    assert np.allclose(r.confusion_matrix["counts"], sk.confusion_matrix(y, pred, sample_weight=w))


@settings(max_examples=15)
@given(seeds, st.booleans())
def test_multilabel_matches_scikit_learn(seed, weighted):
    rng, w = np.random.default_rng(seed), weights(seed, 150, weighted)
    p = rng.random((150, 3))
    y, pred = (rng.random(p.shape) < p).astype(int), (p >= 0.5).astype(int)
    expected = oracles.averages(y, pred, w) | {
        "subset_accuracy": sk.accuracy_score(y, pred, sample_weight=w),
        "hamming_loss": sk.hamming_loss(y, pred, sample_weight=w),
        "f1_samples": sk.f1_score(y, pred, average="samples", sample_weight=w, zero_division=0),
    }
    assert_metrics(fastcm.evaluate(label=y, pred=pred, weight=w, beta=2), expected)
    r = fastcm.evaluate(label=y, score=p, weight=w, beta=2)
    assert r.task == "multilabel"
    assert r.metrics == pytest.approx(expected | ranking_averages(y, p, w), abs=1e-11)


def test_a_label_may_be_missing_on_its_own():
    columns = {
        "click": [1, 1, 0, 0, None],
        "buy": [1, 0, None, None, None],
        "p": [0.9, 0.6, 0.7, 0.1, 0.5],
        "q": [0.8, 0.3, 0.9, 0.9, 0.5],
    }
    r = fastcm.evaluate(columns, label=["click", "buy"], score=["p", "q"], drop_missing=True)
    click, buy = r.classes
    assert (r.rows["evaluated"], r.rows["dropped"]) == (4, 1)
    assert (buy.class_, buy.rows["evaluated"], buy["accuracy"], click["accuracy"]) == ("buy", 2, 1, 0.75)
    assert (r["hamming_loss"], r["subset_accuracy"]) == (1 / 6, 0.75)
    with pytest.raises(fastcm.InputError, match="drop_missing=True"):
        fastcm.evaluate(columns, label=["click", "buy"], score=["p", "q"])


def test_a_label_may_be_missing_for_long_stretches():
    rng = np.random.default_rng(0)
    p = np.sort(rng.random((400_000, 2)), axis=0)
    y = (rng.random(p.shape) < p) * 1.0
    y[100_000:300_000, 1] = np.nan
    chunks = [{"label": y[at : at + 50_000], "score": p[at : at + 50_000]} for at in range(0, len(y), 50_000)]
    known = ~np.isnan(y[:, 1])
    alone = fastcm.evaluate(label=y[known, 1], score=p[known, 1], bins=4096)
    assert_metrics(fastcm.evaluate(chunks, drop_missing=True, threads=1).classes[1], of_a_class(alone.metrics))


@given(seeds)
def test_relabelling_the_classes_changes_nothing_else(seed):
    y, p = multiclass(120, 5, seed)
    order = np.random.default_rng(seed).permutation(5)
    names = np.array(list("vwxyz"))
    plain, renamed = (
        fastcm.evaluate(label=y, score=p),
        fastcm.evaluate(label=names[y], score=p[:, order], classes=names[order]),
    )
    # The order of --classes is that of the grades.
    assert_metrics(renamed, {name: value for name, value in plain.metrics.items() if name != "kappa_quadratic"})
    assert [own.class_ for own in renamed.classes] == names[order].tolist()
    for own, k in zip(renamed.classes, order, strict=True):
        assert own.metrics == plain.classes[k].metrics


def test_tokens_with_padding():
    y, p = multiclass(60, 5)
    y[::4] = -100
    expected = fastcm.evaluate(label=y[y >= 0], score=p[y >= 0], weight=np.repeat(np.arange(1, 7), 10)[y >= 0])
    r = fastcm.evaluate(label=y.reshape(6, 10), score=p.reshape(6, 10, 5), weight=np.arange(1, 7), ignore_label=-100)
    assert (r.metrics, r.rows["filtered"]) == (expected.metrics, 15)
    hard = fastcm.evaluate(label=y.reshape(6, 10), pred=p.argmax(axis=1).reshape(6, 10), ignore_label=-100)
    assert_same(hard, fastcm.evaluate(label=y, pred=p.argmax(axis=1), ignore_label=-100))
    with pytest.raises(fastcm.InputError, match="classes go last"):
        fastcm.evaluate(label=y.reshape(6, 10), score=p.reshape(6, 5, 10))


def test_an_absent_class_is_left_out_of_ranking_averages_with_a_warning():
    y, p = multiclass(90, 3)
    r = fastcm.evaluate(label=y, score=np.hstack([p, np.zeros((90, 1))]))
    assert r["roc_auc_macro"] == fastcm.evaluate(label=y, score=p)["roc_auc_macro"]
    assert r["f1_macro"] == fastcm.evaluate(label=y, score=p)["f1_macro"]
    assert [warning["code"] for warning in r.warnings] == ["classes_left_out"]


def test_averaged_bounds_hold():
    y, p = multiclass(600)
    r = fastcm.evaluate(label=y, score=p, bins=8)
    for name, exact in ranking_averages(np.eye(4)[y], p, None).items():
        assert r.bounds[name][0] < exact < r.bounds[name][1]


def test_masked_logits():
    r = fastcm.evaluate(label=[0, 1, 2], score=[[0, -np.inf, 0], [-np.inf, np.inf, 3], [0, 0, 0]], logits=True)
    assert r["log_loss"] == pytest.approx(np.log(6) / 3)


def test_ten_thousand_classes_leave_the_matrix_out():
    y = np.arange(30_000) % 10_000
    r = fastcm.evaluate(label=y, pred=np.where(np.arange(30_000) < 20_000, y, (y + 1) % 10_000))
    assert r["f1_macro"] == pytest.approx(2 / 3)
    assert list(r.confusion_matrix) == ["classes"]
