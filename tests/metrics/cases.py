"""Random calls of every function: small, so that ties, absent classes and one class are common."""

from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

ALPHABETS = [
    np.arange(5),
    np.arange(5),
    np.arange(5, dtype=np.int8),
    np.arange(5, dtype=np.uint16),
    np.arange(5, dtype=np.float32),
    np.array([-1, 1, 2, 3, 4]),
    np.array([1.0, 2.0, 65.0, 300.0, 1e6]),
    np.array([-(10**12), 3, 7, 10**15, 10**18]),
    np.array([False, True]),
    np.array(["ant", "bee", "cat", "dog", "émeu"]),
    np.array(["0", "1", "10", "2", "b"], object),
]
AVERAGES = [None, "micro", "macro", "weighted", "samples"]
FLAGS = [True, False]
CURVES = ("curve", "at_thresholds")
ROW_RANKS = ("coverage", "label_ranking", "dcg", "ndcg")


class Case:
    """The labels of a problem, and the means to draw whatever goes with them."""

    def __init__(self, seed, tasks=("binary", "multiclass", "multilabel")):
        self.rng = np.random.default_rng(seed)
        self.task = self.pick(tasks)
        self.rows = self.pick([1, 2, 3, 5, 8, 20, 20, 70])
        self.classes = self.pick(ALPHABETS)[: 2 if self.task == "binary" else self.pick([3, 4, 5])]
        if self.task == "multilabel":
            self.classes = np.arange(self.pick([2, 3, 4]))

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def options(self, **choices):
        """Give about half of the options, and leave the rest at their defaults."""
        return {name: self.pick(values) for name, values in choices.items() if self.rng.random() < 0.55}

    def wrap(self, array, column=True):
        if array.ndim == 2:
            return self.pick([np.asarray, np.asfortranarray, np.ndarray.tolist, pd.DataFrame])(array)
        kinds = [np.asarray, np.asarray, np.ndarray.tolist, self.series, lambda values: values.repeat(2)[::2]]
        kinds += [lambda values: pl.Series(values.tolist())]
        return self.pick(kinds + [lambda values: values[:, None], pd.DataFrame] * column)(array)

    def series(self, values):
        return pd.Series(values, index=self.rng.permutation(len(values)))

    def target(self, may_be_sparse=False):
        if self.task == "multilabel":
            marks = self.rng.random((self.rows, len(self.classes))) < self.pick([0.1, 0.5, 0.9])
            marks = marks.astype(self.pick([int, bool, float]))
            if may_be_sparse and self.rng.random() < 0.25:
                return self.pick([sparse.csr_array, sparse.csc_matrix])(marks)
            return self.wrap(marks)
        shares = self.rng.dirichlet(np.full(len(self.classes), self.pick([0.3, 5, 5])))
        labels = self.rng.choice(self.classes, self.rows, p=shares)
        if self.rng.random() < 0.1:
            return self.pick([pd.Series.convert_dtypes, lambda series: series.astype("category")])(pd.Series(labels))
        return self.wrap(labels)

    def weights(self):
        kinds = [self.rng.random(self.rows), self.rng.integers(0, 3, self.rows), np.full(self.rows, 0.1)]
        kinds += [self.rng.random(self.rows) * (self.rng.random(self.rows) < 0.6)]
        return [self.wrap(weights, column=False) for weights in kinds if weights.any()]

    def subsets(self):
        some = self.rng.permutation(self.classes)[: self.rng.integers(1, len(self.classes) + 1)]
        return [self.classes, self.classes.tolist(), some, some.tolist()]

    def positives(self):
        return [*self.classes.tolist()[:2] * 3, 1, 9, "absent"]

    def scores(self, columns=None):
        shape = self.rows if columns is None else (self.rows, columns)
        kinds = [self.rng.random(shape), self.rng.normal(size=shape).round(), self.rng.random(shape, np.float32)]
        kinds += [self.rng.integers(-2, 3, shape), self.rng.random(shape).round(1).astype(np.float16)]
        return self.wrap(self.pick(kinds))

    def probabilities(self):
        mass = self.pick([self.rng.random, lambda shape: self.rng.integers(0, 3, shape)])(
            (self.rows, len(self.classes))
        )
        mass[mass.sum(axis=1) == 0] = 1
        shares = mass / (mass.sum(axis=1, keepdims=True) if self.rng.random() < 0.9 else 3)
        shares = shares.astype(self.pick([np.float64, np.float64, np.float32]))
        return self.wrap(shares[:, 1] if self.task == "binary" and self.rng.random() < 0.7 else shares)


