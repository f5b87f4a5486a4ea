"""Seeded tables to join, and pandas' join of them."""

import numpy as np
import pandas as pd

from support import binary

KEYS = {
    "integer": lambda ids: ids - 50,
    # Neighbours that float64 cannot tell apart.
    "large": lambda ids: ids + 2**62,
    "text": lambda ids: np.char.add("user ", ids.astype(str)),
    "time": lambda ids: np.datetime64("2026-12-24", "ms") + 250 * ids,
}


def dumps(seed=0, key="integer", rows=600):
    """Scores, in which keys repeat; and labels in another order. Each has null keys, and keys that the other lacks."""
    rng = np.random.default_rng(seed)
    label, score = binary(rows, seed)
    labels = pd.DataFrame(
        {"id": KEYS[key](np.arange(rows)), "label": label, "shop": rng.choice(["a", "b", None], rows)}
    )
    labels = labels.assign(weight=rng.integers(4, size=rows), user=rng.integers(40, size=rows) + 2**60)
    labels["new"] = np.clip(score + rng.normal(0, 0.1, rows), 0, 1).astype("f4")
    scores = pd.DataFrame({"id": labels["id"], "score": score, "country": rng.choice(["BR", "US"], rows)})
    scores, labels = scores.sample(rows, replace=True, random_state=seed), labels.sample(frac=0.8, random_state=seed)
    nullable = {"id": "Int64"} if key in ("integer", "large") else {}
    scores, labels = (frame.astype(nullable).reset_index(drop=True) for frame in (scores, labels))
    for frame in scores, labels:
        frame.loc[rng.integers(len(frame), size=5), "id"] = None
    return scores, labels


def merged(scores, labels, on="id"):
    """The left join and its counts. Left to itself, pandas would match a null with a null."""
    keyed = labels.dropna(subset=on).astype({"label": "Int8", "user": "Int64"})
    joined = scores.merge(keyed.assign(place=np.arange(len(keyed))), "left", on, validate="many_to_one")
    matched = int(joined["place"].count())
    counts = {"matched": matched, "unmatched": len(scores) - matched, "unused": len(labels) - joined["place"].nunique()}
    return joined.drop(columns="place"), counts


def apart(result):
    """A result's JSON without the joins, and the counts of each."""
    found = result.to_dict()
    for side in "baseline", "candidate":
        found.get(side, {}).pop("joins", None)
    return found, [{key: join[key] for key in ("matched", "unmatched", "unused")} for join in found.pop("joins")]
