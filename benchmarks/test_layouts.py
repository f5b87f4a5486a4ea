"""The headline: whole evaluations of folders as four writers leave them, against pyarrow, DuckDB and scikit-learn."""

from statistics import geometric_mean

import pytest

import fastcm
import peers
from gil import held_share
from harness import CORES, best_time
from layouts import CLASS_COLUMNS, CLASS_SCORES, LAYOUTS

COLUMNS = ("label", "score", "weight", "country", "device")


def evaluate(folder, threads=CORES, **options):
    return fastcm.evaluate(folder, **{"label": "label", "score": "score"} | options, threads=threads).to_dict()


@pytest.mark.parametrize(("keys", "at_most"), [([], 1.3), (["country"], 2.5)], ids=["whole", "by country"])
def test_layouts(contest, layout, keys, at_most):
    folders = {name: layout(name, COLUMNS) for name in LAYOUTS}
    all_rows = sum(rows for _, rows in folders.values())
    contest.ours(lambda: [evaluate(folder, by=keys) for folder, _ in folders.values()], all_rows, rounds=1)
    over_decode, over_duckdb = [], []
    for name, (folder, rows) in folders.items():
        ours, result = best_time(lambda folder=folder: evaluate(folder, by=keys), rounds=7)
        decode, decoded = best_time(lambda folder=folder: peers.decode(folder, ["label", "score"], keys), rounds=7)
        query, counts = best_time(lambda folder=folder: peers.duckdb_group_by(folder, keys), rounds=3)
        assert result["rows"]["evaluated"] == decoded == counts["rows"].sum() == rows
        assert result["metrics"]["tp"] + result["metrics"]["fn"] == counts["positives"].sum()
        over_decode.append(ours / decode)
        over_duckdb.append(query / ours)
        contest.record(f"{name}: rows a second", rows / ours)
        contest.record(f"{name}: time over pyarrow's decode", over_decode[-1])
        contest.record(f"{name}: speed-up over DuckDB", over_duckdb[-1])
        if not keys:
            sorting, auc = best_time(lambda folder=folder: peers.scikit_learn_on(folder), rounds=1)
            assert result["metrics"]["roc_auc"] == pytest.approx(auc, abs=1e-5)
            contest.record(f"{name}: speed-up over scikit-learn", sorting / ours)
    contest.record("time over decode, geometric mean", geometric_mean(over_decode), at_most=at_most, better="lower")
    contest.record("least speed-up over DuckDB", min(over_duckdb), at_least=2, better="higher")


@pytest.mark.parametrize("name", ["spark", "pandas"])
@pytest.mark.parametrize(
    ("options", "values", "keys"),
    [({"weight": "weight"}, ["weight"], []), ({"by": ["country", "device"]}, [], ["country", "device"])],
    ids=["weights", "two by"],
)
def test_more_columns(contest, layout, name, options, values, keys):
    folder, rows = layout(name, COLUMNS)
    result = contest.ours(lambda: evaluate(folder, **options), rows)
    decoded = contest.relative_to("pyarrow's decode", lambda: peers.decode(folder, ["label", "score", *values], keys))
    assert result["rows"]["evaluated"] == decoded == rows


@pytest.mark.parametrize("name", ["spark", "pandas"])
def test_ten_class_columns(contest, layout, name):
    folder, rows = layout(name, CLASS_COLUMNS, millions=4)
    options = {"label": "class", "score": list(CLASS_SCORES), "classes": list(range(len(CLASS_SCORES)))}
    result = contest.ours(lambda: evaluate(folder, **options), rows)
    decoded = contest.relative_to("pyarrow's decode", lambda: peers.decode(folder, CLASS_COLUMNS))
    assert result["rows"]["evaluated"] == decoded == rows


@pytest.mark.parametrize("case", ["one file", "spark", "spark by country"])
def test_gil_share(contest, dump, layout, case):
    source, rows = dump(50) if case == "one file" else layout("spark", COLUMNS)
    keys = ["country"] * case.endswith("country")
    result = contest.ours(lambda: evaluate(source, threads=1, by=keys), rows, rounds=1)
    assert result["rows"]["evaluated"] == rows
    share = held_share(lambda: evaluate(source, threads=1, by=keys))
    contest.record("share of the time that holds the GIL", share, at_most=0.05, better="lower")


@pytest.mark.parametrize("keys", [[], ["country"]], ids=["whole", "by country"])
def test_findings(contest, layout, keys):
    folder, rows = layout("spark", COLUMNS)
    contest.ours(lambda: evaluate(folder, by=keys), rows)
    times = []
    for result in (fastcm.evaluate(folder, by=keys) for _ in range(3)):
        assert result.metrics
        times.append(best_time(lambda result=result: result.findings, rounds=1)[0])
    contest.record("share of the time for findings", min(times) / contest.seconds, at_most=0.05, better="lower")