def _hard_call(name, case):
    labels, zero_division = case.subsets(), ["warn", 0, 1.0, nan]
    per_class = {"labels": labels, "pos_label": case.positives(), "zero_division": zero_division}
    choices = {
        "accuracy_score": {"normalize": FLAGS},
        "zero_one_loss": {"normalize": FLAGS},
        "hamming_loss": {},
        "matthews_corrcoef": {},
        "balanced_accuracy_score": {"adjusted": FLAGS},
        "confusion_matrix": {"labels": labels, "normalize": ["true", "pred", "all"]},
        "multilabel_confusion_matrix": {"labels": labels, "samplewise": FLAGS},
        "cohen_kappa_score": {
            "labels": labels,
            "weights": ["linear", "quadratic"],
            "replace_undefined_by": [0.0, -1.0],
        },
        "class_likelihood_ratios": {"labels": labels, "replace_undefined_by": [1.0, {"LR+": inf, "LR-": 0.5}]},
        "classification_report": {
            "labels": labels,
            "target_names": [[f"the class named {label}" for label in case.classes]],
            "digits": [0, 4, 5],
            "output_dict": FLAGS,
            "zero_division": zero_division,
        },
        "precision_recall_fscore_support": per_class | {"beta": [0, 0.5, 2, inf], "warn_for": [(), ["recall"]]},
    }.get(name, per_class)
    options = case.options(sample_weight=case.weights(), **choices)
    if "pos_label" in choices and (case.task != "binary" or case.rng.random() < 0.5):
        options["average"] = case.pick([*AVERAGES, "binary"])
    if name == "fbeta_score":
        options["beta"] = case.pick([0, 0.5, 1, 3.0, inf])
    return (case.target(may_be_sparse=True), case.target(may_be_sparse=True)), options


def _scored_call(name, case):
    scores = case.scores(None if case.task == "binary" else len(case.classes))
    choices = {
        "roc_auc_score": {"average": AVERAGES, "max_fpr": [0.05, 0.5, 1, None, None], "labels": case.subsets()},
        "average_precision_score": {"average": AVERAGES, "pos_label": [1] * 5 + case.positives()},
        "log_loss": {"normalize": FLAGS, "labels": case.subsets()},
        "brier_score_loss": {"pos_label": case.positives(), "labels": case.subsets(), "scale_by_half": FLAGS},
        "d2_log_loss_score": {"labels": case.subsets()},
        "d2_brier_score": {"pos_label": case.positives(), "labels": case.subsets()},
        "hinge_loss": {"labels": case.subsets()},
        "confusion_matrix_at_thresholds": {"pos_label": case.positives()},
        "top_k_accuracy_score": {"k": [1, 2, 3], "normalize": FLAGS, "labels": case.subsets()},
    }.get(name, {"pos_label": case.positives(), "drop_intermediate": FLAGS})
    options = case.options(sample_weight=case.weights(), **choices)
    if name.endswith(CURVES):
        scores = case.scores()
    if name.startswith(("log", "brier", "d2")):
        scores = case.probabilities()
    if name == "roc_auc_score" and case.task == "multiclass":
        scores, options["multi_class"] = case.probabilities(), case.pick(["ovr", "ovo"])
    return (case.target(), scores), options


def _row_ranks_call(name, case):
    choices = {"k": [1, 2, 9], "ignore_ties": FLAGS} if "dcg" in name else {}
    choices |= {"log_base": [0.5, 3, 10.0]} if name == "dcg_score" else {}
    is_graded = "dcg" in name and case.rng.random() < 0.7
    truth = abs(np.array(case.scores(len(case.classes)))) if is_graded else case.target(may_be_sparse=True)
    # scikit-learn's average precision takes a Series' weights by their index, and ranks in the scores' float type.
    scores, weights = case.scores(len(case.classes)), case.weights()
    if name.endswith("precision_score"):
        scores, weights = case.wrap(np.array(scores, float)), list(map(np.asarray, weights))
    return (truth, scores), case.options(sample_weight=weights, **choices)


def flagged_rows(y_true, y_pred, sample_weight=None, most=9):
    """A metric that shows the rows' order, and all that it was given."""
    weights = 1 if sample_weight is None else sample_weight
    return (weights * y_pred * np.arange(len(y_true)) * (y_true == y_true[0]))[:most].sum(), y_pred.dtype.itemsize


def _points(case):
    x = np.sort(np.ravel(case.scores()))
    return (case.wrap(case.pick([x, x[::-1], case.rng.permutation(x)])), case.scores()), {}


def random_call(name, seed):
    """Return the arguments and options of a call. Some calls are wrong, as users' are."""
    if name == "auc":
        return _points(Case(seed))
    if name.startswith(ROW_RANKS):
        return _row_ranks_call(name, Case(seed, ["multilabel"]))
    if name == "metric_at_thresholds":
        case = Case(seed, ["binary", "multiclass"])
        options = case.options(sample_weight=case.weights(), metric_params=[{"most": 3}])
        return (case.target(), case.scores()), options | {"metric_func": flagged_rows}
    if name.endswith(CURVES) or name == "class_likelihood_ratios":
        case = Case(seed, ["binary"] * 6 + ["multiclass", "multilabel"])
    else:
        case = Case(seed, ["binary", "binary", "multiclass", "multiclass", "multilabel"])
    scored = name.endswith(CURVES) or name.startswith(("roc", "average", "log", "brier", "top", "d2", "hinge"))
    return _scored_call(name, case) if scored else _hard_call(name, case)
