"""One result of each kind, with the names and the sizes that strain a page."""

import numpy as np

import fastcm
from support import sigmoid

ROWS = 6000
LONG = "customer_support/billing/refund_requested_after_the_trial_ended_"
CLASSES = [LONG + "monthly", LONG + "yearly", "請求に関するお問い合わせと返金のご依頼について", "配送の遅延", "other"]
WORDS = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
PLACES = ["Germany", "United Kingdom of Great Britain and Northern Ireland", "東京都千代田区丸の内一丁目", "US"]
MODELS = ["gradient_boosted_trees_2026_03_retrained_with_new_features", "新しいモデル", "small"]


def scored(seed=0, skill=2.0):
    """The models do worse in the second place."""
    rng = np.random.default_rng(seed)
    label, place = (rng.random(ROWS) < 0.2).astype(int), rng.integers(len(PLACES), size=ROWS)
    logit = rng.normal(np.where(place == 1, 0.8, skill) * label - 2.3)
    data = {"label": label, "score": sigmoid(logit), "country": np.array(PLACES)[place]}
    data |= {"shop": rng.integers(40, size=ROWS), "user": rng.integers(300, size=ROWS), "age": rng.normal(0, 9, ROWS)}
    data |= {"amount": rng.lognormal(9, 1, ROWS), "note": np.array(CLASSES)[rng.integers(5, size=ROWS)]}
    gains = zip(MODELS, (0.4, 0.05, -0.4), strict=True)
    return data | {name: sigmoid(rng.normal(logit + gain * label, 0.3)) for name, gain in gains}


def classified(names, weight=1):
    rng = np.random.default_rng(1)
    truth = rng.integers(len(names), size=ROWS // 2)
    data = {"label": np.array(names)[truth], "country": rng.choice(PLACES, len(truth))}
    for model, skill in (("score", 2), ("new", 2.3)):
        odds = np.exp(rng.normal(skill * (truth[:, None] == np.arange(len(names)))))
        data[model] = odds / odds.sum(axis=1, keepdims=True)
    return data | {"weight": np.full(len(truth), weight)}


def small():
    return fastcm.evaluate(scored(), by="country")


def binary():
    """With every section that a result can have."""
    earlier = fastcm.evaluate(scored(1, 2.5), by=["country", "shop"])
    options = {"at": ["precision>=0.8", "max-f1"], "gains": 5, "amount": "amount", "worst": 3, "keep": "note"}
    options |= {"require": "delta.roc_auc>=-0.01", "require_each": "roc_auc>=0.7", "tag": {"model": MODELS[0]}}
    return fastcm.evaluate(scored(), by=["country", "shop"], ci=True, against=earlier, **options)


def named_binary():
    data = scored()
    data |= {"label": np.array(CLASSES[:2])[data["label"]], "weight": np.full(ROWS, 123_457)}
    return fastcm.evaluate(data, positive=CLASSES[1], weight="weight", group="user")


def multiclass():
    return fastcm.evaluate(classified(CLASSES), classes=CLASSES, by="country", ci=True)


def words():
    return fastcm.evaluate(classified(WORDS), classes=WORDS)


def many_classes():
    names = [f"{word} {number}" for word in WORDS for number in range(3)]
    return fastcm.evaluate(classified(names, 45_381), classes=names, weight="weight")


def multilabel():
    rng = np.random.default_rng(2)
    score = rng.random((1000, len(CLASSES)))
    data = {"label": (rng.random(score.shape) < score).astype(int), "score": score, "country": rng.choice(PLACES, 1000)}
    return fastcm.evaluate(data, class_names=CLASSES, by="country")


def comparison():
    return fastcm.compare(scored(), baseline="score", candidate=MODELS[0], by="country", require="delta.roc_auc>0")


def class_comparison():
    return fastcm.compare(classified(CLASSES), baseline="score", candidate="new", classes=CLASSES)


def leaderboard():
    return fastcm.compare(scored(), baseline="score", candidate=MODELS, by="country")


def checkpoints():
    data, names = (
        scored(),
        [f"runs/2026-03/gradient_boosted_trees/seed_{seed}/final_calibrated_score" for seed in range(3)],
    )
    return fastcm.compare(
        data | dict(zip(names, map(data.get, MODELS), strict=True)), baseline="score", candidate=names
    )


def fraud():
    return fastcm.evaluate(scored(), amount="amount", by="country", require="amount_recall>0.5")


def trend():
    steps = [
        fastcm.evaluate(
            scored(day, 2 - 0.6 * (day == 4)), by="country", tag={"run": f"nightly-run-2026-03-{day + 1:02}"}
        )
        for day in range(5)
    ]
    return fastcm.trend(steps, name="run", ci=True, metrics=["roc_auc", "average_precision", "recall", "log_loss"])
