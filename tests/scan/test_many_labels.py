import numpy as np
import pytest
from sklearn.metrics import f1_score, hamming_loss

import fastcm

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("labels", [4_097, 16_384])
def test_hard_predictions_for_more_labels_than_scores_may_have(labels):
    y, pred = np.random.default_rng(0).random((2, 12, labels)) < 0.2
    y[0] = True
    result = fastcm.evaluate(label=y, pred=pred, by={"half": np.arange(12) % 2})
    for average in ("micro", "macro", "samples"):
        assert result[f"f1_{average}"] == pytest.approx(f1_score(y, pred, average=average, zero_division=0))
    assert result.slices[1]["hamming_loss"] == pytest.approx(hamming_loss(y[1::2], pred[1::2]))


@pytest.mark.parametrize("role, labels", [("score", 4_097), ("pred", 16_385)])
def test_past_the_limit(role, labels):
    y = np.eye(2, labels)
    with pytest.raises(fastcm.InputError, match=r"4,096 with scores, or 16,384 with hard"):
        fastcm.evaluate(label=y, **{role: y})


@pytest.mark.parametrize("ignored", [None, -100])
def test_a_wrong_label_is_found_in_its_row(ignored):
    y = np.eye(5, 4, dtype=int)
    y[3, 2], y[1], y[0, 1] = 7, ignored or 0, ignored or 0
    with pytest.raises(fastcm.InputError, match="row 4 has the label 7"):
        fastcm.evaluate(label=y, score=np.eye(5, 4), ignore_label=ignored)
