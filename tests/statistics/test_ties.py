"""A heavy tie needs no setting: it is found, and parts its bin in the result, in saved states and in merges."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fastcm
from support import assert_same, binary, multiclass

ROWS = 300_000


def night(seed, ties=(0.3234,), rows=ROWS):
    y, p = binary(rows, seed)
    for at, tie in enumerate(ties):
        p[at::7] = tie
    return pa.table({"label": y, "score": p, "k": np.arange(rows) % 3, "w": np.random.default_rng(seed).random(rows)})


def assert_tight(result, table, weight=None, width=3e-4):
    y, p, w = (table[name].to_numpy() if name else None for name in ("label", "score", weight))
    for name, oracle in (("roc_auc", roc_auc_score), ("average_precision", average_precision_score)):
        low, high = result.bounds[name]
        assert low - 1e-12 <= oracle(y, p, sample_weight=w) <= high + 1e-12
        assert high - low < width


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("ties", [(0.3234,), (0.3, 0.3 + 1e-9), (0.25, 0.9)])
def test_the_bounds_are_tight_with_no_option(ties, weight):
    table = night(0, ties)
    result = fastcm.evaluate(table, by="k", weight=weight)
    assert_tight(result, table, weight)
    assert_tight(result.slices[1], table.filter(pa.compute.field("k") == 1), weight, 2e-3)
    assert [warning["code"] for warning in result.warnings] == ["heavy_tie"]
    assert f"--pin {ties[0]}" in result.warnings[0]["message"]
    curve = fastcm.evaluate(table).curve().to_pandas().set_index("threshold")
    for threshold in curve.index[np.abs(curve.index - ties[0]).argsort()[:3]]:
        assert curve.loc[threshold, ["tp", "fp"]].sum() == (table["score"].to_numpy() >= threshold).sum()


def test_one_pass_and_streams_keep_wide_bounds_that_hold():
    table = night(0)
    for result in (fastcm.evaluate(table, one_pass=True), fastcm.evaluate(table.to_reader())):
        assert_tight(result, table, width=0.05)
        assert [warning["code"] for warning in result.warnings] == ["wide_bounds"]


def test_order_threads_and_engines_change_nothing():
    table = night(1)
    whole = fastcm.evaluate(table, by="k", threads=1)
    assert_same(fastcm.evaluate(table.sort_by("score").to_batches(7000), by="k"), whole)
    with ThreadPoolExecutor(2) as executor:
        assert_same(fastcm.evaluate(table, by="k", executor=executor), whole)


def test_states_merge_and_stay_tight(tmp_path):
    # The last has so few rows that its tie has a bin to itself.
    nights = [night(1), night(2), night(3, rows=2000)]
    for day, table in enumerate(nights):
        fastcm.evaluate(table, by="k").save(tmp_path / f"{day}.fcm")
    merged = fastcm.merge(str(tmp_path / "*.fcm"))
    assert_same(merged, fastcm.evaluate(pa.concat_tables(nights), by="k"))
    assert_tight(merged, pa.concat_tables(nights))
    gates = fastcm.evaluate(night(4), against=merged, require=["delta.roc_auc>=-0.005", "delta.roc_auc>=0.005"])
    assert [check["verdict"] for check in gates.checks] == ["pass", "fail"]


def test_a_merge_with_another_tie_or_none_still_holds_the_exact_value():
    nights = [night(1), night(2, (0.3235,)), night(3, ())]
    assert_tight(fastcm.merge(map(fastcm.evaluate, nights)), pa.concat_tables(nights), width=0.01)


def test_classes_and_compared_models():
    y, p = multiclass(60_000, 3)
    p[::5] = 0.3, 0.3, 0.4
    low, high = fastcm.evaluate(label=y, score=p).bounds["roc_auc_macro"]
    assert high - 1e-3 < low <= roc_auc_score(y, p, multi_class="ovr") <= high
    table = night(1).append_column("new", night(1, (0.4,))["score"])
    both = fastcm.compare(table, baseline="score", candidate="new")
    assert np.ptp(both.delta["roc_auc"]["bounds"]) < 3e-4
