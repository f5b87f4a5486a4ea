import numpy as np
import pytest

import fastcm
from support import binary


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("digits", "bins"), [(None, None), (1, None), (None, 64)])
def test_each_band_is_exact_for_its_threshold(weighted, digits, bins):
    (y, p), rng = binary(1000, digits=digits), np.random.default_rng(1)
    w, key = rng.uniform(0.1, 3, 1000) if weighted else np.ones(1000), rng.integers(3, size=1000)
    result = fastcm.evaluate(label=y, score=p, weight=w if weighted else None, by={"key": key}, gains=10, bins=bins)
    assert result.to_dict()["gains"] == result.gains
    for part, rows in [(result, key >= 0), *((part, key == part.by["key"]) for part in result.slices)]:
        assert 5 <= len(part.gains) <= 10
        above = np.zeros(1000, bool)
        for band in part.gains:
            down_to = rows & (p >= band["threshold"])
            own, above = down_to & ~above, down_to
            share, recall = w[down_to].sum() / w[rows].sum(), (w * y)[down_to].sum() / (w * y)[rows].sum()
            expected = {"threshold": p[own].min(), "rows": w[own].sum(), "positives": (w * y)[own].sum()}
            expected |= {"rate": np.average(y[own], weights=w[own]), "share": share, "recall": recall}
            assert band == pytest.approx(expected | {"lift": recall / share})
        assert (above == rows).all()


def test_bands_are_even_and_a_heavy_tie_does_not_swallow_the_top():
    y, p = binary(1000)
    assert [band["rows"] for band in fastcm.evaluate(label=y, score=p, gains=10).gains] == [100] * 10
    tied = np.where(p < np.sort(p)[-40], 0, p)
    assert [band["rows"] for band in fastcm.evaluate(label=y, score=tied, gains=10).gains] == [40, 960]


def test_gains_come_from_a_saved_state_and_reach_the_terminal_and_the_plots(tmp_path):
    y, p = binary()
    fastcm.evaluate(label=y, score=p).save(tmp_path / "a.fcm")
    result = fastcm.load(tmp_path / "a.fcm", gains=4)
    assert result.gains == fastcm.evaluate(label=y, score=p, gains=4).gains
    assert repr(result.gains[0]["threshold"]) in repr(result)
    assert "Lift" in {axes.get_title(side) for axes in result.plot().axes for side in ("left", "center")}


def test_with_no_positive_the_lift_is_undefined():
    [band] = fastcm.evaluate(label=[0, 0], score=[0.2, 0.2], gains=3).to_dict()["gains"]
    assert (band["rate"], band["recall"], band["lift"]) == (0, None, None)


def test_gains_need_scores():
    with pytest.raises(fastcm.InputError, match="gains= needs scores"):
        fastcm.evaluate(label=[0, 1], pred=[0, 1], gains=3)
