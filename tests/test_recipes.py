"""The manual's recipes give the right numbers. test_docs.py only runs them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import jaccard_score, log_loss, ndcg_score, top_k_accuracy_score

from oracles import ranking_metrics
from support import assert_metrics, multiclass

PAGE = Path(__file__).parents[1] / "docs" / "recipes.md"
SEGMENTATION, LOGITS, ANSWERS, VERIFICATION, RETRIEVAL, VALIDATION = re.findall(
    r"^```python\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL
)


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


def after(recipe):
    exec(SEGMENTATION + recipe, names := {})
    return names["r"], names


def test_logits_with_their_classes_second():
    result, names = after(LOGITS)
    masks, predicted = names["masks"], names["logits"].argmax(axis=1)
    expected = jaccard_score(masks[masks != 255], predicted[masks != 255], labels=[1, 2], average="macro")
    assert result["miou"] == pytest.approx(expected)


def test_a_taggers_columns(tmp_path):
    recipe = re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)[1]
    script = f'fastcm() {{ "{sys.executable}" -m fastcm "$@"; }}\n{recipe}'
    run = subprocess.run(["bash", "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert re.search(r"f1_micro +0\.5000", run.stdout), run.stderr


def test_answers_verification_and_retrieval():
    assert_metrics(after(ANSWERS)[0], {"accuracy": 0.5, "invalid_rate": 0.25})
    result, names = after(VERIFICATION)
    assert result["eer"] == pytest.approx(ranking_metrics(names["same"], -names["distance"])["eer"])
    ndcg = (ndcg_score([[0, 2, 1]], [[3, 2, 1]], k=2) + 1) / 2
    assert_metrics(after(RETRIEVAL)[0], {"mrr": 3 / 4, "map": 19 / 24, "hit_rate_at_2": 1, "ndcg_at_2": ndcg})
