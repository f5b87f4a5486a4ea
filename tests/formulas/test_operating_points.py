import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastcm
import oracles
from support import assert_metrics, binary, seeds

# What each rule asks of a threshold's metrics, and what it then makes greatest.
RULES = {
    "precision>=0.7": (lambda m, _: m["precision"] >= 0.7, lambda m, _: m["tp"]),
    "fpr<=0.1": (lambda m, _: m["fp"] / (m["fp"] + m["tn"]) <= 0.1, lambda m, _: m["tp"]),
    "recall>=0.8": (lambda m, _: m["recall"] >= 0.8, lambda m, _: 0),
    "recall>=1": (lambda m, _: m["fn"] == 0, lambda m, _: 0),
    "max-f1": (lambda m, _: True, lambda m, _: round(m["f1"], 13)),
    "max-mcc": (lambda m, _: not math.isnan(m["mcc"]), lambda m, _: round(m["mcc"], 13)),
    "max-youden": (lambda m, _: True, lambda m, _: round(m["youden_j"], 13)),
    "top=0.25": (lambda m, _: 3 * (m["tp"] + m["fp"]) >= m["fn"] + m["tn"], lambda m, _: 0),
    "cost=0.1:0.3": (lambda m, _: True, lambda m, _: -Fraction(m["fp"] + 3 * m["fn"])),
    "threshold=0.45": (lambda _, t: t >= 0.45, lambda _, t: -t),
}


@given(seeds, st.booleans(), st.sampled_from([8, 1000]))
def test_each_rule_picks_what_a_search_of_the_thresholds_picks(seed, weighted, bins):
    y, p = binary(60, seed, digits=2)
    w = np.random.default_rng(seed).integers(1, 5, 60) / 4 if weighted else None
    r = fastcm.evaluate(label=y, score=p, weight=w, at=list(RULES), bins=bins)
    at = {t: oracles.count_metrics(y, p >= t, w) for t in [*r.curve()["threshold"].to_pylist(), math.inf]}
    for point in r.operating_points:
        allows, merit = RULES[point.rule]
        held = [t for t in at if t < math.inf or point.rule.startswith("cost")]
        best = max((t for t in held if allows(at[t], t)), key=lambda t: (merit(at[t], t), t), default=None)
        assert point.threshold == best, point.rule
        if best is not None:
            assert_metrics(point, at[best])


def test_lift_cost_and_a_rule_out_of_reach():
    r = fastcm.evaluate(
        label=[0, 1, 1, 0, 0, 0], score=[0.9, 0.8, 0.7, 0.3, 0.2, 0.1], at=["top=0.5", "cost=2:5", "precision>=0.9"]
    )
    top, cost, unreached = r.operating_points
    assert (top["lift"], cost["cost"]) == (2, 2)
    assert unreached.to_dict()["threshold"] is None
    assert unreached.undefined["recall"] == "no threshold satisfies the rule"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_a_reported_threshold_gives_its_counts_again(dtype):
    y, p = binary(5000, dtype=dtype)
    for point in fastcm.evaluate(label=y, score=p, at=list(RULES), bins=100).operating_points:
        again = fastcm.evaluate(label=y, score=p, threshold=repr(point.threshold))
        assert again.confusion_matrix == point.confusion_matrix
