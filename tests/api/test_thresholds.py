import numpy as np
import pyarrow as pa
import pytest

import fastcm
from support import assert_same, binary, multiclass

(Y, P), RNG = binary(3000, digits=3, dtype=np.float32), np.random.default_rng(5)
TABLE = pa.table(
    {"label": Y, "score": P, "other": P**2, "key": RNG.integers(4, size=3000), "w": RNG.integers(4, size=3000)}
)
CELLS = ("tp", "fp", "fn", "tn")


@pytest.mark.parametrize("rule", ["fpr<=0.01", "precision>=0.7", "max-f1", "top=100", "top=0.2", "cost=1:5"])
@pytest.mark.parametrize("more", [{}, {"weight": "w", "bins": 64}, {"exact": True, "bins": 8}, {"direction": "lower"}])
def test_one_threshold_for_all_slices(rule, more):
    table = TABLE.set_column(1, "score", pa.array(1 - P)) if "direction" in more else TABLE
    result = fastcm.evaluate(table, by="key", threshold=rule, at=rule, **more)
    [point], found = result.operating_points, result.to_dict()
    assert (result.threshold, result.threshold_rule) == (point.threshold, rule)
    for cell in CELLS:
        assert sum(part[cell] for part in result.slices) == result[cell] == point[cell]
    for part in (found, *found["slices"]):
        assert (part["threshold"], part.pop("threshold_rule")) == (result.threshold, rule)
    assert_same(found, fastcm.evaluate(table, by="key", threshold=repr(result.threshold), at=rule, **more).to_dict())


def test_the_threshold_is_the_best_that_the_rule_allows():
    allowed = [t for t in np.unique(P) if (P[Y == 0] >= t).mean() <= 0.05]
    result = fastcm.evaluate(TABLE.to_reader(500), threshold="fpr<=0.05")
    assert result["tp"] == max((P[Y == 1] >= t).sum() for t in allowed) and result.threshold in allowed
    assert f"at threshold {result.threshold!r}, picked by fpr<=0.05" in " ".join(repr(result).split())


@pytest.mark.parametrize("more", [{}, {"group": "key"}])
def test_each_model_picks_its_own(more):
    compared = fastcm.compare(TABLE, baseline="score", candidate="other", threshold="fpr<=0.05", **more)
    assert compared.candidate.threshold == pytest.approx(compared.baseline.threshold**2)
    # The models rank alike, so they flag the same rows.
    assert compared.only_right == {"baseline": 0, "candidate": 0}
    assert compared.delta["recall"]["value"] == 0


def test_a_state_keeps_the_rule_until_it_is_merged(tmp_path):
    first = fastcm.evaluate(TABLE, threshold="max-f1")
    first.save(tmp_path / "a.fcm")
    assert fastcm.load(tmp_path / "a.fcm").threshold_rule == "max-f1"
    assert fastcm.merge([first, fastcm.evaluate(TABLE, threshold=first.threshold)]).threshold_rule is None
    with pytest.raises(fastcm.InputError, match="Pass at='max-mcc'"):
        fastcm.load(tmp_path / "a.fcm", threshold="max-mcc")


def test_refusals():
    y, p = multiclass(30)
    for call, said in (
        (lambda: fastcm.evaluate(label=[1, 0], score=[0.1, 0.9], threshold="precision>=0.9"), "No threshold on score"),
        (lambda: fastcm.evaluate(label=y, score=p, threshold="max-f1"), "needs a binary task"),
        (lambda: fastcm.evaluate("absent.parquet", pred="p", threshold="max-f1"), "scores to decide the counts"),
        (lambda: fastcm.evaluate("absent.parquet", threshold="fpr<0.1"), "not an operating point"),
        (lambda: fastcm.Evaluator(threshold="max-f1"), "takes two passes"),
    ):
        with pytest.raises(fastcm.InputError, match=said):
            call()
