"""Quick forms of `benchmarks/simulation.py`. The limits allow for the noise of so few draws."""

import pytest

import simulation

QUICK = [
    "15 positives",
    "1 negative in 50 kept",
    "heavy weights",
    "heavy amounts",
    "20 classes of 20 rows",
    "rare classes",
    "at fpr<=0.001",
    "10 groups",
]


@pytest.fixture(autouse=True)
def smaller_population(monkeypatch):
    monkeypatch.setattr(simulation, "POPULATION", 1_000_000)


@pytest.mark.parametrize("case", QUICK)
def test_the_intervals_that_are_given_cover(case):
    counts = simulation.coverage(case, 120)
    assert any(given for given, _ in counts.values())
    assert {name: covered for name, (given, covered) in counts.items() if covered < 0.88 * given} == {}


def test_the_intervals_of_drift_cover():
    assert all(covered >= 0.88 * given for given, covered in simulation.drift_coverage(200, 0.5, 100).values())


@pytest.mark.parametrize("case", simulation.FINDINGS)
def test_noise_has_few_findings_and_a_planted_fault_comes_first(case):
    draws = 3 if "thirty" in case else 30
    assert simulation.false_alarms(case, draws) <= draws // 10
    assert simulation.found_first(case, 3) == 3
