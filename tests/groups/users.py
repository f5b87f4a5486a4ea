"""Rows of users who differ, and slow answers about them."""

import numpy as np
from sklearn.metrics import ndcg_score, roc_auc_score

from support import sigmoid


def clicks(rows=1500, users=40, seed=0, digits=1):
    """The users differ in size, and rounding ties many scores."""
    rng = np.random.default_rng(seed)
    user = (users * rng.random(rows) ** 3).astype(np.int64)
    logit = rng.normal(size=users)[user] + rng.normal(size=rows) - 1
    old, new = (sigmoid(logit + noise * rng.normal(size=rows)).round(digits).clip(0.01, 0.99) for noise in (1, 0.5))
    return {
        "label": (rng.random(rows) < sigmoid(logit)).astype(np.int8),
        "score": old,
        "new": new,
        "user": user * 2_654_435_761 - 2**33,
        "weight": rng.uniform(0.2, 3, rows),
        "device": rng.choice(["phone", "desk", "watch"], rows, p=[0.7, 0.29, 0.01]),
    }


def rows_of(data, kept):
    return {name: values[kept] for name, values in data.items()}


def hits_at(y, p, k):
    """Tied rows share their places evenly."""
    return sum(np.clip((k - (p > score).sum()) / (p == score).sum(), 0, 1) for score in p[y == 1])


def each_group(data, top_k=(), weighted=False, score="score"):
    """By metric: its value in each group, and the group's weight in the mean."""
    found = {name: [] for name in ("gauc", "gauc_macro")}
    for user in np.unique(data["user"]):
        own = rows_of(data, data["user"] == user)
        y, p, w = own["label"], own[score], own["weight"] if weighted else np.ones(len(own["label"]))
        ranks = np.unique(p, return_inverse=True)[1]
        ranked = 0 < y.sum() < len(y)
        area = roc_auc_score(y, ranks, sample_weight=w) if ranked else 0
        found["gauc"].append((area, ranked * w.sum()))
        found["gauc_macro"].append((area, ranked))
        for k in top_k:
            hits, gain = hits_at(y, p, k), ndcg_score([y], [ranks], k=k) if ranked else 1
            for name, value in (("precision", hits / k), ("recall", hits / max(y.sum(), 1)), ("ndcg", gain)):
                found.setdefault(f"{name}_at_{k}", []).append((value, y.any()))
    return {name: np.array(pairs, float).T for name, pairs in found.items()}


def group_metrics(data, top_k=(), weighted=False, score="score"):
    found = each_group(data, top_k, weighted, score)
    means = {name: values @ mass / mass.sum() if mass.any() else np.nan for name, (values, mass) in found.items()}
    return means | {"groups": found["gauc"].shape[1], "ranked_groups": found["gauc_macro"][1].sum()}
