"""`--search`: its time beside a run by country, as whole commands; its memory; and how often it finds a cross."""

import json

import numpy as np
import pyarrow as pa

import fastcm
from harness import FASTCM, MILLION, TINY, peak_memory, sized, write_dump
from layouts import Clicks, sigmoid

COLUMNS = "country,device,amount,age,hour,system,is_new,tenure"


def features(rows, seed):
    clicks, rng = Clicks(rows, seed, 1), np.random.default_rng([seed, 1])
    found = {name: clicks.column(name) for name in ("country", "device", "amount")}
    found |= {"age": rng.uniform(18, 78, rows).round(1), "hour": rng.integers(24, size=rows)}
    found["system"] = pa.array(list("abcde")).take(rng.choice(5, rows, p=[0.08, 0.12, 0.2, 0.3, 0.3]))
    return found | {"is_new": rng.random(rows) < 0.2, "tenure": rng.exponential(300, rows).astype(np.float32)}


def test_eight_columns(contest, scratch):
    seeds, rows = iter(range(1000)), sized(20 * MILLION)
    path = write_dump(
        scratch / "dump.parquet",
        rows,
        lambda label, score: {"label": label, "score": score} | features(len(label), next(seeds)),
    )
    command = [*FASTCM, "eval", path, "--json"]
    peak, output = contest.ours(lambda: peak_memory([*command, "--search", COLUMNS]), rows, rounds=2)
    contest.relative_to("a run by country", lambda: peak_memory([*command, "--by", "country"]), at_most=10)
    contest.record("peak MiB", peak, at_most=1024, better="lower")
    assert json.loads(output)["weak_slices"] == []


def test_a_planted_cross_comes_first(contest):
    def comes_first(seed):
        """8% of the rows by a quarter, whose ROC AUC is 0.756 against 0.856."""
        columns, rng = features(rows := sized(MILLION), seed), np.random.default_rng([seed, 2])
        label, weak = rng.random(rows) < 0.05, (np.asarray(columns["system"]) == "a") & (columns["age"] >= 63)
        score = sigmoid(rng.normal(size=rows) - 3.5 + label * np.where(weak, 0.98, 1.5))
        found = fastcm.evaluate(columns | {"label": label, "score": score}, search=COLUMNS).weak_slices
        return [own.get("where") for own in found[:1]] == [["age>=63", "system=a"]]

    share = contest.ours(lambda: np.mean(list(map(comes_first, range(2 if TINY else 20)))), rounds=1, warm=False)
    contest.record("share of runs", share, at_least=0.95, better="higher")
