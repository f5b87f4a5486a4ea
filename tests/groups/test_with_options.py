"""`--group` beside the options that change what a scan reads or keeps."""

import numpy as np
import pyarrow as pa
import pytest

import fastcm
from fastcm.api.evaluation import run_evaluation
from fastcm.options.table import parse_options
from groups.users import clicks, group_metrics
from support import assert_metrics, assert_same

DATA = clicks()
EXPECTED = group_metrics(DATA, [3])
OPTIONS = {"group": "user", "top_k": 3, "ci": True}


def test_a_threshold_that_a_rule_picks():
    picked = fastcm.evaluate(DATA, threshold="recall>=0.8", **OPTIONS)
    fixed = fastcm.evaluate(DATA, threshold=picked.threshold, **OPTIONS)
    assert picked.ci["gauc"] == fixed.ci["gauc"] and picked.ci["recall"] == fixed.ci["recall"]
    # The threshold has noise of its own.
    assert picked.ci["fpr"][0] < fixed.ci["fpr"][0] < fixed.ci["fpr"][1] < picked.ci["fpr"][1]
    assert_metrics(picked, EXPECTED, 1e-12)
    both = fastcm.compare(DATA, baseline="score", candidate="new", threshold="recall>=0.8", **OPTIONS)
    assert_same(both.baseline.ci, picked.ci, exact=False)


def test_lower_scores_for_positives():
    options = OPTIONS | {"at": "recall>=0.8", "max_fpr": 0.3}
    lower = fastcm.evaluate(DATA | {"score": -DATA["score"]}, direction="lower", threshold=-0.5, **options)
    higher = fastcm.evaluate(DATA, **options)
    assert_metrics(lower, EXPECTED, 1e-12)
    assert_same(lower.ci, {name: higher.ci[name] for name in lower.ci}, exact=False)
    assert_same(lower.operating_points[0].ci, higher.operating_points[0].ci, exact=False)


def test_a_list_of_items_in_each_row():
    lists = {name: DATA[name].reshape(100, 15).tolist() for name in ("label", "score")}
    found = fastcm.evaluate(pa.table(lists | {"user": [f"q{row}" for row in range(100)]}), flatten=True, **OPTIONS)
    assert_metrics(found, group_metrics(DATA | {"user": np.arange(1500) // 15}, [3]), 1e-12)


@pytest.mark.parametrize("metrics", ["gauc,ndcg_at_3", "accuracy", "roc_auc"])
def test_only_some_metrics(metrics):
    found = fastcm.Result(
        run_evaluation(DATA, parse_options(OPTIONS | {"metrics": metrics}), only_shown=True)
    ).to_dict()
    whole = fastcm.evaluate(DATA, **OPTIONS)
    assert_same(found["ci"], {name: whole.ci[name] for name in metrics.split(",")}, exact=False)


def test_slices_are_sorted_and_their_gap_is_judged():
    result = fastcm.evaluate(DATA, group="user", by="device", sort="gauc", require="gap.gauc<=0", worst=2)
    values = [part["gauc"] for part in result.slices]
    assert result.checks[0]["value"] == max(values) - min(values) and "weak_slices" in result.to_dict()


def test_slices_that_files_spell_differently(tmp_path):
    key = np.array(["1", "1.0", "2", "NA", ""])[np.arange(1500) % 5]
    rows = zip(DATA["label"], DATA["score"], DATA["user"], key, strict=True)
    lines = [",".join(map(str, row)) for row in rows]
    for number, some in enumerate((lines[::2], lines[1::2])):
        (tmp_path / f"{number}.csv").write_text("\n".join(["label,score,user,key", *some]))
    clean = DATA | {"key": np.array([1, 1, 2, None, None])[np.arange(1500) % 5]}
    found, expected = (fastcm.evaluate(each, by="key", threads=2, **OPTIONS) for each in (tmp_path, clean))
    assert_same(found.to_dict()["slices"], expected.to_dict()["slices"])
