import pickle
import re

import numpy as np
import pytest

import fastcm
from support import binary, multiclass

(Y, P), KEY = binary(1500), np.arange(1500) % 15
CHOSEN = ["recall", "roc_auc"]


def listed(result, title):
    """The first column of a table on the terminal."""
    lines = repr(result).partition(f"\n{title}")[2].partition("\n\n")[0].splitlines()[2:]
    return [line.split()[0] for line in lines if not re.match(r" *(\d+ of |±|\[|-|─|all)", line)]


def test_only_those_metrics_in_that_order(tmp_path):
    options = {"label": Y, "score": P, "by": {"key": KEY}, "ci": True, "at": "max-f1"}
    full = fastcm.evaluate(**options)
    result = fastcm.evaluate(**options, metrics="tpr,auc", require="mcc>0", against=full)
    for each in (result, pickle.loads(pickle.dumps(result))):
        found = each.to_dict()
        for part in (found, *found["slices"]):
            assert list(part["metrics"]) == list(part["ci"]) == list(part["delta"]) == CHOSEN
            assert list(part["operating_points"][0]["metrics"]) == ["recall"]
        assert each.metrics == {name: full[name] for name in CHOSEN}
    assert list(found["disparities"][0]["gap"]) == CHOSEN
    assert result.confusion_matrix == full.confusion_matrix and result.checks[0]["value"] == full["mcc"]
    besides = {"delta.recall", "delta.roc_auc", "threshold", "drift.psi", "drift.ks", "mcc>0"}
    besides |= {f"{kind}.{name}" for kind in ("gap", "ratio") for name in CHOSEN}
    assert set(result.table()["metric"].to_pylist()) == {*CHOSEN, *besides}
    assert "precision" not in repr(result)
    result.save(tmp_path / "a.fcm")
    assert fastcm.load(tmp_path / "a.fcm").metrics == full.metrics


@pytest.mark.parametrize("metrics", ["accuracy", "f1", "f1_macro,log_loss,precision"])
def test_classes_and_comparisons_show_those_that_they_have(metrics):
    (y, p), names = multiclass(), metrics.split(",")
    options = {"label": y, "by": {"key": np.arange(300) % 2}, "ci": True}
    full, result = (fastcm.evaluate(score=p, metrics=chosen, **options) for chosen in (None, metrics))
    for ours, theirs in ((result, full), (result.classes[0], full.classes[0])):
        assert ours.metrics == ours.to_dict()["metrics"] == {name: theirs[name] for name in names if name in theirs}
    board = fastcm.compare(baseline=p, candidate=[p**2, p[::-1]], metrics=metrics, **options)
    assert list(board.to_dict()["candidates"][0]["delta"]) == list(result.metrics)
    for each in (result, board, board.candidates[0]):
        assert {name.rpartition(".")[2] for name in each.table()["metric"].to_pylist()} == set(names)
        assert "roc_auc" not in repr(each)


@pytest.mark.parametrize(("name", "sign"), [("mcc", 1), ("log_loss", -1)])
def test_the_worst_come_first(name, sign):
    result = fastcm.evaluate(label=Y, score=P, by={"key": KEY}, sort=name)
    worst = sorted(result.slices, key=lambda part: sign * part[name])
    assert listed(result, "By key")[:10] == [str(part.by["key"]) for part in worst[:10]]
    assert [part.by["key"] for part in result.slices] == list(range(15))


def test_classes_and_candidates_are_sorted():
    y, p = multiclass()
    result = fastcm.evaluate(label=y, score=p, sort="recall")
    assert listed(result, "By class") == [
        str(part.class_) for part in sorted(result.classes, key=lambda c: c["recall"])
    ]
    board = fastcm.compare(
        {"y": Y, "a": P, "b": P**2, "c": P**9}, label="y", baseline="a", candidate=["b", "c"], sort="recall"
    )
    assert listed(board, "Ranking by recall")[-3:] == ["c", "b", "a"]


def test_min_rows_keeps_a_small_slice_from_being_the_worst():
    key, score = np.where(np.arange(1500) < 10, "tiny", KEY % 2), np.where(np.arange(1500) < 10, 1 - Y, P)
    for fewest in (1, 11):
        text = repr(fastcm.evaluate(label=Y, score=score, by={"key": key}, min_rows=fewest, sort="accuracy"))
        assert ("tiny is weak" in text, text.partition("By key")[2].split("\n")[2][:4] == "tiny") == (fewest == 1,) * 2


def test_times_and_ranges_keep_their_order():
    days = np.datetime64("2026-01-01") + (np.arange(1500) ** 2 // 120_000).astype("timedelta64[D]")
    for name, values in (("at:day", days), ("date", days.astype(str))):
        assert listed(fastcm.evaluate(label=Y, score=P, by={name: values}), f"By {name}") == sorted(
            set(days.astype(str))
        )
    cut = "n:" + ":".join(map(str, range(1, 14)))
    text = repr(fastcm.evaluate(label=Y, score=P, by={cut: np.arange(1500)}))
    assert text.index("<1 ") < text.index("2 to 3") < text.index("10 to 11") < text.index(">=13")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"metrics": "recal"}, "In metrics=: There is no metric 'recal'"),
        ({"metrics": "fbeta"}, "metrics='fbeta' needs beta="),
        ({"metrics": "lift"}, "at='top='"),
        ({"sort": "gauc"}, "sort='gauc' needs group="),
        ({"metrics": "roc_auc", "pred": "p"}, "needs scores"),
    ],
)
def test_refusals_come_before_the_scan(options, said):
    with pytest.raises(fastcm.InputError, match=said):
        fastcm.evaluate("absent.parquet", **options)


def test_a_metric_of_another_task_is_refused():
    with pytest.raises(fastcm.InputError, match="metrics='f1_macro' needs a multiclass or multilabel task"):
        fastcm.evaluate(label=Y, score=P, metrics="f1_macro")
