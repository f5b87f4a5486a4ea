"""The laws, over every registered statistic, and a statistic that is defined here alone."""

import io
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastcm
from fastcm.formulas.catalog import CATALOG, declare
from fastcm.options.table import parse_options
from fastcm.state import file
from fastcm.state.merging import merge_states
from fastcm.statistics.contract import STATISTICS, Estimate, Summed, register
from fastcm.statistics.worst_rows import listed
from support import binary, multiclass

ROWS = 1200
(Y, P), (CLASS, SHARES) = binary(ROWS), multiclass(ROWS)
TABLE = pa.table(
    {
        "label": Y,
        "score": P,
        "class": CLASS,
        "guess": SHARES.argmax(axis=1),
        "shares": SHARES.tolist(),
        "tags": np.where(SHARES > 0.6, -1, SHARES[::-1] > 0.3).tolist(),
        "weight": np.arange(ROWS) % 4 / 3,
        "key": np.arange(ROWS) ** 2 % 7,
        "row": np.arange(ROWS),
        "spent": P * 100 + Y,
    }
)
CALLS = {
    "binary": {},
    "predictions": {"label": "class", "pred": "guess"},
    "multiclass": {"label": "class", "score": "shares", "top_k": 2},
    "multilabel": {"label": "tags", "score": "shares", "ignore_label": -1},
    "amounts": {"amount": "spent"},
    "worst rows": {"worst": 5, "keep": "row"},
    "exact": {"exact": True},
    # States add up to the whole only if no group has rows in two of them.
    "groups": {"group": "row", "top_k": 2},
    "held groups": {"group": "row", "evaluator": True},
}


class MeanSpent(Summed):
    name = "spent"

    def enabled(self, settings):
        return True

    def columns(self, options):
        return {"spent": "spent"}

    def shapes(self, settings):
        return {"total": (), "rows": ()}

    def sums(self, rows):
        return {"total": rows.total(rows.extra["spent"]), "rows": rows.counts()}

    def compute(self, part, settings, options):
        return {"mean_spent": Estimate(part["total"] / part["rows"])}


def install():
    register(MeanSpent)
    declare("mean_spent", "any task", formula="the mean of spent", prefer="", misleads="", range=(0, np.inf))


@pytest.fixture
def installed():
    install()
    yield
    del STATISTICS[MeanSpent.name], CATALOG["mean_spent"]


def saved_of(table, call):
    options = call | {"bins": 32, "slice_bins": 8}
    if not options.pop("evaluator", False):
        return fastcm.evaluate(table, **options)._evaluation.saved()
    (evaluator := fastcm.Evaluator(**options)).update(table)
    return file.Saved(*evaluator._snapshot(), parse_options({}))


def comparable(state, name):
    part = state.parts[name]
    if name == "worst_rows":
        # A row's number moves with it.
        return {"rows": np.array([(row["keep"]["row"], row["score"]) for row in listed(part)])}
    if name == "group_rows":
        return {field: values[part["group_key"].argsort()] for field, values in part.items()}
    # A row's influence on the ranking metrics is taken among the rows of its own state.
    return {field: values for field, values in part.items() if (name, field) != ("groups", "ranking")}


def assert_alike(ours, theirs, name, exact):
    assert (ours.labels, ours.slices) == (theirs.labels, theirs.slices)
    assert ours.parts[name].keys() == theirs.parts[name].keys()
    ours, theirs = comparable(ours, name), comparable(theirs, name)
    for field, array in ours.items():
        tolerance = 0 if exact else 1e-12
        np.testing.assert_allclose(array, theirs[field], tolerance, tolerance, err_msg=field, strict=True)


@pytest.mark.kernels
@pytest.mark.parametrize("name", [*(name for name in STATISTICS if name != "ties"), MeanSpent.name])
def test_the_laws(installed, name):
    """Ties need more rows than bins, so test_ties.py has theirs."""
    tried, rng = 0, np.random.default_rng(0)
    for call in (
        call | more for call in CALLS.values() for more in ({}, {"by": "key"}, {"by": "key", "weight": "weight"})
    ):
        saved = saved_of(TABLE, call)
        if name not in (whole := saved.state).parts:
            continue
        tried += 1
        exact = name in ("cells", "class_pairs", "histogram") and "weight" not in call
        file.write(saved, content := io.BytesIO())
        assert_alike(file.read(content.getvalue(), "it").state, whole, name, exact=True)
        shuffled = TABLE.take(rng.permutation(ROWS))
        assert_alike(saved_of(shuffled.to_reader(97), call).state, whole, name, exact)
        a, b, c = (saved_of(shuffled[start:stop], call).state for start, stop in ((0, 9), (9, 500), (500, ROWS)))
        if not STATISTICS[name].merges:
            assert name not in merge_states([a, b]).parts and STATISTICS[name].loss in merge_states([a, b]).notes
            continue
        for order in ([a, b, c], [c, merge_states([b, a])], [merge_states([c, a]), b]):
            assert_alike(merge_states(order), whole, name, exact)
        empty = fastcm.Evaluator()._snapshot()[0]
        assert_alike(merge_states([empty, whole]), whole, name, exact=True)
    assert tried, "Add a call that collects this statistic."


@pytest.mark.parametrize("call", ["binary", "multiclass"])
def test_a_new_statistic_reaches_every_output(installed, tmp_path, call):
    spent, keys, options = TABLE["spent"].to_numpy(), TABLE["key"].to_numpy(), CALLS[call] | {"by": "key"}
    for number, part in enumerate((TABLE[:500], TABLE[500:])):
        pq.write_table(part, tmp_path / f"{number}.parquet")
        fastcm.evaluate(part, **options).save(tmp_path / f"{number}.fcm")
    gates = {"require": "mean_spent>0", "require_each": "mean_spent>1000"}
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        pooled = fastcm.evaluate(tmp_path / "*.parquet", executor=pool, **options, **gates)
    for result in (pooled, fastcm.merge(tmp_path / "*.fcm", **gates)):
        found = result.to_dict()
        assert found["metrics"]["mean_spent"] == pytest.approx(spent.mean())
        assert [part["metrics"]["mean_spent"] for part in found["slices"]] == pytest.approx(
            [spent[keys == key].mean() for key in np.unique(keys)]
        )
        assert [check["verdict"] for check in found["checks"]] == ["pass"] + ["fail"] * len(found["slices"])
        assert "mean_spent" in result.table()["metric"].to_pylist()
