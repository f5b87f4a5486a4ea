import pytest

import fastcm
from fastcm.formulas.catalog import CATALOG, find
from support import multiclass

OTHER_NAMES = {
    "auc": "roc_auc",
    "AUROC": "roc_auc",
    "ap": "average_precision",
    "auprc_macro": "average_precision_macro",
    "ne": "normalized_entropy",
    "logloss": "log_loss",
    "iou": "jaccard",
    "iou_weighted": "jaccard_weighted",
    "mIoU": "jaccard_macro",
    "dice": "f1",
}


@pytest.mark.parametrize("alias", OTHER_NAMES)
def test_other_names(alias):
    assert find(alias).name == OTHER_NAMES[alias]


def test_no_name_means_two_metrics():
    names = [name for each in CATALOG.values() for name in (each.name, *each.aliases, *each.macro_aliases)]
    assert len(names) == len(set(names))


def test_results_and_gates_take_other_names():
    y, p = multiclass(60)
    result = fastcm.evaluate(label=y, score=p, require=["miou>=0.01", "logloss<0"])
    assert result["miou"] == result["jaccard_macro"]
    assert [check["verdict"] for check in result.checks] == ["pass", "fail"]
