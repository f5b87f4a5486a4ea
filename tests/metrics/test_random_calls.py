"""Every function, with every argument, against scikit-learn."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as theirs

from fastcm import metrics
from metrics.cases import ROW_RANKS, random_call
from metrics.reference import FUNCTIONS, IS_OLDER, assert_agree

CALLS = 120
FINITE = st.floats(allow_nan=False, allow_infinity=False, min_value=-1e300, max_value=1e300)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_random_calls_agree(name):
    answered, options_seen = 0, set()
    for seed in range(CALLS):
        args, options = random_call(name, seed)
        if not isinstance(assert_agree(name, *args, **options), Exception):
            answered += 1
            options_seen |= set(options)
    # The calls must reach every option, and not only the errors.
    assert answered > CALLS / 4
    assert set(list(inspect.signature(getattr(theirs, name)).parameters)[2:]) - {"y_pred"} <= options_seen


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures_match(name):
    def shape(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.kind, repr(parameter.default)) for parameter in parameters]

    expected = shape(theirs)
    if IS_OLDER and name == "precision_recall_fscore_support":
        expected = [(option, kind, "'warn'" if option == "average" else default) for option, kind, default in expected]
    assert shape(metrics) == expected


@settings(max_examples=60)
@given(st.lists(st.tuples(st.booleans(), FINITE, st.floats(1e-6, 1e6)), min_size=1, max_size=30), st.booleans())
def test_any_floats_rank_alike(rows, weighted):
    labels, scores, weights = map(np.array, zip(*rows, strict=True))
    for name in "roc_auc_score", "average_precision_score", "roc_curve", "precision_recall_curve", "det_curve":
        assert_agree(name, labels, scores, sample_weight=weights if weighted else None)


@settings(max_examples=60)
@given(
    st.data(), st.sampled_from([st.integers(-(2**63), 2**63 - 1), st.integers(-70, 70), st.text("aß語 ", max_size=3)])
)
def test_any_labels_count_alike(data, label):
    classes = st.sampled_from(data.draw(st.lists(label, min_size=1, max_size=6)))
    truth, prediction = zip(*data.draw(st.lists(st.tuples(classes, classes), min_size=1, max_size=30)), strict=True)
    for name in "confusion_matrix", "classification_report", "matthews_corrcoef":
        assert_agree(name, truth, prediction)


@pytest.mark.parametrize("shape", [(700, 100), (2, 70_000)])
def test_rows_rank_alike_across_blocks(shape):
    rng = np.random.default_rng(0)
    marks, scores = rng.random(shape) < 0.1, rng.random(shape).round(2)
    for name in (name for name in FUNCTIONS if name.startswith(ROW_RANKS)):
        assert isinstance(assert_agree(name, marks, scores), float)
