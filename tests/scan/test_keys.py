"""The slices depend on the keys' values, not on their format or on how the rows are split."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from sklearn import metrics

import fastcm

rng = np.random.default_rng(0)
LABEL, SCORE, OTHER = np.arange(240) // 4 % 2, rng.random(240), rng.random(240)
# Four keys that fill a quarter of the rows each, and the slice of each.
CASES = [
    (["1", "2", "1.0", "2.0"], [1, 2, 1, 2]),
    (["1", "NA", "EU", "NA"], ["1", "NA", "EU", "NA"]),
    (["NA", "", "1", "2"], [None, None, 1, 2]),
    (["007", "7", "7.0", "07"], ["007", "7", "7", "07"]),
    (["1.10", "1.1", "2", "2.0"], ["1.10", "1.1", "2", "2"]),
]
cases = pytest.mark.parametrize(("keys", "slices"), CASES)


def write(folder, keys, files):
    folder.mkdir()
    lines = [f"{y},{p},{q},{key}\n" for y, p, q, key in zip(LABEL, SCORE, OTHER, np.repeat(keys, 60), strict=True)]
    for number, part in enumerate(np.array_split(lines, files)):
        (folder / f"{number}.csv").write_text("label,score,other,key\n" + "".join(part))
    return sorted(folder.iterdir())


def areas(slices, score=SCORE):
    masks = {key: np.repeat([each == key for each in slices], 60) for key in slices}
    return pytest.approx({key: metrics.roc_auc_score(LABEL[mask], score[mask]) for key, mask in masks.items()})


def found(result):
    assert len({part.by["key"] for part in result.slices}) == len(result.slices)
    return {part.by["key"]: part["roc_auc"] for part in result.slices}


@cases
@pytest.mark.parametrize("files", [1, 2, 4])
def test_files_updates_and_saved_states(keys, slices, files, tmp_path):
    paths = write(tmp_path / "rows", keys, files)
    evaluator = fastcm.Evaluator(by="key")
    for path in paths:
        evaluator.update(path)
        fastcm.evaluate(path, by="key").save(tmp_path / f"{path.stem}.fcm")
    assert found(fastcm.evaluate(paths, by="key")) == areas(slices)
    assert found(evaluator.result()) == areas(slices)
    assert found(fastcm.merge(str(tmp_path / "*.fcm"))) == areas(slices)


@cases
def test_second_passes(keys, slices, tmp_path):
    paths = write(tmp_path / "rows", keys, 4)
    assert found(fastcm.evaluate(paths, by="key", exact=True, slice_bins=16)) == areas(slices)
    compared = fastcm.compare(paths, baseline="other", candidate="score", by="key").to_dict()
    assert {part["by"]["key"]: part["candidate"]["metrics"]["roc_auc"] for part in compared["slices"]} == areas(slices)


def test_formats_agree(tmp_path):
    paths = write(tmp_path / "rows", ["1.0", "2.0", "1", "2"], 1)
    for name, keys in ("whole", [1, 2]), ("float", [1.0, 2.0]), ("text", ["1.0", "2"]):
        paths.append(tmp_path / f"{name}.parquet")
        pq.write_table(pa.table({"label": [0, 1], "score": [0.2, 0.7], "key": keys}), paths[-1])
    merged = fastcm.merge([fastcm.evaluate(path, by="key") for path in paths])
    assert [part.rows["evaluated"] for part in merged.slices] == [123, 123]


def test_a_baseline_with_other_spellings_is_matched(tmp_path):
    baseline = fastcm.evaluate(write(tmp_path / "old", ["1.0", "2.0", "3.0", "NA"], 1), by="key")
    result = fastcm.evaluate(write(tmp_path / "new", ["1", "2", "3", ""], 1), by="key", against=baseline)
    assert [part.delta["roc_auc"]["value"] for part in result.slices] == [0] * 4


TYPED_KEYS = {
    "date": [date(2026, 12, 23), date(2026, 12, 24)],
    "time": [datetime(2026, 12, 24), datetime(2026, 12, 24, 18, 30, 0, 500_000)],
    "zoned time": [datetime(2026, 12, 24, hour, tzinfo=UTC) for hour in (0, 18)],
    "bool": [True, False],
    "float": [1.0, 12345678.0],
}


@pytest.mark.parametrize("kind", TYPED_KEYS)
def test_a_key_is_the_same_in_every_format(kind, tmp_path):
    table = pa.table({"label": [0, 0, 1, 1], "score": SCORE[:4], "key": TYPED_KEYS[kind] * 2})
    frame = table.to_pandas()
    pq.write_table(table, tmp_path / "typed.parquet")
    pq.write_table(table.set_column(2, "key", [list(map(str, frame["key"]))]), tmp_path / "text.parquet")
    frame.to_csv(tmp_path / "pandas.csv")
    frame.to_parquet(tmp_path / "folders", partition_cols=["key"])
    csv.write_csv(table, tmp_path / "arrow.csv")
    pl.from_arrow(table).write_csv(tmp_path / "polars.csv")
    pl.from_arrow(table).write_ndjson(tmp_path / "polars.jsonl")
    result = fastcm.evaluate(tmp_path, by="key", group="key")
    assert (result["groups"], [part.rows["evaluated"] for part in result.slices]) == (2, [14, 14])


@pytest.mark.parametrize(
    "ids",
    [
        [2**63 + 1, 2**63 + 2, 5],
        [2**60 + 1, 2**60 + 2, np.nan],
        [2**60 + 1, 2**60 + 2, 5.0],
        [Decimal(2**60 + 1), Decimal(2**60 + 2), 5],
    ],
)
@pytest.mark.parametrize("form", ["list", "objects", "JSON"])
def test_long_ids_of_python_stay_distinct(ids, form, tmp_path):
    source = {"label": [0, 1, 1], "score": [0.1, 0.9, 0.8], "id": ids if form == "list" else np.array(ids, object)}
    if form == "JSON":
        source = tmp_path / "a.jsonl"
        source.write_text("".join(json.dumps({"label": 1, "score": 0.5, "id": id}, default=int) + "\n" for id in ids))
    slices = fastcm.evaluate(source, by="id", group="id", drop_missing=True).to_dict()["slices"]
    assert {str(each["by"]["id"]) for each in slices} >= {str(ids[0]), str(ids[1])}


def test_long_ids_that_came_as_floats_are_refused():
    with pytest.raises(fastcm.InputError, match="too large for float64"):
        fastcm.evaluate({"label": [0, 1], "score": [0.1, 0.9], "id": [2.0**60, 5]}, group="id")
