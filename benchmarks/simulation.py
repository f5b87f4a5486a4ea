"""Populations with a known truth, on which intervals and findings are tried. The tests run it with fewer draws."""

from collections import defaultdict
from functools import cache, partial

import numpy as np

import fastcm

POPULATION = 4_000_000


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def binary(rng, rows, share=0.2, gap=2.0, shift=0.0):
    """The scores are the true probabilities. `new` is another model that is just as good."""
    label = rng.random(rows) < share
    shared = rng.normal(gap * label, 0.8)
    old, new = (sigmoid(gap * rng.normal(shared, 0.6) - gap**2 / 2 + np.log(share / (1 - share)) + shift) for _ in "ab")
    return {"label": label, "score": old, "new": new}


def down_sampled(rng, rows):
    data = binary(rng, rows, 0.02)
    kept = data["label"] | (rng.random(rows) < 1 / 50)
    return {name: column[kept] for name, column in (data | {"weight": np.where(data["label"], 1, 50)}).items()}


def heavy(rng, rows):
    return binary(rng, rows) | {"weight": rng.lognormal(0, 1.5, rows), "paid": rng.lognormal(3, 2, rows)}


def tied(rng, rows):
    data = binary(rng, rows)
    return data | {name: (5 * data[name]).round() / 5.5 + 0.05 for name in ("score", "new")}


