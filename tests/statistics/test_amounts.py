import numpy as np
import pytest

import fastcm
from support import assert_metrics, binary, multiclass

(Y, P), RNG = binary(600, digits=1), np.random.default_rng(0)
AMOUNT, WEIGHT, KEY = (
    RNG.lognormal(3, 1, 600) * (RNG.random(600) < 0.9),
    RNG.integers(3, size=600),
    RNG.integers(3, size=600),
)


def expected(rows, flagged, money):
    cells = {"tp": flagged & (Y == 1), "fp": flagged & (Y == 0), "fn": ~flagged & (Y == 1), "tn": ~flagged & (Y == 0)}
    sums = {f"{name}_amount": money[rows & cell].sum() for name, cell in cells.items()}
    tp, fp, fn, _ = sums.values()
    return sums | {"amount_recall": tp / (tp + fn), "amount_precision": tp / (tp + fp)}


@pytest.mark.kernels
@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("pred", [None, P > 0.6])
def test_the_sums_of_each_cell(weight, pred):
    money, flagged = AMOUNT * (1 if weight is None else weight), P >= 0.3 if pred is None else pred
    options = {"label": Y, "score": P, "pred": pred, "weight": weight, "amount": AMOUNT, "threshold": 0.3}
    assert_metrics(fastcm.evaluate(**options), expected(KEY >= 0, flagged, money))
    for part in fastcm.evaluate(**options, by={"key": KEY}).slices:
        assert_metrics(part, expected(part.by["key"] == KEY, flagged, money))


def test_amounts_are_saved_merged_gated_and_compared(tmp_path):
    evaluator = fastcm.Evaluator()
    for number, rows in enumerate((KEY == 0, KEY > 0)):
        fastcm.evaluate(label=Y[rows], score=P[rows], amount=AMOUNT[rows]).save(tmp_path / f"{number}.fcm")
        evaluator.update(label=Y[rows], score=P[rows], amount=AMOUNT[rows])
    merged = fastcm.merge(tmp_path / "*.fcm", ci=True, require=["amount_recall>=0.2", "fn_amount<=1"])
    whole = expected(KEY >= 0, P >= 0.5, AMOUNT)
    assert_metrics(merged, whole)
    assert_metrics(evaluator.result(), whole)
    assert [check["verdict"] for check in merged.checks] == ["pass", "fail"]
    # Amounts weigh the rows, and so have the interval of weights.
    assert merged.ci["amount_recall"] == pytest.approx(
        fastcm.evaluate(label=Y, score=P, weight=AMOUNT, ci=True).ci["recall"]
    )
    compared = fastcm.compare(label=Y, baseline=P, candidate=P**2, amount=AMOUNT)
    change = expected(KEY >= 0, P**2 >= 0.5, AMOUNT)["fn_amount"] - whole["fn_amount"]
    assert compared.delta["fn_amount"]["value"] == pytest.approx(change)
    with pytest.raises(fastcm.InputError, match="amount= is given in one"):
        fastcm.merge([tmp_path / "0.fcm", fastcm.evaluate(label=Y, score=P)])


@pytest.mark.parametrize(
    ("bad", "said"), [(-1, "has the amount -1"), (np.inf, "has the amount inf"), (np.nan, "is null")]
)
def test_a_bad_amount_is_named(bad, said):
    with pytest.raises(fastcm.InputError, match=f"column 'amount', row 2 {said}"):
        fastcm.evaluate(label=[0, 1, 1], score=[0.1, 0.2, 0.9], amount=[1.0, bad, 2.0])


def test_refusals():
    y, p = multiclass(30)
    with pytest.raises(fastcm.InputError, match="amount= needs a binary task"):
        fastcm.evaluate(label=y, score=p, amount=y)
    with pytest.raises(fastcm.InputError, match="needs amount="):
        fastcm.evaluate("absent.parquet", require="amount_recall>0.5")
