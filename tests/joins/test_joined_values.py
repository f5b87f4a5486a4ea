"""A join gives what pandas' left join gives."""

import json
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import fastcm
from joins.dumps import KEYS, apart, dumps, merged
from support import assert_same, binary, command, multiclass

pytestmark = pytest.mark.kernels
ON = {"on": "id", "drop_missing": True}


def assert_joins(scores, labels, source=None, join=None, function=fastcm.evaluate, **options):
    joined, counts = merged(scores, labels)
    ours = function(scores if source is None else source, join=labels if join is None else join, **ON, **options)
    found, joins = apart(ours)
    assert joins == [counts]
    assert_same(found, function(joined, drop_missing=True, **options).to_dict(), exact=False)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("seed", range(3))
def test_random_tables(key, seed):
    assert_joins(*dumps(seed, key), by=["shop", "country,shop"], weight="weight")


@pytest.mark.parametrize(
    "options",
    [
        {"group": "user", "ci": True},
        {"where": ["shop=a", "country=BR", "weight>=1", "user!=1152921504606846977"]},
        {"exact": True, "at": "max-f1", "require": "roc_auc>=0.6"},
        {"threshold": "fpr<=0.2", "by": "weight:2"},
        {"search": "shop,country,weight"},
        {"function": fastcm.compare, "baseline": "score", "candidate": "new", "by": "shop"},
    ],
    ids=lambda options: ",".join(options),
)
def test_with_other_options(options):
    assert_joins(*dumps(), **options)


def test_rows_that_do_not_fit_in_memory():
    scores, labels = dumps(rows=150_000)
    joined, counts = merged(scores, labels)
    found, joins = apart(fastcm.evaluate(scores, join=labels, memory="1MB", threads=3, by="shop", **ON))
    assert joins == [counts]
    assert_same(found, fastcm.evaluate(joined, by="shop", drop_missing=True).to_dict())


SOURCES = {
    "dict": lambda frame, _: dict(zip(frame.columns, pa.table(frame).columns, strict=True)),
    "generator": lambda frame, _: (frame[at : at + 70] for at in range(0, len(frame), 70)),
    "lazy": lambda frame, _: pl.from_pandas(frame).lazy(),
    "relation": lambda frame, _: duckdb.connect().from_arrow(pa.table(frame)),
    "reader": lambda frame, _: pa.table(frame).to_reader(100),
    "dataset": lambda frame, _: pyarrow.dataset.dataset(pa.table(frame)),
    "csv": lambda frame, path: frame.to_csv(path, index=False) or path,
    "json": lambda frame, path: frame.to_json(path, orient="records", lines=True, double_precision=15) or path,
}


@pytest.mark.parametrize("kind", SOURCES)
def test_any_source_on_either_side(kind, tmp_path):
    scores, labels = dumps(key="large")
    scores["score"] = scores["score"].round(6)
    assert_joins(scores, labels, join=SOURCES[kind](labels, tmp_path / "l"), by="shop")
    assert_joins(scores, labels, source=SOURCES[kind](scores, tmp_path / "s"), by="shop")


@pytest.mark.parametrize("key", KEYS)
def test_files_of_one_source_may_differ_in_type(key, tmp_path):
    scores, labels = dumps(key=key)
    labels = labels.sort_values("shop", na_position="first")
    labels[:50].assign(shop=None).to_parquet(tmp_path / "0.parquet")
    labels[50:200].to_csv(tmp_path / "1.csv", index=False)
    labels[200:].astype({"label": float, "weight": "f4"}).to_parquet(tmp_path / "2.parquet")
    assert_joins(scores, labels, join=tmp_path, by="shop", weight="weight", group="user")


