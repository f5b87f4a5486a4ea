"""What scikit-learn refuses is refused with the same type of error."""

import inspect
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastcm import metrics
from metrics.cases import ROW_RANKS, flagged_rows
from metrics.reference import FUNCTIONS, assert_agree

LABELS, SCORES = [0, 1, 1, 0], [0.1, 0.8, 0.4, 0.5]
COLUMNS = {
    "empty": [],
    "short": [0, 1, 1],
    "NaN": [0, 1, nan, 0],
    "infinite": [0, 1, inf, 0],
    "None": [0, 1, None, 0],
    "missing in pandas": pd.Series([0, 1, None, 0], dtype="Int64"),
    "missing text": np.array(["a", "b", None, "a"], object),
    "fractions": [0.5, 1, 1, 0.5],
    "out of range": [0, 1, 2, -1],
    "int then float": [0, 1.0, True, 0],
    "float then text": [0.0, "1", 1.0, 0.0],
    "text": ["a", "b", "b", "a"],
    "bytes": [b"a", b"b", b"b", b"a"],
    "objects": np.array(LABELS, object),
    "complex": np.array(LABELS, complex),
    "ragged": [[0], [0, 1], [1], []],
    "three dimensions": np.arange(16).reshape(4, 2, 2) % 2,
    "multioutput": [[0, 2], [1, 1], [2, 0], [0, 0]],
    "sparse column": sparse.csr_array(np.array([LABELS]).T),
    "scalar": 1,
    "string": "0110",
    "nothing": None,
    "big-endian": np.array(LABELS, ">i4"),
}
WEIGHTS = {
    "short": [1, 2, 3],
    "NaN": [1, nan, 1, 1],
    "infinite": [1, inf, 1, 1],
    "zero": [0, 0, 0, 0],
    "negative": [-1, 2, 3, 4],
    "matrix": np.ones((4, 2)),
    "scalar": 2.0,
}
# The differences that the docs list: here scikit-learn returns a number, or a TypeError escapes from NumPy.
REFUSED_AS_VALUES = {
    ("average_precision_score", 0, "None"),
    ("roc_auc_score", 1, "None"),
    ("top_k_accuracy_score", 1, "None"),
    ("hinge_loss", 0, "None"),
    ("hinge_loss", 1, "None"),
    ("ndcg_score", 0, "None"),
    *(("average_precision_score", 1, kind) for kind in ("None", "missing text", "float then text", "text", "bytes")),
    *(
        (name, "sample_weight", weights)
        for name in FUNCTIONS
        for weights in ("NaN", "infinite", "matrix")
        if name.startswith(("top_k", "hinge", *ROW_RANKS))
    ),
}


def good_call(name):
    if name.startswith(ROW_RANKS):
        return [np.c_[LABELS, LABELS[::-1], [1, 0, 0, 0]], np.c_[SCORES, SCORES[::-1], SCORES]], {}
    if name == "metric_at_thresholds":
        return [LABELS, SCORES], {"metric_func": flagged_rows}
    scored = list(inspect.signature(getattr(metrics, name)).parameters)[1] not in ("y_pred", "y2")
    first = [0, 0, 1, 1] if name == "auc" else LABELS
    return [first, SCORES if scored else [0, 1, 0, 0]], {"beta": 2} if name == "fbeta_score" else {}


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("column", COLUMNS)
def test_odd_columns(column, position):
    for name in FUNCTIONS:
        args, options = good_call(name)
        args[position] = COLUMNS[column]
        if (name, position, column) in REFUSED_AS_VALUES:
            with pytest.raises(ValueError):
                getattr(metrics, name)(*args, **options)
        elif name.endswith(("recall_curve", "thresholds")) and position == 1 and column in ("objects", "big-endian"):
            assert sorted(getattr(metrics, name)(*args, **options)[-1]) == [0, 1]
        else:
            assert_agree(name, *args, **options)


@pytest.mark.parametrize("unordered", [{0, 1, 2, 3}, dict(enumerate(LABELS))])
@pytest.mark.parametrize("position", [0, 1])
def test_sets_and_dicts_are_not_columns(unordered, position):
    for name in FUNCTIONS:
        args, options = good_call(name)
        args[position] = unordered
        with pytest.raises(ValueError, match="Expected array-like"):
            getattr(metrics, name)(*args, **options)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_odd_weights(weights):
    for name in set(FUNCTIONS) - {"auc"}:
        args, options = good_call(name)
        options["sample_weight"] = WEIGHTS[weights]
        if (name, "sample_weight", weights) in REFUSED_AS_VALUES:
            with pytest.raises(ValueError):
                getattr(metrics, name)(*args, **options)
        elif (name, weights) == ("label_ranking_average_precision_score", "zero"):
            with pytest.raises(ZeroDivisionError):
                getattr(metrics, name)(*args, **options)
        else:
            assert_agree(name, *args, **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_odd_options(name):
    args, options = good_call(name)
    for option in set(list(inspect.signature(getattr(metrics, name)).parameters)[2:]) - {"y_pred"}:
        for value in "wrong", -1, 1.5, None, object():
            assert_agree(name, *args, **options | {option: value})


def test_negative_weights_take_scores_out_of_range_except_the_correlation():
    call, weights = (LABELS, [0, 1, 0, 0]), [3, 2, -1, 4]
    for name in "recall_score", "balanced_accuracy_score", "class_likelihood_ratios":
        assert_agree(name, *call, sample_weight=weights)
    assert metrics.matthews_corrcoef(*call, sample_weight=weights) == 1


@pytest.mark.parametrize("weights", [[-1, 1, 3, 1], [3, 1, -1, 1]])
def test_a_falling_false_positive_rate_has_no_area(weights):
    error = assert_agree("roc_auc_score", [0, 1, 0, 1], [0.9, 0.8, 0.3, 0.1], sample_weight=weights)
    assert isinstance(error, ValueError)


def test_the_deprecated_name_of_the_probabilities():
    assert_agree("log_loss", LABELS, y_pred=SCORES)
    assert isinstance(assert_agree("log_loss", LABELS, SCORES, y_pred=SCORES), ValueError)
    assert_agree("d2_log_loss_score", LABELS, y_pred=SCORES)


def test_keywords_that_were_once_positional():
    assert isinstance(assert_agree("confusion_matrix_at_thresholds", LABELS, SCORES, 0, [1, 2, 3, 4]), tuple)
