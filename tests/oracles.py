"""Slow, obvious answers, from scikit-learn or from the definitions. Nothing here imports fastcm."""

import math
import struct
import warnings
from collections import defaultdict

import numpy as np
from sklearn import metrics as sk

RANKING = ("roc_auc", "average_precision", "pr_auc", "gini", "ks", "eer", "partial_auc", "partial_auc_raw")


def divide(top, bottom):
    return top / bottom if bottom else math.nan


def count_metrics(y, flagged, w=None, beta=None):
    y, flagged = np.asarray(y, bool), np.asarray(flagged, bool)
    w = np.ones(len(y)) if w is None else w
    tp, fp, fn, tn = (math.fsum(w[(y == truth) & (flagged == said)]) for said in (1, 0) for truth in (1, 0))
    total, recall, specificity = tp + fp + fn + tn, divide(tp, tp + fn), divide(tn, tn + fp)
    chance = ((tp + fn) * (tp + fp) + (tn + fp) * (tn + fn)) / total**2
    found = {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "recall": recall,
        "specificity": specificity,
        "prevalence": (tp + fn) / total,
        "selection_rate": (tp + fp) / total,
        "accuracy": (tp + tn) / total,
        "precision": divide(tp, tp + fp),
        "npv": divide(tn, tn + fn),
        "fpr": 1 - specificity,
        "fnr": 1 - recall,
        "fdr": divide(fp, tp + fp),
        "f1": divide(2 * tp, 2 * tp + fp + fn),
        "mcc": divide(tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
        "balanced_accuracy": (recall + specificity) / 2,
        "kappa": divide((tp + tn) / total - chance, 1 - chance),
        "jaccard": divide(tp, tp + fp + fn),
        "youden_j": recall + specificity - 1,
        "lr_plus": divide(recall, divide(fp, fp + tn)),
        "lr_minus": divide(1 - recall, specificity),
    }
    if beta is not None:
        found["fbeta"] = divide((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)
    return found


def ranking_metrics(y, score, w=None, max_fpr=None):
    # Ranks, because scikit-learn refuses infinities.
    score = np.unique(np.asarray(score, np.float64), return_inverse=True)[1]
    if len(set(np.asarray(y)[slice(None) if w is None else w > 0].tolist())) < 2:
        return dict.fromkeys(RANKING[: 6 if max_fpr is None else 8], math.nan)
    precision, recall, _ = sk.precision_recall_curve(y, score, sample_weight=w)
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=w, drop_intermediate=False)
    found = {
        "roc_auc": np.trapezoid(tpr, fpr),
        "average_precision": sk.average_precision_score(y, score, sample_weight=w),
        "pr_auc": -np.trapezoid(precision, recall),
        "ks": np.abs(tpr - fpr).max(),
        "eer": np.interp(1, fpr + tpr, fpr),
    }
    found["gini"] = 2 * found["roc_auc"] - 1
    if max_fpr is not None:
        found["partial_auc"] = sk.roc_auc_score(y, score, sample_weight=w, max_fpr=max_fpr)
        found["partial_auc_raw"] = (2 * found["partial_auc"] - 1) * (max_fpr - max_fpr**2 / 2) + max_fpr**2 / 2
    return found


def calibration_error(right, probability, w=None, bins=10):
    w = np.ones(len(right)) if w is None else w
    place = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probability)
    return sum(abs(np.sum((w * (probability - right))[place == at])) for at in range(bins)) / w.sum()


def probability_metrics(y, p, w=None, bins=10):
    y, p = np.asarray(y, int), np.asarray(p, np.float64)
    loss, share = sk.log_loss(y, p, sample_weight=w, labels=[0, 1]), np.average(y, weights=w)
    entropy = -share * math.log(share) - (1 - share) * math.log(1 - share) if 0 < share < 1 else 0
    return {
        "log_loss": loss,
        "brier": np.average((p - y) ** 2, weights=w),
        "normalized_entropy": divide(loss, entropy),
        "ece": calibration_error(y, p, w, bins),
        "calibration_ratio": divide(np.average(p, weights=w), share),
        "mean_score": np.average(p, weights=w),
    }


def averages(y, pred, w=None, beta=2, labels=None):
    with warnings.catch_warnings(action="ignore"):
        return {
            f"{name}_{average}": function(
                y, pred, labels=labels, average=average, sample_weight=w, zero_division=0, **extra
            )
            for average in ("macro", "micro", "weighted")
            for name, function, extra in (
                ("precision", sk.precision_score, {}),
                ("recall", sk.recall_score, {}),
                ("f1", sk.f1_score, {}),
                ("fbeta", sk.fbeta_score, {"beta": beta}),
                ("jaccard", sk.jaccard_score, {}),
            )
        }


def bins_of(y, score, budget):
    """The histogram by its definition: (lowest score, negatives, positives) of each bin, ascending."""

    def key(value, shift):
        magnitude = abs(1 - value if 0.5 < value <= 1 else value)
        return (value >= 0) + (value > 0.5) + (value > 1), struct.unpack("q", struct.pack("d", magnitude))[0] >> shift

    values = np.asarray(score, np.float64).tolist()
    shift = next(shift for shift in range(64) if len({key(value, shift) for value in set(values)}) <= budget)
    bins = defaultdict(lambda: [math.inf, 0, 0])
    for label, value in zip(y, values, strict=True):
        held = bins[key(value, shift)]
        held[0] = min(held[0], value)
        held[1 + int(label)] += 1
    return sorted(map(tuple, bins.values()))


def delong(y, *scores):
    """The AUC of each model and their covariance matrix, over all pairs of a positive and a negative."""
    y = np.asarray(y, bool)
    wins = [(s[y][:, None] > s[~y]) + (s[y][:, None] == s[~y]) / 2 for s in scores]
    by_positive, by_negative = (np.atleast_2d(np.cov([win.mean(axis=axis) for win in wins])) for axis in (1, 0))
    return np.array([win.mean() for win in wins]), by_positive / y.sum() + by_negative / (~y).sum()
