import json

import numpy as np
import pytest

import fastcm
from harness import FASTCM, MILLION, peak_memory, predictions, sized


@pytest.mark.parametrize("case", ["100M rows", "every bin full of float64"])
def test_size_of_a_state(contest, dump, scratch, case):
    if case == "100M rows":
        result = fastcm.evaluate(dump(100)[0])
    else:
        rng, rows = np.random.default_rng(0), sized(10 * MILLION)
        result = fastcm.evaluate(label=rng.random(rows) < 0.5, score=1 + rng.random(rows))
    contest.ours(lambda: result.save(scratch / "state.fcm"))
    contest.record("size in MB", (scratch / "state.fcm").stat().st_size / 1e6, at_most=2, better="lower")
    assert fastcm.load(scratch / "state.fcm").to_dict() == result.to_dict()


def test_merging_a_year(contest, scratch):
    days, rows = sized(365, 10), sized(200_000)
    paths = [scratch / f"{day}.fcm" for day in range(days)]
    for day, path in enumerate(paths):
        label, score = predictions(rows, day)
        fastcm.evaluate(label=label, score=score).save(path)
    fifth = paths[: days // 5]
    contest.ours(lambda: fastcm.merge(paths), rounds=2)
    contest.relative_to(
        "five merges of a fifth", lambda: [fastcm.merge(fifth) for _ in range(5)], at_most=1.2, rounds=2
    )
    contest.record("seconds", contest.seconds)
    peak, output = peak_memory([*FASTCM, "merge", *paths, "--json"])
    contest.record("peak MiB", peak, better="lower")
    contest.record(
        "peak over that of a fifth", peak / peak_memory([*FASTCM, "merge", *fifth, "--json"])[0], at_most=1.2
    )
    assert json.loads(output)["rows"]["evaluated"] == days * rows


def save_days(folder, days, rows, **options):
    folder.mkdir()
    for day in range(days):
        label, score = predictions(rows, day)
        result = fastcm.evaluate(label=label, score=score, by={"slice": np.arange(rows) % 100}, **options)
        result.save(folder / f"{day}.fcm")
    return str(folder / "*.fcm")


@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_the_trend_of_a_year(contest, scratch, rows):
    days, rows = sized(365, 3), sized(rows, 2000)
    states = save_days(scratch / "fine", days, rows)
    text = contest.ours(lambda: repr(fastcm.trend(states)), rounds=2, warm=False)
    contest.relative_to("merge", lambda: repr(fastcm.merge(states)), at_most=2, rounds=2)
    assert f"{days} steps" in text
    coarse = save_days(scratch / "coarse", days, sized(20_000, 2000), bins=256, slice_bins=16)
    peaks = [peak_memory([*FASTCM, "trend", each])[0] for each in (states, coarse)]
    contest.record("peak over that with few bins", peaks[0] / peaks[1], at_most=1.25, better="lower")
