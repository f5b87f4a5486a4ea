"""`--group` against DuckDB and polars, which rank each user's rows; and in little memory."""

import json

import duckdb
import numpy as np
import polars as pl
import pytest

import fastcm
from harness import CORES, FASTCM, MILLION, TINY, peak_memory, sized, write_dump

COLUMNS = ("label", "score", "user_id")
LITTLE_MEMORY = ["--json", "--memory", "1MB" if TINY else "200MB"]


def duckdb_gauc(folder):
    """A row's average rank lies halfway between the first and the last of its ties."""
    query = """
        with ranked as (
            select user_id, label, (rank() over own + count(*) over own) / 2 as rank from read_parquet(?)
            window own as (partition by user_id order by score)
        ), users as (select count(*) as n, sum(label) as p, sum(label * rank) as ranks from ranked group by user_id)
        select sum((ranks - p * (p + 1) / 2) / (p * (n - p)) * n) / sum(n) from users where 0 < p and p < n
    """
    with duckdb.connect(config={"threads": CORES}) as connection:
        return connection.execute(query, [str(folder / "*.parquet")]).fetchall()[0][0]


def polars_gauc(folder):
    label, score, n, p, ranks = map(pl.col, ("label", "score", "n", "p", "ranks"))
    sums = {"n": pl.len().cast(pl.Float64), "p": label.sum(), "ranks": (score.rank("average") * label).sum()}
    users = pl.scan_parquet(folder / "*.parquet").group_by("user_id").agg(**sums).filter(p > 0, p < n)
    return users.select(((ranks - p * (p + 1) / 2) / (p * (n - p)) * n).sum() / n.sum()).collect().item()


def test_gauc(contest, layout):
    folder, rows = layout("spark", COLUMNS)
    ours = contest.ours(lambda: fastcm.evaluate(folder, group="user_id").to_dict()["metrics"]["gauc"], rows)
    for name, peer in (("DuckDB", duckdb_gauc), ("polars", polars_gauc)):
        theirs = contest.faster_than(name, lambda peer=peer: peer(folder), at_least=6, rounds=2)
        assert theirs == pytest.approx(ours, rel=1e-11)


def test_users_in_little_memory(contest, layout):
    folder, rows = layout("spark", COLUMNS, 100)
    command = [*FASTCM, "eval", folder, "--group", "user_id", *LITTLE_MEMORY]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=600, better="lower")
    assert json.loads(output)["metrics"]["groups"] == pytest.approx(rows / 20, rel=1e-3)


def test_one_group_with_half_the_rows_and_one_for_each_other_row(contest, scratch):
    written = 0

    def columns(label, score):
        nonlocal written
        user = np.arange(written, written := written + len(label))
        return {"label": label, "score": score, "user_id": np.where(user % 2, user, 0)}

    path = write_dump(scratch / "dump.parquet", rows := sized(100 * MILLION), columns)
    command = [*FASTCM, "eval", path, "--group", "user_id", *LITTLE_MEMORY]
    peak, output = contest.ours(lambda: peak_memory(command), rows, rounds=1, warm=False)
    contest.record("peak MiB", peak, at_most=600, better="lower")
    metrics = json.loads(output)["metrics"]
    assert (metrics["groups"], metrics["ranked_groups"]) == (rows // 2 + 1, 1)
    assert metrics["gauc"] == pytest.approx(metrics["roc_auc"], abs=0.02)
