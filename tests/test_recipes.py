"""The manual's recipes give the right numbers. test_docs.py only runs them."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, log_loss, top_k_accuracy_score

from support import multiclass

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
SEGMENTATION, VALIDATION = re.findall(r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)


class Tensor:
    """What the loop and fastcm ask of a tensor, since PyTorch is too large to install for a test."""

    device, dtype = "cpu", "torch.float64"

    def __init__(self, array):
        self.numpy = lambda: array
        self.to = self.cpu = self.detach = lambda *_: self


def test_mean_iou_is_scikit_learns():
    seen = []
    noting = SEGMENTATION.replace("    ev.update(", "    seen.append((masks, predicted))\n    ev.update(")
    exec(noting, names := {"seen": seen})
    masks, predicted = np.swapaxes(seen, 0, 1)
    expected = jaccard_score(masks[masks != 255], predicted[masks != 255], average="macro")
    assert names["r"]["miou"] == pytest.approx(expected)


def test_the_validation_loop():
    exec(f"import fastcm\n{VALIDATION}", names := {})
    y, p = multiclass(classes=8)
    loader = [(Tensor(np.log(p[at : at + 64])), Tensor(y[at : at + 64])) for at in range(0, len(y), 64)]
    result = names["validate"](lambda logits: logits, loader)
    assert result["top_5_accuracy"] == pytest.approx(top_k_accuracy_score(y, p, k=5))
    assert result["log_loss"] == pytest.approx(log_loss(y, p))
