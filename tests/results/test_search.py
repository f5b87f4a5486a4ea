"""`--search` finds the slices that were planted, once each, and none in noise."""

import html
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fastcm
from support import multiclass, sigmoid

COLUMNS = "device,age,shop,city"


def features(seed=0, rows=60_000):
    rng = np.random.default_rng(seed)
    odds = 1 / np.arange(1, 201)
    found = {"device": rng.choice(["phone", 'tv, "smart"', "web"], rows), "age": rng.uniform(18, 78, rows).astype("f4")}
    found |= {"shop": rng.integers(10, size=rows), "city": rng.choice(200, rows, p=odds / odds.sum())}
    frame = pd.DataFrame(found | {"label": rng.random(rows) < 0.3, "noise": rng.normal(size=rows)})
    return frame.assign(city="c" + frame["city"].astype(str))


def scored(frame, weak=False):
    return frame.assign(score=sigmoid(frame["noise"] - 1.6 + frame["label"] * np.where(weak, 0.4, 1.5)))


def planted(seed=0):
    frame = features(seed)
    return scored(frame, (frame["device"] == 'tv, "smart"') & (frame["age"] >= 63))


def assert_selected_by_where(source, found):
    own = fastcm.evaluate(source, where=found["where"]).to_dict()
    assert own["rows"]["evaluated"] == found["rows"]
    assert own["metrics"]["roc_auc"] == pytest.approx(found["value"], abs=1e-3)


def test_a_cross_is_found_once_in_any_order_and_format(tmp_path):
    frame = planted()
    [found] = fastcm.evaluate(frame, search=COLUMNS).weak_slices
    assert found["by"] == {"device": 'tv, "smart"', "age": "63 to 78"}
    own = frame[(frame["device"] == found["by"]["device"]) & (frame["age"] >= 63)]
    assert (found["rows"], found["value"]) == (len(own), pytest.approx(roc_auc_score(own["label"], own["score"]), 1e-3))
    assert_selected_by_where(frame, found)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    shuffled = (frame.sort_values("age")[at : at + 7000] for at in range(0, len(frame), 7000))
    for source in shuffled, tmp_path / "rows.csv":
        assert fastcm.evaluate(source, search=COLUMNS, threads=3).weak_slices == [found]


@pytest.mark.parametrize(
    ("column", "weak", "value"),
    [
        (lambda own: own["shop"], lambda x: x == 3, 3),
        (lambda own: own["shop"] < 2, lambda x: x, "true"),
        (lambda own: own["city"], lambda x: x.map(x.value_counts().rank(ascending=False)) > 32, "(other)"),
        (lambda own: (own["age"] - 70).clip(lower=0), lambda x: x == 0, None),
        (lambda own: pd.to_datetime((own["age"] - 18) / 15, unit="D"), lambda x: x < "1970-01-02", None),
    ],
    ids=["number", "bool", "rare values", "mostly zero", "time"],
)
def test_each_kind_of_column(column, weak, value):
    frame = features().assign(x=column)
    frame = scored(frame, weak(frame["x"]))
    [found] = fastcm.evaluate(frame, search="x,device").weak_slices
    assert list(found["by"]) == ["x"] and value in (None, found["by"]["x"])
    assert found["rows"] == pytest.approx(weak(frame["x"]).sum(), rel=0.01)
    assert_selected_by_where(frame, found)


def test_nulls_are_a_slice_that_no_condition_selects():
    frame = features().assign(age=lambda own: own["age"].where(own["shop"] > 0))
    [found] = fastcm.evaluate(scored(frame, frame["age"].isna()), search="age,device").weak_slices
    assert (found["by"], "where" in found) == ({"age": None}, False)


def test_two_slices_are_both_found_and_one_of_by_is_not_repeated():
    frame = features()
    frame = scored(frame, (frame["shop"] == 4) | ((frame["device"] == "web") & (frame["age"] < 33)))
    for by in (), "shop":
        found = [own["by"] for own in fastcm.evaluate(frame, search=COLUMNS, by=by).weak_slices]
        assert sorted(found, key=len) == [{"shop": 4}, {"device": "web", "age": "18 to 33"}]


def test_noise_gives_none():
    found = [fastcm.evaluate(scored(features(seed, 5000)), search=COLUMNS).weak_slices for seed in range(30)]
    assert sum(map(bool, found)) <= 2


def test_a_slice_that_got_worse_under_a_candidate():
    frame = planted().assign(old=scored(features())["score"])
    frame["other"] = sigmoid(frame["noise"] - 1.6 + 1.4 * frame["label"])
    found = fastcm.compare(frame, baseline="old", candidate=["score", "other"], search=COLUMNS).findings
    [worse] = (own for own in found if own["kind"] == "worse_slice")
    assert (worse["candidate"], worse["by"]["age"]) == ("score", "63 to 78")
    assert_selected_by_where(frame, worse)


def test_a_multiclass_task():
    frame, (label, shares) = features(rows=6000), multiclass(6000)
    shares[frame["shop"] == 2] = shares[frame["shop"] == 2][::-1]
    [found] = fastcm.evaluate({**frame, "label": label, "score": shares}, search=COLUMNS).weak_slices
    assert (found["by"], found["metric"]) == ({"shop": 2}, "accuracy")


def test_only_the_findings_are_added(tmp_path):
    plain, result = (fastcm.evaluate(planted(), by="shop", **options) for options in ({}, {"search": COLUMNS}))
    ours, theirs = result.to_dict(), plain.to_dict()
    assert [key for key in ours if ours[key] != theirs[key]] == ["weak_slices", "findings"]
    assert result.table().equals(plain.table())
    assert pickle.loads(pickle.dumps(result)).to_dict() == ours
    result.save(tmp_path / "s.fcm")
    assert fastcm.load(tmp_path / "s.fcm").to_dict() == theirs
    result.report(tmp_path / "r.html")
    assert f"<li>{result.findings[0]['message']}</li>" in html.unescape((tmp_path / "r.html").read_text())


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("request", "'request': .* looks like an id"),
        ("row", "'row': .* looks like an id"),
        ("user_id", "'user_id': .* looks like an id"),
        ("score", "'score': any model looks weak"),
        ("pair", "'pair' is a list"),
        ("town", "no column 'town'"),
        (list("abcdefghijklm"), "at most 12 columns"),
    ],
)
def test_refusals(search, message):
    row = np.arange(5000)
    columns = {"request": row.astype(str), "row": row, "user_id": row // 2 * 7919, "pair": np.ones((5000, 2))}
    with pytest.raises(fastcm.InputError, match=message):
        fastcm.evaluate({**scored(features(rows=5000)), **columns}, search=search)
