"""What the findings name, and what they leave alone. `tests/formulas/test_simulations.py` has their rates."""

import numpy as np
import pytest

import fastcm
from simulation import binary, shops


def told(result):
    return [(each["kind"], each.get("by"), each.get("step")) for each in result.findings]


def test_true_probabilities_have_no_weak_slice_though_each_is_below_the_whole():
    result = fastcm.evaluate(shops(np.random.default_rng(0), 400_000), by=["shop", "score:0.1:0.5"])
    assert max(part["roc_auc"] for part in result.slices) < result["roc_auc"] - 0.01
    assert result.findings == result.weak_slices == []
    assert "No findings. Looked for weak slices (about 0.0" in repr(result)


def test_a_weak_slice_is_set_against_the_others_by_their_rows():
    result = fastcm.evaluate(shops(np.random.default_rng(0), 100_000, fall=0.08), by="shop")
    [finding], others = result.findings, result.slices[1:]
    expected = np.average([part["roc_auc"] for part in others], weights=[part.rows["evaluated"] for part in others])
    assert (finding["by"], finding["value"]) == ({"shop": 0}, result.slices[0]["roc_auc"])
    assert finding["reference"] == pytest.approx(expected) == result.weak_slices[0]["reference"]


def test_what_is_sure_but_small_is_no_finding():
    assert fastcm.evaluate(shops(np.random.default_rng(0), 2_000_000, fall=0.006, count=2), by="shop").findings == []


def test_a_slice_that_lost_comes_before_a_whole_that_gained():
    rng = np.random.default_rng(0)
    data = binary(rng, 100_000) | {"shop": np.arange(100_000) % 10}
    data["new"] = rng.normal(np.where(data["shop"] == 3, 1.4, 2.4) * data["label"])
    assert told(fastcm.compare(data, baseline="score", candidate="new", by="shop"))[:2] == [
        ("worse_slice", {"shop": 3}, None),
        ("better", None, None),
    ]


@pytest.mark.parametrize("bad_days", [[5], [5, 6, 7], [5, 6, 7, 8, 9]])
def test_a_trend_names_the_drop_once_and_never_the_recovery(bad_days):
    rng = np.random.default_rng(0)
    days = (shops(rng, 20_000, 0.06 * (day in bad_days), count=1) for day in range(10))
    trend = fastcm.trend([fastcm.evaluate(rows, tag={"day": day}) for day, rows in enumerate(days)], name="day")
    assert [each for each in told(trend) if each[0] != "drift"] == [("drop", None, "5")]


def test_a_trend_notices_a_slice_that_vanished():
    rng = np.random.default_rng(0)
    days = [fastcm.evaluate(binary(rng, 3000) | {"shop": np.arange(3000) % count}, by="shop") for count in (3, 3, 2)]
    assert told(fastcm.trend(days)) == [("vanished_slice", {"shop": 2}, "result 3")]


def test_a_merge_has_the_findings_of_one_scan():
    data = shops(np.random.default_rng(0), 60_000, fall=0.1)
    halves = [fastcm.evaluate({name: own[start::2] for name, own in data.items()}, by="shop") for start in (0, 1)]
    assert fastcm.merge(halves).findings == fastcm.evaluate(data, by="shop").findings != []