def users(rng, rows):
    """They differ in how often they click, and in how well each model knows them."""
    user = np.arange(rows) // 20
    label = rng.random(rows) < sigmoid(rng.normal(-1, 1, rows // 20))[user]
    old, new = (sigmoid(rng.normal(rng.normal(1.5, 0.7, rows // 20)[user] * (label - 0.5) - 0.5)) for _ in "ab")
    return {"label": label, "score": old, "new": new, "user": user}


def classes(rng, rows, shares):
    label = rng.choice(len(shares), rows, p=np.divide(shares, sum(shares)))
    shared = rng.normal(2.5 * (label[:, None] == np.arange(len(shares))), 0.8)
    old, new = (np.exp(rng.normal(shared, 0.6)) * np.sqrt(shares) for _ in "ab")
    return {"label": label, "score": old / old.sum(1, keepdims=True), "new": new / new.sum(1, keepdims=True)}


def labels(rng, rows, shared):
    """Six labels. `shared` is the part of the variance of each label, and of its score, that the whole row has."""
    truth, old, new = (
        np.sqrt(shared) * rng.normal(size=(rows, 1)) + np.sqrt(1 - shared) * rng.normal(size=(rows, 6)) for _ in "abc"
    )
    return {
        "label": truth > 0.6,
        "score": sigmoid(old + 2 * (truth > 0.6) - 1.3),
        "new": sigmoid(new + 2 * (truth > 0.6) - 1.3),
    }


BINARY = "roc_auc average_precision precision recall f1 mcc log_loss"
OF_CLASSES = "accuracy f1_macro balanced_accuracy mcc kappa_quadratic roc_auc_macro average_precision_macro log_loss"
OF_LABELS = "f1_micro f1_macro hamming_loss roc_auc_macro average_precision_macro"
# Each has its population, its rows, whether those are many, the options, and the metrics that are tried.
CASES = {
    "15 positives": (partial(binary, share=0.03, gap=2.5), 500, False, {}, BINARY),
    "2,000 positives": (binary, 10_000, True, {"max_fpr": 0.2}, f"{BINARY} partial_auc brier calibration_ratio"),
    "a nearly perfect model": (partial(binary, gap=4.0), 1000, False, {}, BINARY),
    "1 negative in 50 kept": (down_sampled, 20_000, False, {"weight": "weight"}, BINARY),
    "heavy weights": (heavy, 1000, False, {"weight": "weight"}, BINARY),
    "heavy weights, many rows": (heavy, 50_000, True, {"weight": "weight"}, BINARY),
    "heavy amounts": (heavy, 1000, False, {"amount": "paid"}, "amount_recall amount_precision"),
    "six distinct scores": (tied, 5000, True, {}, BINARY),
    "10 groups": (users, 200, False, {"group": "user"}, f"{BINARY} gauc mrr map"),
    "300 groups": (users, 6000, True, {"group": "user"}, f"{BINARY} gauc mrr map"),
    "3 classes": (partial(classes, shares=(3, 2, 1)), 5000, True, {}, OF_CLASSES),
    "20 classes": (partial(classes, shares=(1,) * 20), 5000, True, {}, OF_CLASSES),
    "20 classes of 20 rows": (partial(classes, shares=(1,) * 20), 400, False, {}, OF_CLASSES),
    "rare classes": (partial(classes, shares=(100,) * 3 + (1,) * 17), 1000, False, {}, OF_CLASSES),
    "unrelated labels": (partial(labels, shared=0), 3000, True, {}, OF_LABELS),
    "related labels": (partial(labels, shared=0.7), 3000, True, {}, OF_LABELS),
    "at fpr<=0.001": (binary, 10_000, False, {"threshold": "fpr<=0.001"}, "precision recall f1"),
    "at fpr<=0.05": (binary, 10_000, True, {"threshold": "fpr<=0.05"}, "recall"),
    "at precision>=0.9": (binary, 10_000, False, {"threshold": "precision>=0.9"}, "recall fpr"),
    "at recall>=0.9": (binary, 10_000, True, {"threshold": "recall>=0.9"}, "precision fpr"),
    "at top=0.05": (binary, 10_000, False, {"threshold": "top=0.05"}, "precision recall"),
}


@cache
def truth_of(case):
    population, _, _, options, _ = CASES[case]
    width = population(np.random.default_rng(0), 20)["score"][0].size if population is not down_sampled else 1
    return fastcm.evaluate(
        population(np.random.default_rng(0), POPULATION // max(width // 4, 1) // 20 * 20), **options
    ).metrics


def coverage(case, draws):
    """For each metric, and for its change between equal models: the intervals that were given, and those that cover."""
    (population, rows, _, options, names), rng = CASES[case], np.random.default_rng(1)
    truth, counts = truth_of(case), defaultdict(lambda: np.zeros(2, int))
    for _ in range(draws):
        both = fastcm.compare(population(rng, rows), baseline="new", candidate="score", ci=True, **options)
        own, deltas = both.candidate.ci, both.delta
        for name in names.split():
            for key, ends, value in (name, own.get(name), truth[name]), (f"delta.{name}", deltas[name].get("ci"), 0):
                counts[key] += (1, ends[0] <= value <= ends[1]) if ends else (0, 0)
    return dict(counts)


def drift_coverage(rows, shift, draws):
    def drift(rng, rows):
        old = fastcm.evaluate(binary(rng, rows))
        return fastcm.evaluate(binary(rng, rows, shift=shift), against=old, ci=True).drift

    rng = np.random.default_rng(1)
    truth = drift(rng, POPULATION) if shift else {"psi": 0, "ks": 0}
    found = [drift(rng, rows)["ci"] for _ in range(draws)]
    return {
        f"drift.{name}": np.array([draws, sum(own[name][0] <= truth[name] <= own[name][1] for own in found)])
        for name in ("psi", "ks")
    }


def shops(rng, rows, fall=0.0, count=10):
    """Shops that differ in their rates. Each has the ROC AUC 0.85, but shop 0 has so much less."""
    shop = rng.integers(count, size=rows)
    prior = np.linspace(-2.5, -0.5, count)[(shop + count // 2) % count]
    label = rng.random(rows) < sigmoid(prior)
    shared = rng.normal(0, 0.8, rows)

    def scores(gap):
        return sigmoid(gap * rng.normal(shared + gap * label, 0.6) - gap**2 / 2 + prior)

    # ROC AUC falls by about 0.18 for each unit of the gap.
    return {
        "label": label,
        "shop": shop,
        "old": scores(np.full(rows, 1.466)),
        "score": scores(1.466 - np.where(shop, 0, fall / 0.181)),
    }


def _weak_slice(rng, planted):
    return fastcm.evaluate(
        shops(rng, 200_000 if planted else 20_000, 0.05 * planted, 10 if planted else 100), by="shop"
    )


def _worse_slice(rng, planted):
    data = shops(rng, 200_000 if planted else 20_000, 0.05 * planted, 10 if planted else 40)
    return fastcm.compare(data, baseline="old", candidate="score", by="shop")


def _since(rng, planted):
    old, new = (shops(rng, 200_000 if planted else 20_000, fall, 10 if planted else 40) for fall in (0, 0.05 * planted))
    return fastcm.evaluate(new, by="shop", against=fastcm.evaluate(old, by="shop"))


def _month(rng, planted):
    days = (
        shops(rng, 20_000, 0.05 * planted * (day == 17), count=1) | {"half": np.arange(20_000) % 2} for day in range(30)
    )
    return fastcm.trend(
        [fastcm.evaluate(rows, by="half", tag={"day": day}) for day, rows in enumerate(days)], name="day"
    )


def _better(rng, planted):
    data = shops(rng, 20_000, -0.02 * planted, count=1)
    return fastcm.compare(data | {"third": data["old"]}, baseline="old", candidate=["score", "third"])


def _vanished(rng, planted):
    old, new = (binary(rng, 5000) | {"shop": rng.zipf(1.5, 5000) % 500} for _ in "ab")
    new["shop"][planted & (new["shop"] == 9)] = 1
    return fastcm.evaluate(new, by="shop", against=fastcm.evaluate(old, by="shop"))


def _drift(rng, planted):
    old, new = (binary(rng, 5000, shift=shift) | {"shop": rng.integers(20, size=5000)} for shift in (0, 0.5 * planted))
    return fastcm.evaluate(new, no_label=True, by="shop", against=fastcm.evaluate(old, by="shop"))


def _miscalibrated(rng, planted):
    return fastcm.evaluate(binary(rng, 50_000, 0.005, shift=0.5 * planted))


def _confused(rng, planted):
    label = rng.choice(12, 5000, p=np.arange(1, 13) / 78)
    pred = np.where(rng.random(5000) < 0.7, label, rng.permutation(label))
    return fastcm.evaluate(label=label, pred=np.where((label == 5) & (rng.random(5000) < 0.15 * planted), 6, pred))


# Each makes a result on noise or with a planted fault, which should then be its first finding.
FINDINGS = {
    "weak_slice": (_weak_slice, {"kind": "weak_slice", "by": {"shop": 0}}),
    "worse_slice, under a candidate": (_worse_slice, {"kind": "worse_slice", "by": {"shop": 0}}),
    "worse_slice, since a state": (_since, {"kind": "worse_slice", "by": {"shop": 0}}),
    "drop, on one day of thirty": (_month, {"kind": "drop", "step": "17"}),
    "better": (_better, {"kind": "better", "candidate": "score"}),
    "vanished_slice": (_vanished, {"kind": "vanished_slice", "by": {"shop": 9}}),
    "drift": (_drift, {"kind": "drift"}),
    "miscalibrated": (_miscalibrated, {"kind": "miscalibrated"}),
    "confused_pair": (_confused, {"kind": "confused_pair"}),
}


def false_alarms(case, draws):
    rng = np.random.default_rng(2)
    return sum(bool(FINDINGS[case][0](rng, False).findings) for _ in range(draws))


def found_first(case, draws):
    (result, wanted), rng = FINDINGS[case], np.random.default_rng(3)
    firsts = (next(iter(result(rng, True).findings), {}) for _ in range(draws))
    return sum(wanted.items() <= first.items() for first in firsts)