def test_a_key_of_two_columns():
    scores, labels = (frame.assign(a=frame["id"] % 7, b=(frame["id"] // 7).astype("string")) for frame in dumps())
    joined, counts = merged(scores, labels.drop(columns="id"), ["a", "b"])
    found, joins = apart(fastcm.evaluate(scores, join=labels, on="a,b", drop_missing=True))
    assert (joins, found["metrics"]) == ([counts], fastcm.evaluate(joined, drop_missing=True).to_dict()["metrics"])


def test_vectors_and_several_joins():
    label, shares = multiclass(classes=5)
    order = np.random.default_rng(0).permutation(len(label))
    nothing = {"id": [-1], "p": pa.nulls(1)}
    join = {
        "model": [nothing, {"id": order, "p": shares[order]}],
        "truth": {"id": order[::-1], "y": label[order[::-1]]},
    }
    found, joins = apart(fastcm.evaluate({"id": np.arange(300)}, join=join, on="id", label="y", score="model.p"))
    assert [join["unused"] for join in joins] == [1, 0]
    assert_same(found, fastcm.evaluate(label=label, score=shares).to_dict())


@pytest.mark.parametrize(("positive", "absent"), [(1, 0), (True, "false"), ("fraud", "fine")])
def test_the_absent_label(positive, absent):
    label, score = binary()
    listed = {"id": np.flatnonzero(label), "label": [positive] * label.sum()}
    call = {"join": listed, "on": "id", "absent_label": absent, "positive": positive}
    result = fastcm.evaluate({"id": np.arange(400), "score": score}, **call, where="label!=2")
    assert result.to_dict()["metrics"] == fastcm.evaluate(label=label, score=score).to_dict()["metrics"]


def test_a_null_label_is_not_an_absent_one():
    scores, labels = {"id": [1, 2, 3], "score": [0.9, 0.5, 0.1]}, {"id": [1, 2], "label": [1, None]}
    found = fastcm.evaluate(scores, join=labels, absent_label=0, **ON).to_dict()
    assert (found["rows"]["dropped"], found["confusion_matrix"]["counts"]) == (1, [[1, 0], [0, 1]])


def test_a_night_with_no_clicks_gets_its_numbers(tmp_path):
    (clicks := tmp_path / "clicks.csv").write_text("id,label\n")
    result = fastcm.evaluate({"id": [1, 2], "score": [0.9, 0.1]}, join=clicks, on="id", absent_label=0)
    assert (result["fpr"], apart(result)[1]) == (0.5, [{"matched": 0, "unmatched": 2, "unused": 0}])


def test_worst_rows_name_the_main_sources_rows():
    scores, labels = dumps()
    ours = fastcm.evaluate(scores, join=labels, worst=3, keep="shop,user", **ON).worst_rows
    assert ours == fastcm.evaluate(merged(scores, labels)[0], worst=3, keep="shop,user", drop_missing=True).worst_rows


def test_the_counts_are_in_every_output_and_add_up_in_a_merge(tmp_path):
    scores, labels = dumps()
    counts = merged(scores, labels)[1]
    (tmp_path / "late/day=1").mkdir(parents=True)
    labels.to_parquet(tmp_path / "late/day=1/part.parquet")
    for night in "ab":
        scores.to_parquet(tmp_path / night)
        outputs = ["--save", f"{night}.fcm", "--report", "r.html", "--junit", "j.xml", "--markdown", "m.md"]
        outputs += ["--prometheus", "m.prom", "--table", "t.csv"]
        run = command("eval", night, "--join", "late/day=1", "--on", "id", "--drop-missing", *outputs, cwd=tmp_path)
    told = "late: {matched} matched, {unmatched} unmatched, {unused} unused".format(**counts)
    for text in " ".join(run.stdout.split()), (tmp_path / "r.html").read_text(), (tmp_path / "m.md").read_text():
        assert told in text
    assert f'name="joins.late.unused" value="{counts["unused"]}"' in (tmp_path / "j.xml").read_text()
    assert f'fastcm_joins_matched{{rule="late"}} {counts["matched"]}.0' in (tmp_path / "m.prom").read_text()
    assert pd.read_csv(tmp_path / "t.csv").set_index("metric")["value"]["joins.unmatched"] == counts["unmatched"]
    both = pickle.loads(pickle.dumps(fastcm.merge([tmp_path / "a.fcm", tmp_path / "b.fcm"])))
    assert apart(both)[1] == [{fate: 2 * rows for fate, rows in counts.items()}]


def test_the_same_rows_with_another_models_dump_are_a_baseline(tmp_path):
    scores, labels = dumps()
    labels.dropna(subset="id").to_parquet(tmp_path / "labels")
    for name, sign in ("old", -1), ("new", 1):
        scores.drop_duplicates("id").assign(score=lambda own, sign=sign: 0.5 + sign * (own["score"] - 0.5)).to_parquet(
            tmp_path / name
        )
    old = fastcm.evaluate(tmp_path / "labels", join=tmp_path / "old", **ON)
    new = fastcm.evaluate(tmp_path / "labels", join=tmp_path / "new", against=old, **ON)
    assert new.to_dict()["delta"]["roc_auc"]["value"] == pytest.approx(new["roc_auc"] - old["roc_auc"])


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin", "file:///dev/stdin"])
def test_a_pipe_on_either_side(pipe, tmp_path):
    scores, labels = dumps()
    scores.to_parquet(tmp_path / "scores")
    labels.to_parquet(tmp_path / "labels")
    expected = fastcm.evaluate(merged(scores, labels)[0], drop_missing=True)["roc_auc"]
    for piped, call in (labels, ["scores", "--join", pipe]), (scores, [pipe, "--join=labels", "--label=labels.label"]):
        run = command(
            "eval", *call, "--on=id", "--drop-missing", "--json", input=piped.to_csv(index=False), cwd=tmp_path
        )
        assert json.loads(run.stdout)["metrics"]["roc_auc"] == expected


@pytest.mark.parametrize("label", ["label", "late.label"])
def test_lists_of_tags_are_joined(label):
    ours = pa.table({"id": [1, 2, 3], "pred": [["a"], ["a", "b"], []]})
    late = pa.table({"id": [3, 2, 1], "label": [["b"], ["a", "b"], ["a"]]})
    call = {"join": {"late": late}, "on": "id", "label": label, "pred": "pred"}
    assert fastcm.evaluate(ours, classes=["a", "b"], **call)["f1_micro"] == pytest.approx(6 / 7)
    with pytest.raises(fastcm.InputError, match="Name every tag"):
        fastcm.evaluate(ours, **call)
