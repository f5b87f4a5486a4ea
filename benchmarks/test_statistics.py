"""What intervals and comparisons cost, and whether they keep their stated level."""

import numpy as np
import pytest
import rapidstats

import fastcm
import simulation
from harness import MILLION, predictions, sized, write_dump


def test_intervals_add_little(contest, dump):
    path, rows = dump(50)
    ours = contest.ours(lambda: fastcm.evaluate(path, ci=True).to_dict(), rows, rounds=10)
    plain = contest.relative_to("no intervals", lambda: fastcm.evaluate(path).to_dict(), at_most=1.2, rounds=10)
    assert ours["ci"]["roc_auc"][0] < plain["metrics"]["roc_auc"] < ours["ci"]["roc_auc"][1]


def test_compare(contest, scratch):
    def with_challenger(label, score):
        return {"label": label, "score": score, "challenger": score * (0.7 + 0.3 * np.roll(score, 1))}

    rows = sized(50 * MILLION)
    path = write_dump(scratch / "dump.parquet", rows, with_challenger)
    ours = contest.ours(lambda: fastcm.compare(path, baseline="score", candidate="challenger").to_dict(), rows)
    one = contest.relative_to("one evaluation", lambda: fastcm.evaluate(path).to_dict(), at_most=5)
    assert ours["baseline"]["metrics"] == pytest.approx(one["metrics"])


def test_leaderboard(contest, scratch):
    names = [f"challenger{number}" for number in range(1, 5)]

    def with_challengers(label, score):
        others = {name: score * (0.7 + 0.3 * np.roll(score, shift)) for shift, name in enumerate(names, 1)}
        return {"label": label, "score": score, **others}

    rows = sized(20 * MILLION)
    path = write_dump(scratch / "dump.parquet", rows, with_challengers)
    five = contest.ours(lambda: fastcm.compare(path, baseline="score", candidate=names).to_dict(), rows)
    two = contest.relative_to(
        "two models", lambda: fastcm.compare(path, baseline="score", candidate=names[0]).to_dict(), at_most=3
    )
    ours, alone = (comparison["delta"]["roc_auc"] for comparison in (five["candidates"][0], two))
    assert ours["ci"] == pytest.approx(alone["ci"])


def test_against_the_bootstrap(contest):
    label, score = predictions(sized(MILLION, 2000))
    lower, upper = contest.ours(lambda: fastcm.evaluate(label=label, score=score, ci=True).ci["roc_auc"], len(label))
    bootstrap = rapidstats.Bootstrap(iterations=1000, seed=1)
    theirs = contest.faster_than(
        "rapidstats' bootstrap", lambda: bootstrap.roc_auc(label, score), at_least=100, rounds=1
    )
    assert [theirs[0], theirs[2]] == pytest.approx([lower, upper], abs=(upper - lower) / 8)


@pytest.mark.parametrize("case", simulation.CASES)
def test_coverage(contest, case, monkeypatch):
    monkeypatch.setattr(simulation, "POPULATION", sized(simulation.POPULATION))
    draws, rows_are_many = sized(1000, 2), simulation.CASES[case][2]
    counts = contest.ours(lambda: simulation.coverage(case, draws), rounds=1, warm=False)
    for name, (given, covered) in counts.items():
        if given:
            contest.record(f"coverage of {name}", covered / given, 0.92, 0.99 if rows_are_many else None)
        if given < draws:
            contest.record(f"share of {name} that is withheld", 1 - given / draws)
    assert any(given for given, _ in counts.values())


@pytest.mark.parametrize(("rows", "shift"), [(100, 0), (100, 1), (5000, 0.3)])
def test_coverage_of_drift(contest, rows, shift, monkeypatch):
    monkeypatch.setattr(simulation, "POPULATION", sized(simulation.POPULATION))
    counts = contest.ours(lambda: simulation.drift_coverage(rows, shift, sized(1000, 2)), rounds=1, warm=False)
    for name, (given, covered) in counts.items():
        contest.record(f"coverage of {name}", covered / given, 0.92, 0.99 if rows > 100 else None)
        assert given


@pytest.mark.parametrize("case", simulation.FINDINGS)
def test_findings(contest, case):
    on_noise, planted = sized(200, 1), sized(100, 1)
    alarms = contest.ours(lambda: simulation.false_alarms(case, on_noise), rounds=1, warm=False)
    contest.record("results on noise with a finding", alarms / on_noise, at_most=0.05)
    contest.record("planted faults that come first", (found := simulation.found_first(case, planted)) / planted, 0.95)
    assert found
