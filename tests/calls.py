"""One call for each feature and each kind of result, on the same made-up rows."""

from functools import cache

import numpy as np
import pyarrow as pa

import fastcm


@cache
def rows(seed=1, count=1500):
    rng = np.random.default_rng(seed)
    y, kind = rng.random(count) < 0.3, rng.integers(3, size=count)
    logit, odds = 2.0 * y - 1.5 + rng.normal(size=count), np.exp(rng.normal(size=(count, 3)) + 1.5 * np.eye(3)[kind])
    other = odds * np.exp(rng.normal(0, 0.5, odds.shape))
    return pa.table(
        {
            "label": y,
            "score": 1 / (1 + np.exp(-logit)),
            "new": 1 / (1 + np.exp(-logit - rng.normal(0, 0.5, count))),
            "third": 1 / (1 + np.exp(-logit - y)),
            "kind": kind,
            "guess": odds.argmax(axis=1),
            "other_guess": other.argmax(axis=1),
            "shares": (odds / odds.sum(axis=1, keepdims=True)).tolist(),
            "other_shares": (other / other.sum(axis=1, keepdims=True)).tolist(),
            "tags": (odds * rng.lognormal(size=odds.shape) > 2).tolist(),
            "weight": 3 * rng.random(count),
            "paid": rng.lognormal(3, 1, count),
            "shop": rng.choice(np.array(["north", "south", None]), count).tolist(),
            "user": rng.integers(100, size=count),
        }
    )


def evaluate(seed=1, **keywords):
    return fastcm.evaluate(rows(seed), **keywords)


CLASSES = {"label": "kind", "score": "shares"}
CALLS = {
    "plain": lambda: evaluate(),
    "points": lambda: evaluate(at=["fpr<=0.1", "top=0.1", "cost=1:5", "precision>=1"], beta=2, max_fpr=0.2, ci=True),
    "slices": lambda: evaluate(by=["shop", "paid:20"], weight="weight", ci=True, simultaneous=True, bins=64),
    "amounts": lambda: evaluate(
        amount="paid", gains=4, calibration=3, worst=2, keep="user", tag={"model": "v2"}, ci=True
    ),
    "chosen": lambda: evaluate(by="shop", metrics="recall,roc_auc,gap.recall", threshold="fpr<=0.1", sort="recall"),
    "groups": lambda: evaluate(group="user", top_k=2, amount="paid", at="max-f1", max_fpr=0.3, ci=True),
    "retrieval": lambda: evaluate(relevance="kind", group="user", top_k=2, ci=True),
    "answers": lambda: evaluate(label="label", pred="guess", classes="0,1", background=0, ci=True),
    "tags": lambda: fastcm.evaluate([["war", "art"], [], ["art"]], pred=[["art"], ["law"], ["art"]]),
    "images": lambda: fastcm.evaluate(
        np.reshape(rows()["kind"], (1, -1)), np.transpose(rows()["shares"].to_pylist())[None], class_axis=1
    ),
    "unlabelled": lambda: evaluate(no_label=True, by="shop", against=evaluate(2, by="shop")),
    "against": lambda: evaluate(
        by="shop",
        against=evaluate(2, by="shop"),
        ci=True,
        require=["delta.roc_auc>=-5%", "ratio.fpr>=0.1", "recall[fpr<=0.1]>=0.9", "drift.psi<1"],
        require_each="f1>=0.6",
    ),
    "joined": lambda: fastcm.evaluate(
        {"id": np.arange(1500), "score": rows()["score"]},
        join={"late": {"id": np.arange(100, 1600), "label": np.roll(rows()["label"], -100)}},
        on="id",
        drop_missing=True,
    ),
    "searched": lambda: fastcm.evaluate(
        rows().set_column(1, "score", [np.where(np.array(rows()["kind"]) == 2, rows(2)["score"], rows()["score"])]),
        search="kind,shop,paid",
    ),
    "predictions": lambda: evaluate(label="kind", pred="guess", class_names="a,b,c", ci=True),
    "multiclass": lambda: evaluate(**CLASSES, top_k=2, by="paid:20", at="max-f1"),
    "multilabel": lambda: evaluate(label="tags", score="shares", ci=True),
    "comparison": lambda: fastcm.compare(rows(), baseline="score", candidate="new", by="shop", require="delta.f1>=0"),
    "compared groups": lambda: fastcm.compare(rows(), baseline="score", candidate="new", group="user"),
    "compared classes": lambda: fastcm.compare(rows(), label="kind", baseline="shares", candidate="other_shares"),
    "compared predictions": lambda: fastcm.compare(
        rows(), label="kind", baseline="guess", candidate="other_guess", predictions=True
    ),
    "leaderboard": lambda: fastcm.compare(
        rows(), baseline="score", candidate=["new", "third"], by="paid:20", metrics="roc_auc,f1", require="f1>=0.5"
    ),
    "trend": lambda: fastcm.trend([evaluate(seed, by="paid:20") for seed in (1, 2, 3)], metrics="roc_auc,recall"),
}
