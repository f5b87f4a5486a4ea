"""Inputs large enough, or odd enough, to take another path."""

import numpy as np
import pytest

from fastcm import metrics
from fastcm.metrics import _ranks
from metrics.reference import assert_agree

pytestmark = pytest.mark.kernels

ROWS = 12_000
SHAPES = {
    "probabilities": lambda noise: 1 / (1 + np.exp(-noise)),
    "float32": lambda noise: noise.astype(np.float32),
    "few values": np.round,
    "small ties": lambda noise: noise.round(3),
    "constant": np.zeros_like,
    "both zeros": lambda noise: np.where(np.abs(noise) < 0.004, np.copysign(0, noise), noise),
    "heavy tie": lambda noise: np.maximum(noise, 0.3),
    "last bits": lambda noise: 1 + (noise * 900).round() * 2.0**-52,
    "cluster": lambda noise: np.where(np.abs(noise) < 1, 0.5 + noise * 1e-13, noise),
    "every magnitude": lambda noise: np.sign(noise) * 10.0 ** (np.abs(noise) * 400 % 600 - 300),
    "subnormal": lambda noise: noise * 1e-320,
    "nearly infinite": lambda noise: np.tanh(noise * 300) * 1.7e308,
    "ascending": np.sort,
    "integers past floats": lambda noise: 2**60 + (noise * 500).astype(np.int64),
    "long floats": lambda noise: 1 + noise.astype(np.longdouble) * 1e-17,
}


def problem(shape, rows=ROWS, share=0.3):
    rng = np.random.default_rng(0)
    labels = rng.random(rows) < share
    return labels, SHAPES[shape](rng.normal(size=rows) + labels)


@pytest.fixture
def small_ranges(monkeypatch):
    monkeypatch.setattr(_ranks, "_THREAD_ROWS", 3_000)
    monkeypatch.setattr(_ranks, "_RANGE_ROWS", 700)
    monkeypatch.setattr(_ranks, "_MOST_COUNTED", 2_000)


@pytest.mark.parametrize("share", [0.002, 0.5, 0.998])
@pytest.mark.parametrize("shape", SHAPES)
def test_areas_by_ranges(shape, share, small_ranges):
    for name in "roc_auc_score", "average_precision_score":
        assert_agree(name, *problem(shape, share=share))


def test_ranges_with_one_class(small_ranges):
    labels, scores = problem("probabilities")
    assert_agree("average_precision_score", labels & False, scores)
    assert_agree("average_precision_score", labels | True, scores)


def test_threads_do_not_change_a_bit(small_ranges, monkeypatch):
    labels, scores = problem("small ties")
    found = set()
    for threads in 1, 2, 7:
        monkeypatch.setattr(_ranks, "_threads", lambda rows, threads=threads: threads)
        found.add((metrics.roc_auc_score(labels, scores), metrics.average_precision_score(labels, scores)))
    assert len(found) == 1


def test_areas_at_full_range_size():
    labels, scores = problem("float32", 650_000)
    before = scores.copy()
    for name in "roc_auc_score", "average_precision_score":
        assert_agree(name, labels, scores)
    assert (scores == before).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_curves(shape):
    labels, scores = problem(shape)
    weights = np.random.default_rng(1).integers(0, 4, ROWS) / 10
    for sample_weight in None, weights:
        assert_agree("roc_curve", labels, scores, sample_weight=sample_weight)
        assert_agree("precision_recall_curve", labels, scores, sample_weight=sample_weight)
        assert_agree("roc_auc_score", labels, scores, sample_weight=sample_weight, max_fpr=0.3)


@pytest.mark.parametrize(
    "classes", [np.arange(65), np.arange(300) * 7 - 900, np.arange(300.0) * 1e9, np.arange(90).astype(str)]
)
@pytest.mark.parametrize("rows", [700, ROWS])
def test_many_classes(classes, rows):
    rng = np.random.default_rng(0)
    truth = rng.choice(classes, rows)
    prediction = np.where(rng.random(rows) < 0.5, truth, rng.choice(classes[:40], rows))
    for weights in None, rng.random(rows):
        for name in "confusion_matrix", "precision_recall_fscore_support", "matthews_corrcoef", "cohen_kappa_score":
            assert_agree(name, truth, prediction, sample_weight=weights)


def test_integer_weights_past_floats_are_counted_exactly():
    matrix = metrics.confusion_matrix([0, 0, 1, 2], [0, 0, 1, 0], labels=[0, 1], sample_weight=[2**60, 1, 3, 5])
    assert matrix.tolist() == [[2**60 + 1, 0], [0, 3]]


@pytest.mark.parametrize(
    "classes", [np.array([2**60 + 1, 2**63 + 5, 2**63 + 6], np.uint64), np.array(["a", "a\0", "b"], object)]
)
def test_labels_that_a_common_type_would_change_stay_apart(classes):
    truth, prediction = np.array([0, 1, 2, 0, 1, 2]), np.array([1, 2, 0, 0, 2, 1])
    assert metrics.accuracy_score(classes[truth], classes[prediction]) == 1 / 6
    assert metrics.f1_score(classes[truth], classes[prediction], average=None).tolist() == [0.5, 0, 0]
    assert metrics.confusion_matrix(classes[truth], classes[prediction]).tolist() == [[1, 1, 0], [0, 0, 2], [1, 1, 0]]


def test_hashes_in_a_list_name_their_classes():
    hashes = [2**60 + 1, 2**63 + 5, 2**63 + 6]
    truth = np.array(hashes, np.uint64)
    assert metrics.recall_score(truth, truth[[0, 1, 1]], labels=hashes, average=None).tolist() == [1, 1, 0]
    assert metrics.top_k_accuracy_score(truth, np.eye(3), k=1, labels=hashes) == 1


def test_large_whole_labels_beside_float_predictions():
    assert metrics.confusion_matrix([3, 2**60 + 1], [3.0, 4.0]).tolist() == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]


def test_auc_of_descending_unsigned_integers():
    assert metrics.auc(np.array([4, 2, 0], np.uint8), np.array([200, 200, 200], np.uint8)) == 800
