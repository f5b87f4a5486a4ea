import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastcm
from support import assert_same, binary, multiclass, seeds

pytestmark = pytest.mark.kernels


def keys_of(values, by="k"):
    table = pa.table({"label": [1] * len(values), "score": [0.5] * len(values), "k": values})
    return [(part.by[by], part.rows["evaluated"]) for part in fastcm.evaluate(table, by=by).slices]


@settings(max_examples=25)
@given(seeds, st.sampled_from(["binary", "hard", "multiclass", "multilabel"]), st.booleans(), st.integers(4, 100))
def test_a_slice_equals_an_evaluation_of_its_rows_alone(seed, task, weighted, bins):
    rng = np.random.default_rng(seed)
    y, p = multiclass(400, 4, seed)
    columns = {
        "binary": {"label": y % 2, "score": p[:, 1]},
        "hard": {"label": y + (np.arange(400) == 0) * 7, "pred": p.argmax(axis=1)},
        "multiclass": {"label": y, "score": p},
        "multilabel": {"label": rng.random(p.shape) < p, "score": p},
    }[task] | ({"weight": rng.exponential(size=400)} if weighted else {})
    keys = {"a": rng.choice(["x", "y"], 400), "b": rng.integers(8, 11, 400)}
    asked = {"ci": True} | ({} if task == "hard" else {"at": "max-f1"})
    r = fastcm.evaluate(**columns, by={"a": keys["a"], ("a", "b"): tuple(keys.values())}, slice_bins=bins, **asked)
    assert [part.by for part in r.slices] == [
        {"a": "x"},
        {"a": "y"},
        *({"a": a, "b": b} for a in "xy" for b in (8, 9, 10)),
    ]
    for part in r.slices:
        rows = np.all([keys[name] == value for name, value in part.by.items()], axis=0)
        alone = fastcm.evaluate(
            **{role: values[rows] for role, values in columns.items()}, bins=bins, **asked
        ).to_dict()
        ours = part.to_dict()
        del ours["by"]
        assert_same(ours, {key: alone[key] for key in ours}, exact=not weighted)


def test_keys_keep_their_type_and_sort_with_null_last():
    assert keys_of([10, None, 9, 10, -3]) == [(-3, 1), (9, 1), (10, 2), (None, 1)]
    assert keys_of(["10", "9", None, "null", ""]) == [("", 1), ("10", 1), ("9", 1), ("null", 1), (None, 1)]
    assert keys_of([True, False, True]) == [(False, 1), (True, 2)]
    assert keys_of([2.0, float("nan"), 1.0]) == [(1, 1), (2, 1), (None, 1)]
    assert keys_of([2**62, 5, 2**62]) == [(5, 1), (2**62, 2)]
    assert keys_of([dt.date(2026, 3, 1), None, dt.date(2025, 1, 2)]) == [
        ("2025-01-02", 1),
        ("2026-03-01", 1),
        (None, 1),
    ]
    assert keys_of(pa.array(["b", "a", "b"]).dictionary_encode()) == [("a", 1), ("b", 2)]


def test_times_and_ranges():
    times = [dt.datetime(2026, 12, 27, 23, 59), dt.datetime(2026, 12, 28, 0, 0), dt.datetime(1969, 12, 31, 5, 30), None]
    assert keys_of(times, "k:day") == [("1969-12-31", 1), ("2026-12-27", 1), ("2026-12-28", 1), (None, 1)]
    assert keys_of(times, "k:week")[:3] == [("1969-12-29", 1), ("2026-12-21", 1), ("2026-12-28", 1)]
    assert keys_of(times, "k:month")[:2] == [("1969-12", 1), ("2026-12", 2)]
    assert keys_of(times, "k:hour")[0] == ("1969-12-31T05:00", 1)
    assert keys_of([100, 9.5, 10, 99, None], "k:10:100") == [("<10", 1), ("[10, 100)", 2), (">=100", 1), (None, 1)]
    assert keys_of(pa.array([0.7], pa.float32()), "k:0.7") == [(">=0.7", 1)]


def test_dropped_rows_are_counted_in_their_slice():
    r = fastcm.evaluate(
        label=[1, 0, None, 1], score=[0.9, 0.1, 0.5, None], by={"k": ["a", "a", "a", "b"]}, drop_missing=True
    )
    assert [(part.rows["evaluated"], part.rows["dropped"]) for part in r.slices] == [(2, 1), (0, 1)]
    assert r.slices[1].undefined["roc_auc"] == "there are no rows"


def test_the_table_and_the_curve_hold_every_slice():
    y, p = multiclass(200, 3)
    r = fastcm.evaluate(label=y, score=p, by={"k": np.arange(200) % 2}, at="max-f1", ci=True)
    table = r.table()
    assert table.column_names == [
        "by",
        "slice",
        "class",
        "rule",
        "metric",
        "value",
        "lower",
        "upper",
        "ci_lower",
        "ci_upper",
        "rows",
        "verdict",
    ]
    rows = {(row["slice"], row["class"], row["rule"], row["metric"]): row for row in table.to_pylist()}
    assert len(rows) == len(table)
    own = r.slices[1].classes[2]
    row = rows["1", "2", None, "roc_auc"]
    assert list(row.values())[5:10] == [own["roc_auc"], *own.bounds["roc_auc"], *own.ci["roc_auc"]]
    assert rows["1", "2", "max-f1", "threshold"]["value"] == own.operating_points[0].threshold
    assert rows[None, None, None, "accuracy"]["value"] == r["accuracy"]
    curve = r.curve()
    assert curve.column_names == [
        "by",
        "slice",
        "class",
        "threshold",
        "tp",
        "fp",
        "fn",
        "tn",
        "precision",
        "recall",
        "fpr",
    ]
    assert len(curve) == 2 * 200 * 3
    assert own.curve()["threshold"].to_pylist() == sorted(p[1::2, 2], reverse=True)


def test_warnings_about_slices_are_summed_up_and_weighed_against_noise():
    y, p = binary(60_000)
    small = fastcm.evaluate(label=y, score=p, by={"k": np.arange(len(y)) % 200}, slice_bins=150)
    assert max(np.ptp(part.bounds["roc_auc"]) for part in small.slices) > 2e-3
    assert small.warnings == []
    [warning] = fastcm.evaluate(label=y, score=p, by={"k": np.arange(len(y)) % 6}, slice_bins=8).warnings
    assert "In 6 of 6 slices" in warning["message"]


def test_names_that_differ_only_in_spelling_stay_apart_with_a_warning():
    r = fastcm.evaluate(
        label=["cat", "dog", "dog"], pred=["cat", "dog", "Dog"], by={"k": ["US", " us.", "BR"]}, accept="look_alikes"
    )
    assert (len(r.slices), len(r.classes)) == (3, 3)
    keys, labels = (warning["message"] for warning in r.warnings if warning["code"] == "look_alikes")
    assert "'Dog' and 'dog'" in labels
    assert "k include ' us.' and 'US'" in keys


def test_a_hundred_thousand_slices():
    y, p = binary(300_000)
    r = fastcm.evaluate(label=y, score=p, by={"k": np.arange(len(y)) % 100_000})
    assert len(r.slices) == 100_000
    assert r.slices[99_999].metrics == pytest.approx(
        fastcm.evaluate(label=y[99_999::100_000], score=p[99_999::100_000]).metrics, nan_ok=True
    )
