"""What intervals and comparisons cost, and whether they keep their stated level."""

import numpy as np
import pytest
import rapidstats
from scipy import integrate, stats

import fastcm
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


# The population: 2% positives, whose scores are N(GAP, 1) among negatives' N(0, 1).
SHARE, GAP, THRESHOLD, ROWS = 0.02, 2.0, 1.8, 20_000


def population():
    def flagged(threshold):
        return SHARE * stats.norm.sf(threshold - GAP), (1 - SHARE) * stats.norm.sf(threshold)

    tp, fp = flagged(THRESHOLD)
    fn, tn = SHARE - tp, 1 - SHARE - fp
    return {
        "roc_auc": stats.norm.cdf(GAP / np.sqrt(2)),
        "average_precision": integrate.quad(
            lambda t: flagged(t)[0] / sum(flagged(t)) * stats.norm.pdf(t - GAP), -8, 12
        )[0],
        "precision": tp / (tp + fp),
        "recall": tp / SHARE,
        "f1": 2 * tp / (2 * tp + fp + fn),
        "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * SHARE * (1 - SHARE) * (tn + fn)),
    }


def sample(rng, fold):
    """Labels and weights, with one negative in `fold` kept."""
    label = rng.random(ROWS) < SHARE
    label = label[label | (rng.random(ROWS) < 1 / fold)]
    return {"label": label, "weight": None if fold == 1 else np.where(label, 1, fold)}


@pytest.mark.parametrize("fold", [1, 5, 50])
def test_coverage(contest, fold):
    truth, trials = population(), sized(2000, 20)

    def simulate():
        rng, covered = np.random.default_rng(fold), dict.fromkeys(truth, 0)
        for _ in range(trials):
            rows = sample(rng, fold)
            found = fastcm.evaluate(**rows, score=rng.normal(GAP * rows["label"]), threshold=THRESHOLD, ci=True).ci
            for name, value in truth.items():
                covered[name] += name in found and found[name][0] <= value <= found[name][1]
        return covered

    for name, count in contest.ours(simulate, rounds=1, warm=False).items():
        contest.record(f"coverage of {name}", count / trials, at_least=0.92, at_most=0.98)
        assert count > trials / 2


@pytest.mark.parametrize("fold", [1, 5, 50])
def test_false_alarms_of_the_paired_tests(contest, fold):
    trials = sized(1500, 20)

    def simulate():
        rng, rejected = np.random.default_rng(fold), dict.fromkeys(("roc_auc", "accuracy", "log_loss", "brier"), 0)
        for _ in range(trials):
            rows = sample(rng, fold)
            shared = rng.normal(GAP * rows["label"], 0.8) - THRESHOLD
            deltas = fastcm.compare(
                **rows, baseline=rng.normal(shared, 0.6), candidate=rng.normal(shared, 0.6), logits=True
            ).delta
            for name in rejected:
                rejected[name] += deltas[name]["p_value"] < 0.05
        return rejected

    for name, count in contest.ours(simulate, rounds=1, warm=False).items():
        contest.record(f"rejections by {name}", count / trials, at_least=0.03, at_most=0.07)
        assert count < trials / 2
