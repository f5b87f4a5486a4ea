"""Ignored labels, flagging nothing, baselines that differ, and rules that cannot be judged."""

import json
import math
import re
from html import unescape

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sk

import fastcm
import oracles
from support import assert_metrics, binary, multiclass, sigmoid


def messages(result, code):
    return [warning["message"] for warning in result.warnings if warning["code"] == code]


@pytest.mark.parametrize("form", ["pred", "declared", "scores", "names"])
def test_an_ignored_label_is_in_no_average(form, tmp_path):
    y, p = multiclass()
    pred, w, key = p.argmax(axis=1), p[:, 1] + 0.5, np.arange(300) % 2
    names = np.array(["O", "a", "b", "c"])
    columns = {
        "pred": {"label": y, "pred": pred, "ignore_label": 0},
        "declared": {"label": y, "pred": pred, "ignore_label": "0.0", "classes": [3, 2, 1, 0]},
        "scores": {"label": y, "score": p, "ignore_label": 0},
        "names": {"label": names[y], "pred": names[pred], "ignore_label": "O"},
    }
    fastcm.evaluate(**columns[form], weight=w, by={"k": key}, beta=2).save(tmp_path / "a.fcm")
    r = fastcm.load(tmp_path / "a.fcm")
    for part, rows in ((r, y > 0), *((part, (y > 0) & (key == part.by["k"])) for part in r.slices)):
        assert_metrics(part, oracles.averages(y[rows], pred[rows], w[rows], labels=[1, 2, 3]))
        recall = sk.recall_score(y[rows], pred[rows], labels=[1, 2, 3], average="macro", sample_weight=w[rows])
        accuracy = np.average((y == pred)[rows], weights=w[rows])
        assert_metrics(part, {"balanced_accuracy": recall, "accuracy": accuracy})
    assert r.warnings == []


def test_an_ignored_label_stays_out_when_parts_are_merged():
    y, p = multiclass()
    pred, halves = p.argmax(axis=1), (slice(150), slice(150, None))
    evaluator = fastcm.Evaluator(ignore_label=0, beta=2)
    for half in halves:
        evaluator.update(label=y[half], pred=pred[half])
    parts = [fastcm.evaluate(label=y[half], pred=pred[half], ignore_label=0) for half in halves]
    for merged in (evaluator.result(), fastcm.merge(parts, beta=2)):
        assert_metrics(merged, oracles.averages(y[y > 0], pred[y > 0], labels=[1, 2, 3]))


def test_intervals_leave_an_ignored_label_out():
    y, p = multiclass(3000)
    pred = p.argmax(axis=1)
    r = fastcm.evaluate(label=y, pred=pred, ignore_label=0, ci=True)
    assert r.ci["recall_macro"] == pytest.approx(r.ci["balanced_accuracy"])
    share, rows = r["precision_micro"], np.sum((y > 0) & (pred > 0))
    half = 1.96 * math.sqrt(share * (1 - share) / rows)
    assert r.ci["precision_micro"] == pytest.approx([share - half, share + half], abs=1e-3)


def test_a_label_with_rows_stays_in_the_averages():
    y, p = multiclass()
    pred = p.argmax(axis=1)
    merged = fastcm.merge([fastcm.evaluate(label=y, pred=pred, ignore_label=ignored) for ignored in (0, None)], beta=2)
    assert_metrics(merged, oracles.averages(np.append(y[y > 0], y), np.append(pred[y > 0], pred)))
    tags = (p > 0.2) * 1
    assert_metrics(
        fastcm.evaluate(label=tags, pred=tags[::-1], ignore_label=2, beta=2), oracles.averages(tags, tags[::-1])
    )


@pytest.mark.parametrize("exact", [False, True])
def test_the_cheapest_point_may_flag_nothing(exact, tmp_path):
    y, p = binary(600)
    key = np.arange(600) % 2
    p = np.where(key, p, 1 - p)
    y[np.argmax(p * (1 - key))] = 0
    options = {"by": {"k": key}, "slice_bins": 16, "exact": exact, "require_each": "cost[cost=3:1]<=1000"}
    r = fastcm.evaluate(label=y, score=p, at="cost=3:1", ci=True, **options)
    r.save(tmp_path / "a.fcm")
    for result in (r, fastcm.load(tmp_path / "a.fcm")):
        reversed_, good = (part.operating_points[0] for part in result.slices)
        assert (reversed_.threshold, reversed_.to_dict()["threshold"]) == (math.inf, "inf")
        assert_metrics(reversed_, oracles.count_metrics(y[key == 0], np.zeros(300)) | {"cost": y[key == 0].sum()})
        assert good.threshold < 1
    assert r.checks[0]["value"] == y[key == 0].sum()
    assert math.inf in r.table()["value"].to_pylist()


def test_flagging_nothing_wins_a_tie_unless_a_score_is_infinite(tmp_path):
    r = fastcm.evaluate(label=[0, 1, 0], score=[0.9, 0.8, 0.1], at="cost=1:1")
    assert (r.operating_points[0].threshold, r.operating_points[0]["cost"]) == (math.inf, 1)
    assert re.search(r"cost=1:1 +inf ", repr(r))
    r.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    stops = json.loads(re.search(r'id="stops">(.*?)</script>', page)[1])
    place = int(re.search(r'<button value="(\d+)">cost=1:1', page)[1])
    assert [stops[name][place] for name in ("threshold", "tp", "fp", "fn", "tn")] == ["inf", "0", "0", "1", "2"]

    rows = {"label": [0, 0, 0, 1], "score": [math.inf, 0.9, 0.8, 0.1]}
    [point] = fastcm.evaluate(**rows, at="cost=1:1").operating_points
    assert point["cost"] == 2
    assert point.confusion_matrix == fastcm.evaluate(**rows, threshold=point.threshold).confusion_matrix


