import pickle

import numpy as np
import pytest

import fastcm
from support import assert_same, binary, multiclass, sigmoid

NAMES = ["c", "a", "b"]


def models(task="binary", rows=300):
    rng = np.random.default_rng(3)
    y, p = multiclass(rows) if task in ("multiclass", "predictions") else binary(rows)
    if task == "multilabel":
        y, p = np.column_stack([y, y[::-1]]), np.column_stack([p, p[::-1]])
    truth = y if y.ndim == p.ndim else np.eye(4)[y]
    scores = {"old": p} | {
        name: sigmoid(np.log(p / (1 - p)) + rng.normal(gain * truth, 0.5))
        for name, gain in zip(NAMES, (0.1, 0.8, -0.6), strict=True)
    }
    scores["c"] = scores["c"].astype(np.float32)
    if task == "predictions":
        scores = {name: values.argmax(axis=1) for name, values in scores.items()}
        scores["a"][:2] = 9
    return {"label": y, "k": np.arange(rows) % 2, "w": rng.choice([1.0, 2.5], rows), **scores}


def without_holm(value):
    if isinstance(value, dict):
        return {key: without_holm(held) for key, held in value.items() if key != "p_holm"}
    return list(map(without_holm, value)) if isinstance(value, list) else value


def slow_holm(p_values):
    return [
        min(1, max(sum(other >= smaller for other in p_values) * smaller for smaller in p_values if smaller <= p))
        for p in p_values
    ]


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "predictions"])
def test_each_entry_is_that_models_own_comparison(task):
    data, options = models(task), {"baseline": "old", "by": "k", "weight": "w", "predictions": task == "predictions"}
    board = fastcm.compare(data, candidate=NAMES, **options).to_dict()
    assert [entry.pop("name") for entry in board["candidates"]] == NAMES
    for name, entry in zip(NAMES, board["candidates"], strict=True):
        alone = fastcm.compare(data, candidate=name, **options).to_dict()
        assert {"candidate", "delta", "only_right", "slices"} <= set(entry)
        assert_same(without_holm(entry), {key: alone[key] for key in entry}, exact=task != "predictions")
        assert_same(board["baseline"], alone["baseline"])

    entries = board["candidates"]
    parts = [entries, [entry["slices"][1] for entry in entries]]
    parts += [[entry["slices"][1]["classes"][1] for entry in entries]] if task != "binary" else []
    for same in parts:
        tested = [name for name, delta in same[0]["delta"].items() if "p_value" in delta]
        assert tested
        for deltas in ([part["delta"][name] for part in same if "p_value" in part["delta"][name]] for name in tested):
            assert [each["p_holm"] for each in deltas] == pytest.approx(slow_holm([each["p_value"] for each in deltas]))


def test_an_undefined_test_is_not_corrected_for():
    data = models()
    board = fastcm.compare(data | {"b": data["b"] * 5}, baseline="old", candidate=NAMES)
    *defined, undefined = (each.delta["brier"] for each in board.candidates)
    assert "p_holm" not in undefined
    assert [each["p_holm"] for each in defined] == slow_holm([each["p_value"] for each in defined])


def test_gates_judge_every_candidate():
    board = fastcm.compare(
        models(), baseline="old", candidate=["a", "b"], by="k", require="delta.roc_auc>=0", require_each="rows>=1"
    )
    verdicts = [(check["candidate"], check["verdict"]) for check in board.checks]
    assert verdicts == [("a", "pass")] * 3 + [("b", "fail"), ("b", "pass"), ("b", "pass")]
    assert board.checks[3]["message"].startswith("b: delta.roc_auc is -")


def test_the_table_the_curve_and_a_pickle_have_every_model():
    board = fastcm.compare(models(), baseline="old", candidate=NAMES, by="k")
    rows = [row for row in board.table().to_pylist() if row.pop("model") == "a"]
    assert rows == fastcm.compare(models(), baseline="old", candidate="a", by="k").table().to_pylist()
    assert board.curve()["model"].unique().to_pylist() == ["old", *NAMES]
    assert_same(pickle.loads(pickle.dumps(board)), board)


def test_a_warning_names_its_model_unless_all_have_it():
    data = models()
    board = fastcm.compare(data | {"b": 1 - data["a"]}, baseline="old", candidate=NAMES)
    assert {warning["message"][:7] for warning in board.warnings} == {"For b: "}


def test_a_row_that_lacks_one_score_is_dropped_for_all():
    data = models()
    data["a"][:4] = np.nan
    board = fastcm.compare(data, baseline="old", candidate=NAMES, drop_missing=True)
    assert [board.baseline.rows["dropped"], *(each.candidate.rows["dropped"] for each in board.candidates)] == [4] * 4


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_list_of_arrays_is_a_list_of_candidates(task):
    data = models(task)
    board = fastcm.compare(label=data["label"], baseline=data["old"], candidate=[data["a"], data["b"]])
    assert [each.name for each in board.candidates] == ["candidate 1", "candidate 2"]
    assert_same(
        board.candidates[1].delta, fastcm.compare(data, baseline="old", candidate=["a", "b"]).candidates[1].delta
    )


def test_one_model_may_still_be_a_list():
    data = models()
    expected = fastcm.compare(data, baseline="old", candidate="a").delta
    columns = data | {"not old": 1 - data["old"], "not a": 1 - data["a"]}
    for same in (
        fastcm.compare(data, baseline="old", candidate=["a"]),
        fastcm.compare(data, baseline="old", candidate=["a", "a"]),
        fastcm.compare(columns, baseline=["not old", "old"], candidate=["not a", "a"], classes=[0, 1], positive=1),
        fastcm.compare(label=data["label"], baseline=data["old"], candidate=[[1 - p, p] for p in data["a"]]),
    ):
        assert_same(same.delta, expected)
