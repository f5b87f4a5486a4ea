"""fastcm.metrics against scikit-learn and rapidstats."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from rapidstats.metrics import roc_auc
from sklearn import metrics as theirs

from fastcm import metrics
from harness import MILLION, predictions, sized

FUNCTIONS = [name for name in metrics.__all__ if name.islower()]
CURVES = ["roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds"]
ROW_RANKS = ["coverage_error", "label_ranking_loss", "label_ranking_average_precision_score", "dcg_score", "ndcg_score"]
PROBABILITIES = ["log_loss", "brier_score_loss", "top_k_accuracy_score", "roc_auc_score", "average_precision_score"]
PROBABILITIES += ["d2_log_loss_score", "d2_brier_score", "hinge_loss"]
PER_CLASS = ["precision_score", "recall_score", "f1_score", "fbeta_score", "jaccard_score"]
SINGLE_LABEL = [
    "confusion_matrix",
    "balanced_accuracy_score",
    "matthews_corrcoef",
    "cohen_kappa_score",
    "top_k_accuracy_score",
    "hinge_loss",
]
BINARY = [*CURVES, "class_likelihood_ratios"]
INPUTS = ["binary", "weighted", "text", "text Series", "lists", "multiclass", "multilabel"]


def assert_same(ours, peer):
    if isinstance(peer, tuple):
        for part, peer_part in zip(ours, peer, strict=True):
            assert_same(part, peer_part)
    elif isinstance(peer, str):
        assert ours == peer
    else:
        np.testing.assert_allclose(ours, peer, 1e-12, 1e-12)


@pytest.fixture(scope="module", params=["int8 and float32, 10% positive", "int64 and float64, balanced"])
def ten_million(request):
    """Labels, scores and hard predictions."""
    rows = sized(10 * MILLION)
    if request.param.startswith("int8"):
        labels, scores = predictions(rows)
        return labels, scores, (scores >= 0.2).astype(np.int8)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, rows)
    scores = 1 / (1 + np.exp(0.5 - labels - rng.standard_normal(rows)))
    return labels, scores, (scores >= 0.5).astype(np.int64)


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "f1_score", "matthews_corrcoef"])
def test_ten_million_rows(contest, ten_million, name):
    labels, scores, predicted = ten_million
    args = labels, scores if name in PROBABILITIES else predicted
    value = contest.ours(lambda: getattr(metrics, name)(*args), rows=len(labels))
    assert_same(value, contest.faster_than("scikit-learn", lambda: getattr(theirs, name)(*args), 30, rounds=1))
    if name == "roc_auc_score":
        assert value == pytest.approx(contest.faster_than("rapidstats", lambda: roc_auc(*args), 7, rounds=2), abs=1e-9)


def test_roc_auc_of_a_thousand_rows(contest):
    args = predictions(1_000)
    value = contest.ours(lambda: metrics.roc_auc_score(*args), rounds=300)
    assert_same(value, contest.faster_than("scikit-learn", lambda: theirs.roc_auc_score(*args), 15, rounds=300))


@cache
def columns(kind, rows):
    """Labels, probabilities, hard predictions and weights."""
    rng = np.random.default_rng(0)
    if kind in ("multiclass", "multilabel"):
        scores = rng.dirichlet(np.ones(5), rows)
        if kind == "multilabel":
            return (rng.random(scores.shape) < scores).astype(int), scores, (scores > 0.2).astype(int), None
        return (scores * rng.random(scores.shape)).argmax(axis=1), scores, scores.argmax(axis=1), None
    scores = rng.random(rows)
    labels, predicted = (rng.random(rows) < scores).astype(int), (scores >= 0.5).astype(int)
    if kind.startswith("text"):
        labels, predicted = (np.array(["ham", "spam"])[column] for column in (labels, predicted))
    convert = {"text Series": pd.Series, "lists": np.ndarray.tolist}.get(kind, np.asarray)
    return convert(labels), convert(scores), convert(predicted), rng.random(rows) if kind == "weighted" else None


def applies(name, kind):
    if name in [*ROW_RANKS, "metric_at_thresholds"]:
        return False
    if name == "auc":
        return kind in ("binary", "lists")
    return not (kind.startswith("multi") and name in BINARY) and not (kind == "multilabel" and name in SINGLE_LABEL)


def call_of(name, kind, rows):
    labels, scores, predicted, weights = columns(kind, rows)
    if name == "auc":
        return (sorted(scores) if kind == "lists" else np.sort(scores), scores), {}
    options = {"sample_weight": weights}
    options |= {"fbeta_score": {"beta": 2}, "top_k_accuracy_score": {"k": 1}}.get(name, {})
    if kind.startswith("text") and name in [
        *PER_CLASS,
        *CURVES,
        "average_precision_score",
        "brier_score_loss",
        "d2_brier_score",
    ]:
        options["pos_label"] = "spam"
    if kind.startswith("multi") and name in PER_CLASS:
        options["average"] = "macro"
    if name == "precision_recall_fscore_support":
        options["average"] = None
    if kind == "multiclass" and name == "roc_auc_score":
        options["multi_class"] = "ovr"
    return (labels, scores if name in CURVES + PROBABILITIES else predicted), options


def sizes(kind):
    # scikit-learn takes a second for every 100,000 rows of text objects.
    return [100, {"binary": MILLION, "weighted": MILLION, "text Series": 30_000}.get(kind, 100_000)]


@pytest.mark.filterwarnings("ignore:The y_prob values")
@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [(name, kind, rows) for kind in INPUTS for rows in sizes(kind) for name in FUNCTIONS if applies(name, kind)],
)
def test_never_slower(contest, name, kind, rows):
    args, options = call_of(name, kind, sized(rows, tiny=2_000))
    rounds = 10 if rows == 100 or name == "auc" else 2
    value = contest.ours(lambda: getattr(metrics, name)(*args, **options), rounds=rounds)
    peer = contest.faster_than("scikit-learn", lambda: getattr(theirs, name)(*args, **options), 1, rounds=rounds)
    assert_same(value, peer)


@pytest.mark.parametrize("digits", [1, 15], ids=["tied", "distinct"])
@pytest.mark.parametrize("rows, labels", [(20, 5), (10_000, 10), (20, 50_000)])
@pytest.mark.parametrize(
    "name, options", [*((name, {}) for name in ROW_RANKS), *((name, {"ignore_ties": True}) for name in ROW_RANKS[-2:])]
)
def test_ranks_within_rows_are_never_slower(contest, name, options, rows, labels, digits):
    rng = np.random.default_rng(0)
    scores = rng.random((min(rows, sized(rows, tiny=50)), min(labels, sized(labels, tiny=50))))
    args = (rng.random(scores.shape) < scores / 2).astype(int), scores.round(digits)
    value = contest.ours(lambda: getattr(metrics, name)(*args, **options), rounds=5)
    peer = contest.faster_than("scikit-learn", lambda: getattr(theirs, name)(*args, **options), 1, rounds=2)
    assert_same(value, peer)


def test_a_metric_at_each_threshold_is_never_slower(contest):
    labels, scores, _, _ = columns("binary", sized(100_000, tiny=2_000))
    args = labels, scores.round(2)
    value = contest.ours(lambda: metrics.metric_at_thresholds(*args, metrics.f1_score), rounds=2)
    peer = contest.faster_than("scikit-learn", lambda: theirs.metric_at_thresholds(*args, theirs.f1_score), 1, rounds=1)
    assert_same(value, peer)
