"""The module inside scikit-learn's tools, and without scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as theirs
from sklearn.datasets import make_classification
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

from fastcm import metrics
from metrics.reference import FUNCTIONS

SCORERS = {
    "f1_score": {"pos_label": "spam"},
    "matthews_corrcoef": {},
    "roc_auc_score": {"response_method": "decision_function"},
    "average_precision_score": {"response_method": "predict_proba", "pos_label": "ham"},
    "log_loss": {"response_method": "predict_proba", "greater_is_better": False},
}
ALONE = """
import sys, warnings
from fastcm import metrics

assert not {"pyarrow", "pandas"} & set(sys.modules)
for name in filter(str.islower, metrics.__all__):
    args = [[0, 0, 1, 1], [0, 1, 1, 1]]
    args = [args, args] if any(part in name for part in ("coverage", "ranking", "dcg")) else args
    options = {"fbeta_score": {"beta": 2}, "metric_at_thresholds": {"metric_func": metrics.accuracy_score}}
    getattr(metrics, name)(*args, **options.get(name, {}))
with warnings.catch_warnings(record=True, action="always") as caught:
    metrics.precision_score(["a", "b"], ["a", "a"], pos_label="b")
print(caught[0].category.__module__, caught[0].category is metrics.UndefinedMetricWarning)
try:
    metrics.f1_score([0], [1], average="wrong")
except metrics.InvalidParameterError as error:
    print(isinstance(error, ValueError), isinstance(error, TypeError))
assert not {"sklearn", "pandas"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def data():
    features, labels = make_classification(200, flip_y=0.2, random_state=0)
    return features, np.array(["ham", "spam"])[labels]


def scorers(module):
    return {name: theirs.make_scorer(getattr(module, name), **options) for name, options in SCORERS.items()}


def test_cross_validation_in_two_processes(data):
    for ours, reference in zip(scorers(metrics).values(), scorers(theirs).values(), strict=True):
        found = cross_val_score(LogisticRegression(), *data, scoring=ours, n_jobs=2, cv=3, error_score="raise")
        np.testing.assert_allclose(found, cross_val_score(LogisticRegression(), *data, scoring=reference, cv=3), 1e-12)


def test_grid_search_in_two_processes(data):
    found, expected = (
        GridSearchCV(
            LogisticRegression(), {"C": [0.001, 1]}, scoring=scorers(module), refit="log_loss", n_jobs=2, cv=3
        ).fit(*data)
        for module in (metrics, theirs)
    )
    assert found.best_params_ == expected.best_params_
    for key in (f"mean_test_{name}" for name in SCORERS):
        np.testing.assert_allclose(found.cv_results_[key], expected.cv_results_[key], 1e-12, equal_nan=False)


def test_functions_pickle_by_name():
    for name in FUNCTIONS:
        assert pickle.loads(pickle.dumps(getattr(metrics, name))) is getattr(metrics, name)


def test_warnings_are_scikit_learns_and_point_at_the_caller():
    with pytest.warns(UndefinedMetricWarning) as caught:
        metrics.precision_score([0, 1], [0, 0])
    assert caught[0].filename == __file__
    assert metrics.UndefinedMetricWarning is UndefinedMetricWarning


def test_other_names_are_scikit_learns():
    from fastcm.metrics import RocCurveDisplay, make_scorer

    assert (RocCurveDisplay, make_scorer) == (theirs.RocCurveDisplay, theirs.make_scorer)
    assert metrics.mean_squared_error([0, 0], [1, 3]) == 5 and metrics.pairwise is theirs.pairwise
    assert not hasattr(metrics, "no_such_score")


def test_other_names_say_that_scikit_learn_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.metrics", None)
    assert not hasattr(metrics, "make_scorer")
    with pytest.raises(AttributeError, match="pip install scikit-learn"):
        metrics.make_scorer  # noqa: B018
    with pytest.raises(ImportError, match="pip install scikit-learn"):
        from fastcm.metrics import make_scorer  # noqa: F401


def test_scikit_learn_is_never_imported():
    run = subprocess.run([sys.executable, "-c", ALONE], capture_output=True, text=True)
    assert run.stdout.split() == ["fastcm.metrics._exceptions", "True", "True", "True"], run.stderr
    assert run.returncode == 0, run.stderr
