import numpy as np
import pytest

import fastcm
from support import sigmoid

PLANTED = [40, 90, 150]


def uneven(seed, planted=(), skill=1.8, prevalence=0.2, unseen=0.0):
    """1,000 slices, of 2,000 rows down to a few. A share of the positives may be `unseen` by the model."""
    rng = np.random.default_rng(seed)
    key = np.repeat(np.arange(1000), np.where(np.isin(np.arange(1000), PLANTED), 1500, 3 + 8000 // np.arange(4, 1004)))
    y = rng.random(len(key)) < prevalence
    z = rng.normal(size=len(key)) + np.where(np.isin(key, planted), skill / 3, skill) * y * (
        rng.random(len(key)) >= unseen
    )
    return {"label": y, "score": sigmoid(skill * (z - skill / 2) + np.log(prevalence)), "by": {"key": key}}


@pytest.mark.parametrize("sort", [None, "recall", "log_loss", "average_precision"])
def test_the_planted_slices_come_first(sort):
    result = fastcm.evaluate(**uneven(0, PLANTED), sort=sort)
    assert sorted(part["by"]["key"] for part in result.weak_slices[:3]) == PLANTED
    first, name = result.weak_slices[0], sort or "roc_auc"
    assert (first["metric"], first["whole"]) == (name, result[name])
    assert first["value"] == result.slices[first["by"]["key"]][name]
    assert repr(result).index("is weak") < repr(result).index("By key")


def test_even_data_has_no_weak_slice():
    shapes = [{}, {"prevalence": 0.03}, {"skill": 3.5}, {"skill": 3.5, "unseen": 0.1}, {"skill": 0.7}]
    runs = [fastcm.evaluate(**uneven(seed, **shapes[seed % 5]), slice_bins=64).weak_slices for seed in range(10)]
    assert sum(map(bool, runs)) <= 1


def test_classes_weights_and_min_rows():
    rng = np.random.default_rng(0)
    key, y = np.repeat(np.arange(20), [100, *[500] * 19]), rng.integers(4, size=9600)
    pred = np.where(rng.random(9600) < np.where(key < 2, 0.3, 0.8), y, rng.integers(4, size=9600))

    def weak(**options):
        return [
            part["by"]["key"] for part in fastcm.evaluate(label=y, pred=pred, by={"key": key}, **options).weak_slices
        ]

    assert weak() == weak(sort="f1_macro") == weak(weight=np.full(9600, 1e6)) == [1, 0]
    assert weak(min_rows=101) == [1]
    # One row has nearly all of each slice's weight.
    assert weak(weight=np.where(np.diff(key, prepend=-1), 1e4, 1)) == []