def test_a_poor_threshold_gets_a_note_and_a_poor_model_a_warning(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.random(5000) < 0.02
    good, random = sigmoid(rng.normal(size=5000) + 1.5 * y - 6), rng.random(5000) / 10
    r = fastcm.evaluate(label=y, score=good)
    r.report(tmp_path / "r.html")
    assert r.warnings == []
    for shown in (repr(r), r._repr_html_(), unescape((tmp_path / "r.html").read_text())):
        assert "suits these scores badly" in shown
    assert "badly" not in repr(fastcm.evaluate(label=y, score=y * 0.8))
    for poor in ({"score": random}, {"pred": good > 0.5}, {"score": good, "pred": good > 0.5}):
        r = fastcm.evaluate(label=y, **poor)
        assert messages(r, "no_better_than_majority")
        assert "badly" not in repr(r)
    both = fastcm.compare(label=y, baseline=random, candidate=good)
    assert [message[:16] for message in messages(both, "no_better_than_majority")] == ["For the baseline"]
    assert repr(both).count("This threshold suits these scores badly") == 1
    classes = fastcm.evaluate(label=y * 1, score=np.column_stack([1 - good, good]), task="multiclass")
    assert classes.warnings == []
    assert "suits these scores badly" in repr(classes)


def test_tables_beside_operating_points_name_their_threshold():
    y, p = binary()
    rows = {"label": y, "score": p, "by": {"k": np.arange(400) % 2}, "threshold": 0.4}
    assert "By k, at threshold 0.4" in repr(fastcm.evaluate(**rows, at="max-f1"))
    assert "By k\n" in repr(fastcm.evaluate(**rows))


@pytest.fixture
def table():
    y, p = binary(600)
    days = ["2026-01-01", "2026-01-02"] * 300
    key = np.repeat(["a", "b", "c"], [300, 280, 20])
    return pa.table({"label": y, "score": p, "pred": p > 0.4, "kind": y + 2 * (p < 0.1), "k": key, "on": days})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"calibration_bins": 50}, "--calibration-bins is 10 here but 50"),
        ({"threshold": 0.3}, "--threshold is 0.5 here but 0.3"),
        ({"pred": "pred"}, "--pred is not given here but given"),
        ({"weight": "score"}, "--weight is not given here but given"),
        ({"ignore_label": -1}, "--ignore-label is not given here but -1"),
        ({"where": "k=a"}, "--where is not given here but 'k=a'"),
        ({"label": "kind", "task": "binary", "positive": 1}, "--task binary"),
    ],
)
def test_a_setting_of_the_baseline_that_moves_deltas(table, options, words):
    r = fastcm.evaluate(table, against=fastcm.evaluate(table, **options))
    [message] = messages(r, "baseline_differs")
    assert words in message


def test_settings_that_move_no_delta(table):
    old = fastcm.evaluate(table, where=["on=2026-01-01", "k = a"], bins=1000, positive=1, by="k")
    assert fastcm.evaluate(table, where=["k=a", "on=2026-01-02"], against=old).warnings == []


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ("delta.roc_auc>=-1", "undecided"),
        ("recall[fpr<=0.5]>=0", "undecided"),
        ("dropped_share<=1", "undecided"),
        ("rows<=1000", "undecided"),
        ("rows>=1", "fail"),
        ("delta.rows>=-10", "fail"),
    ],
)
def test_a_slice_that_only_the_baseline_has(table, rule, verdict):
    old = fastcm.evaluate(table, by=["k", "on"])
    r = fastcm.evaluate(table[:300], by="k", against=old, require_each=rule, min_rows=100)
    assert [(check["by"], check["verdict"]) for check in r.checks] == [({"k": "a"}, "pass"), ({"k": "b"}, verdict)]
    assert "280 rows" in r.to_dict()["checks"][1]["message"]
    assert r.warnings == []


def test_a_missing_slice_with_no_gate_or_with_dropped_rows(table):
    old = fastcm.evaluate(table, by="k")
    [message] = messages(fastcm.evaluate(table[:300], by="k", against=old), "missing_slices")
    assert "2 slices" in message
    assert "k=b" in message
    assert fastcm.evaluate(table[:580], by="k", against=old, min_rows=21).warnings == []
    assert fastcm.evaluate(table[:300], by="on", against=old).warnings == []
    holed = table.set_column(1, "score", pa.array(table["score"].to_numpy(), mask=np.arange(600) >= 580))
    r = fastcm.evaluate(holed, by="k", against=old, drop_missing=True, require_each=["roc_auc>0", "rows>=1"])
    assert [check["verdict"] for check in r.checks] == ["pass", "pass", "undecided", "pass", "pass", "fail"]


@pytest.mark.parametrize(
    "metric",
    ["recall[fpr<=0.1]", "lift[top=0.1]", "cost[cost=1:2]", "tp[max-f1]", "rows", "dropped_share", "ks", "ece"],
)
def test_every_rule_gets_a_verdict_with_intervals(table, metric):
    rules = [f"delta.{metric}>={-1 if metric.startswith(('re', 'd', 'k', 'e')) else -1e9}", f"{metric}>=0"]
    gates = {"by": "k", "ci": True, "require": rules, "require_each": rules}
    paired = fastcm.compare(table, baseline="score", candidate="score", **gates)
    unpaired = fastcm.evaluate(table, against=fastcm.evaluate(table, by="k"), **gates)
    for result in (paired, unpaired):
        assert len(result.checks) == 8
        assert all(
            check["verdict"] == "pass" or re.search("no interval|undefined", check["message"])
            for check in result.checks
        )
    assert paired.checks[0]["verdict"] == "pass"
