"""Call a function in both libraries, and require the same result, warnings or error."""

import warnings

import numpy as np
import pytest
import sklearn
from sklearn import metrics as theirs

from fastcm import metrics as ours

FUNCTIONS = [name for name in ours.__all__ if name.islower()]
# Python 3.11 has no scikit-learn 1.10, so there 1.9 stands in, but for what 1.10 changed.
IS_OLDER = sklearn.__version__.startswith("1.9.")
# The docs list that these are computed in float64 here, and there in part in the scores' float type.
WIDER = (
    ("d2_",)
    if IS_OLDER
    else ("d2_", "precision_recall_c", "roc_c", "det_c", "average_precision", "confusion_matrix_at")
)
# scikit-learn trips over some calls by accident. They have no result to compare, and the docs list them.
ACCIDENTS = (
    "'list' object has no attribute 'shape'",
    "unhashable type",
    "Cannot cast array data from dtype('float128')",
    "Encoders require their input argument must be uniformly",
    "too many indices for array",
    "Series.sum() got an unexpected keyword",
    *(() if IS_OLDER else ("'<' not supported between instances of 'NoneType'",)),
)


def outcome(function, args, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = function(*args, **options)
        except Exception as error:
            return error, set()
    # NumPy's own complaints about 0/0 belong to neither interface.
    return value, {warning.category for warning in caught} - {RuntimeWarning}


def assert_equal(found, expected, tolerance=1e-12):
    assert type(found) is type(expected) or (IS_OLDER and type(found) is float and isinstance(expected, np.float64))
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = tuple(found.values()), tuple(expected.values())
    if isinstance(expected, tuple):
        for part, expected_part in zip(found, expected, strict=True):
            assert_equal(part, expected_part, tolerance)
    elif expected is None or isinstance(expected, str):
        assert found == expected
    else:
        np.testing.assert_allclose(np.asarray(found), np.asarray(expected), tolerance, tolerance, strict=True)


def assert_agree(name, *args, **options):
    """Return scikit-learn's result or error."""
    expected, expected_warnings = outcome(getattr(theirs, name), args, options)
    if IS_OLDER and name == "precision_recall_fscore_support" and "average" not in options:
        expected_warnings |= {FutureWarning}
    if isinstance(expected, Exception) and str(expected).startswith(ACCIDENTS):
        return expected
    if isinstance(expected, Exception):
        with pytest.raises(Exception) as raised, warnings.catch_warnings(action="ignore"):
            getattr(ours, name)(*args, **options)
        # NumPy has private subclasses of TypeError.
        public = next(kind for kind in type(expected).__mro__ if not kind.__module__.startswith("numpy"))
        assert raised.type is public, (raised.value, expected)
        return expected
    found, found_warnings = outcome(getattr(ours, name), args, options)
    if isinstance(found, Exception):
        raise found
    kind = np.asarray(args[-1]).dtype if name.startswith(WIDER) else None
    if kind not in (np.float32, np.float16, np.longdouble):
        assert_equal(found, expected)
    elif isinstance(expected, tuple):
        assert_equal(
            found, (*(part.astype(float) for part in expected[:-1]), expected[-1]), max(1e-12, np.finfo(kind).eps)
        )
    # With one class, 1.9 divides by float64's epsilon, and 1.10 by the scores' own.
    elif not (IS_OLDER and expected < -1e12):
        assert_equal(found, expected, max(1e-4, 4 * float(np.finfo(kind).eps)))
    assert found_warnings == expected_warnings
    return expected
