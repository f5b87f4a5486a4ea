"""What all kinds of result share."""

import inspect

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

import fastcm
from calls import CALLS, CLASSES, evaluate, rows
from fastcm.options.keyword_errors import with_keywords

KINDS = ["against", "comparison", "leaderboard", "trend"]


@pytest.mark.parametrize("call", KINDS)
def test_a_result_cannot_be_changed(call):
    result = CALLS[call]()
    before = result.to_dict()
    with pytest.raises(AttributeError, match="cannot be changed"):
        result.checks = []
    for name in dir(result):
        if name[0] != "_" and isinstance(held := getattr(result, name), list | dict):
            for each in held:
                each.clear() if isinstance(each, dict) else None
            held.clear()
    assert result.to_dict() == before and getattr(result, "slices", True)


@pytest.mark.parametrize("call", KINDS)
def test_every_kind_has_slices_with_every_output(call, tmp_path):
    keys = {"shop": "north"} if call in KINDS[:2] else {"paid:20": "<20"}
    result = CALLS[call]()
    part = result.slice(keys)
    assert type(part) is type(result) and part.findings == []
    of_slice = [row for row in result.table().to_pylist() if row["slice"] in keys.values() and not row["verdict"]]
    assert part.table().to_pylist() == of_slice
    assert set(part.flat().values()) <= set(result.flat().values())
    part.report(tmp_path / "r.html")
    assert part.plot().axes and part.markdown()


def test_the_table_of_classes():
    truth, guess = (rows()[name].to_numpy() for name in ("kind", "guess"))
    table = CALLS["predictions"]().class_table()
    assert table["class"].to_pylist() == ["a", "b", "c"]
    for name, expected in zip(
        ("precision", "recall", "f1", "support"), precision_recall_fscore_support(truth, guess), strict=True
    ):
        assert table[name].to_pylist() == pytest.approx(expected)
    assert CALLS["compared classes"]().class_table()["model"].to_pylist() == ["baseline"] * 3 + ["candidate"] * 3
    with pytest.raises(fastcm.InputError, match="multiclass or multilabel"):
        evaluate().class_table()


@pytest.mark.parametrize("name", ["recall[fpr<=0.1]", "lift[top=0.1]", "delta.auc", "drift.ks", "gap.fpr", "rows"])
def test_a_result_takes_the_names_that_gates_take(name):
    result = evaluate(by="shop", against=evaluate(2, by="shop"), require=f"{name}>=0")
    assert name in result and result[name] == result.checks[0]["value"]


def test_a_name_that_it_lacks_says_what_that_needs():
    with pytest.raises(KeyError, match="needs beta="):
        evaluate()["fbeta"]
    assert "recall[fpr<=0.1]" not in evaluate(label="kind", pred="guess")


@pytest.mark.parametrize("function", [fastcm.evaluate, fastcm.compare, fastcm.Evaluator, fastcm.load, fastcm.trend])
def test_help_shows_each_keyword_with_its_type(function):
    parameters = inspect.signature(function).parameters
    assert (parameters["ci"].annotation, parameters["confidence"].default) == (bool, 0.95)
    assert ("against" in parameters) == (function not in (fastcm.compare, fastcm.trend))


def test_an_error_in_python_names_the_keyword():
    with pytest.raises(fastcm.InputError, match="Pass drop_missing=True to"):
        fastcm.evaluate(label=[0, 1], score=[0.1, np.nan])
    flags = "Pass --task binary and --positive, or --top-k 5, or --accept one_hot_labels. '--by' is a value."
    keywords = "Pass task='binary' and positive=, or top_k=5, or accept='one_hot_labels'. '--by' is a value."
    assert with_keywords(flags) == keywords


def test_a_class_of_a_step_has_only_the_operating_points_that_were_kept():
    results = [evaluate(seed, **CLASSES) for seed in (1, 2)]
    first = fastcm.trend(results, at="max-f1").steps[0].classes[0]
    assert first["recall[max-f1]"] == results[0].classes[0]["recall[max-f1]"]
    with pytest.raises(KeyError, match="not its bins"):
        first["recall[fpr<=0.1]"]
