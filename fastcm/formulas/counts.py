"""Metrics of the four cells of a binary confusion matrix. To add one, write one function here.

The functions broadcast, so each serves the whole, classes, slices and thresholds. They use plain arithmetic, since
intervals differentiate them with complex steps. Call them through `compute`.
"""

from collections.abc import Callable
from itertools import product
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.catalog import CATALOG, declare

CELLS = ("tp", "fp", "fn", "tn")
# The cells of the positives, and of the negatives.
SIDES = ("tp", "fn"), ("fp", "tn")
_ALL_AVERAGES = ("macro", "micro", "weighted")
_NO_POSITIVES = "no row is positive"
_NO_NEGATIVES = "no row is negative"
_NONE_FLAGGED = "no row is predicted positive"
_NONE_EITHER = "no row is positive or predicted positive"
ONE_CLASS = "the labels hold only one class"


class Counts(NamedTuple):
    tp: np.ndarray
    fp: np.ndarray
    fn: np.ndarray
    tn: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.tp + self.fp + self.fn + self.tn


def compute(name: str, counts: Counts, beta: float | None = None) -> np.ndarray:
    """Return a count metric, NaN where it is undefined."""
    metric = CATALOG[name]
    assert metric.function is not None
    with np.errstate(all="ignore"):
        value = metric.function(counts, beta) if metric.needs else metric.function(counts)
    return value if np.iscomplexobj(value) else np.minimum(np.maximum(value, metric.range[0]), metric.range[1])


def of_cells(name: str, beta: float | None, *cells: np.ndarray) -> np.ndarray:
    return compute(name, Counts(*cells), beta)


def _metric(**facts: Any) -> Callable[[Callable[..., np.ndarray]], Callable[..., np.ndarray]]:
    def register(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        facts.setdefault("interval", "Wilson" if "among" in facts else "delta method")
        declare(function.__name__, "counts", function=function, **facts)
        return function

    return register


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.where(np.real(bottom) == 0, np.nan, np.divide(top, bottom))


def _shares(c: Counts) -> Counts:
    """Scale the cells by a power of two (so, exactly) until their products can neither overflow nor vanish."""
    scale = np.ldexp(1.0, -np.frexp(np.real(c.total))[1])
    return Counts(*(cell * scale for cell in c))


for _index, (_said, _truth) in enumerate(product(("positive", "negative"), repeat=2)):
    declare(
        CELLS[_index],
        "counts",
        function=lambda c, index=_index: c[index],
        formula=f"the {_truth} rows predicted {_said} (with weights, their total weight)",
        prefer="When each case has a cost or a benefit of its own, and you need the total.",
        misleads="It grows with the data, so it cannot compare sets of different sizes.",
        better="higher" if _index in (0, 3) else "lower",
        is_total=True,
    )


@_metric(
    formula="(TP + FN) / all",
    prefer="Read it first: it is the precision, and the average precision, of a model that guesses.",
    misleads="It describes the data, not the model. After down-sampling it is wrong unless you pass weights.",
    better=None,
    among=CELLS,
)
def prevalence(c: Counts) -> np.ndarray:
    return ratio(c.tp + c.fn, c.total)


@_metric(
    formula="(TP + FP) / all",
    prefer="For the load on those who review the flagged rows, and to ask whether slices are flagged equally often.",
    misleads="It ignores the labels: slices of different prevalence differ in it even under a perfect model.",
    better=None,
    needs_labels=False,
    among=CELLS,
)
def selection_rate(c: Counts) -> np.ndarray:
    return ratio(c.tp + c.fp, c.total)


@_metric(
    formula="(TP + TN) / all; with more classes, the share of rows predicted right",
    prefer="When the classes are about equally common and all errors cost the same.",
    misleads="On imbalanced data: with 1% positives, always answering 'negative' scores 0.99 and finds nothing.",
    among=CELLS,
)
def accuracy(c: Counts) -> np.ndarray:
    return ratio(c.tp + c.tn, c.total)


@_metric(
    formula="TP / (TP + FP)",
    aliases=("ppv",),
    prefer="When a false alarm is costly: it is the share of alarms that are real.",
    misleads="A strict threshold buys it by flagging almost nothing, so read recall too. It falls with prevalence.",
    undefined=_NONE_FLAGGED,
    averages=_ALL_AVERAGES,
    among=("tp", "fp"),
)
def precision(c: Counts) -> np.ndarray:
    return ratio(c.tp, c.tp + c.fp)


@_metric(
    formula="TP / (TP + FN)",
    aliases=("sensitivity", "tpr"),
    prefer="When a miss is costly: it is the share of positives that are found.",
    misleads="A loose threshold buys it: flagging every row scores 1. Read precision too.",
    undefined=_NO_POSITIVES,
    averages=_ALL_AVERAGES,
    among=("tp", "fn"),
)
def recall(c: Counts) -> np.ndarray:
    return ratio(c.tp, c.tp + c.fn)


@_metric(
    formula="TN / (TN + FP)",
    aliases=("tnr",),
    prefer="When negatives must be left alone, and you want a figure that prevalence does not move.",
    misleads="A strict threshold buys it: flagging nothing scores 1. With rare positives, 0.99 can still mean that "
    "most alarms are false.",
    undefined=_NO_NEGATIVES,
    among=("tn", "fp"),
)
def specificity(c: Counts) -> np.ndarray:
    return ratio(c.tn, c.tn + c.fp)


@_metric(
    formula="TN / (TN + FN)",
    prefer="When a negative answer ends the inquiry: it is the share of all-clears that are right.",
    misleads="A loose threshold buys it by clearing almost nothing, and with rare positives any model is near 1.",
    undefined="no row is predicted negative",
    among=("tn", "fn"),
)
def npv(c: Counts) -> np.ndarray:
    return ratio(c.tn, c.tn + c.fn)


@_metric(
    formula="FP / (FP + TN)",
    prefer="When there is a budget for disturbing negatives, as in `--at 'fpr<=0.01'`.",
    misleads="A small rate of very many negatives can outnumber all the true alarms.",
    better="lower",
    undefined=_NO_NEGATIVES,
    among=("fp", "tn"),
)
def fpr(c: Counts) -> np.ndarray:
    return ratio(c.fp, c.fp + c.tn)


@_metric(
    formula="FN / (FN + TP)",
    prefer="When you report misses: it is 1 - recall.",
    misleads="A loose threshold takes it to 0 by flagging every row.",
    better="lower",
    undefined=_NO_POSITIVES,
    among=("fn", "tp"),
)
def fnr(c: Counts) -> np.ndarray:
    return ratio(c.fn, c.fn + c.tp)


@_metric(
    formula="FP / (FP + TP)",
    prefer="When you report wasted follow-ups: it is 1 - precision.",
    misleads="A strict threshold lowers it by flagging almost nothing. It rises as positives get rarer.",
    better="lower",
    undefined=_NONE_FLAGGED,
    among=("fp", "tp"),
)
def fdr(c: Counts) -> np.ndarray:
    return ratio(c.fp, c.fp + c.tp)


@_metric(
    formula="2TP / (2TP + FP + FN)",
    prefer="For one figure when positives are what matters, and misses and false alarms cost about the same.",
    misleads="It ignores true negatives, moves with prevalence, and changes when the classes swap names.",
    undefined=_NONE_EITHER,
    averages=_ALL_AVERAGES,
    aliases=("dice",),
)
def f1(c: Counts) -> np.ndarray:
    return ratio(2 * c.tp, 2 * c.tp + c.fp + c.fn)


@_metric(
    formula="(1 + β²)TP / ((1 + β²)TP + β²FN + FP)",
    prefer="When one error costs more: beta above 1 favours recall, and beta below 1 favours precision.",
    misleads="Beta enters squared: at 2, a miss counts as four false alarms. Like F1, it ignores true negatives.",
    undefined="no row counts towards it: none is positive, or none is predicted positive",
    needs=("--beta",),
    averages=_ALL_AVERAGES,
)
def fbeta(c: Counts, beta: float) -> np.ndarray:
    squared = beta * beta
    if squared == inf:
        return recall(c)
    return ratio(c.tp, c.tp + squared / (1 + squared) * c.fn + c.fp / (1 + squared))


@_metric(
    formula="(TP·TN - FP·FN) / √((TP + FP)(TP + FN)(TN + FP)(TN + FN)): the correlation of labels and predictions",
    aliases=("phi",),
    prefer="For one figure on imbalanced data: it is high only when all four cells are good.",
    misleads="It still moves with prevalence, and it weighs both errors alike whatever they cost.",
    range=(-1, 1),
    undefined="the labels or the predictions hold only one class",
)
def mcc(c: Counts) -> np.ndarray:
    tp, fp, fn, tn = _shares(c)
    return ratio(tp * tn - fp * fn, np.sqrt(((tp + fp) * (tn + fn)) * ((tp + fn) * (tn + fp))))


@_metric(
    formula="(recall + specificity) / 2; with more classes, the mean recall of those that have rows",
    prefer="In place of accuracy when the classes differ in size: any constant answer scores 1 / classes.",
    misleads="It can be high while most alarms are false, and a tiny class makes it noisy.",
    undefined=ONE_CLASS,
)
def balanced_accuracy(c: Counts) -> np.ndarray:
    return (recall(c) + specificity(c)) / 2


@_metric(
    formula="(accuracy - chance) / (1 - chance), where chance is the accuracy of shuffled predictions",
    prefer="For the agreement of two labellers, or accuracy beyond chance.",
    misleads="It depends on the class shares, so it cannot compare different sets.",
    range=(-1, 1),
    undefined="the labels and the predictions hold only one class",
)
def kappa(c: Counts) -> np.ndarray:
    tp, fp, fn, tn = _shares(c)
    return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


@_metric(
    formula="TP / (TP + FP + FN)",
    prefer="For the overlap of the predicted and the true set, as in segmentation.",
    misleads="It ranks models as F1 does, with lower figures, and ignores true negatives.",
    undefined=_NONE_EITHER,
    averages=_ALL_AVERAGES,
    among=("tp", "fp", "fn"),
    aliases=("iou",),
    macro_aliases=("miou",),
)
def jaccard(c: Counts) -> np.ndarray:
    return ratio(c.tp, c.tp + c.fp + c.fn)


@_metric(
    formula="recall + specificity - 1",
    prefer="To choose a threshold that does not depend on prevalence.",
    misleads="With rare positives, its best threshold can give very low precision.",
    range=(-1, 1),
    undefined=ONE_CLASS,
)
def youden_j(c: Counts) -> np.ndarray:
    return recall(c) - fpr(c)


@_metric(
    formula="recall / FPR",
    prefer="To update a belief: a positive answer multiplies the odds by it, at any prevalence.",
    misleads="It is huge and noisy when false positives are few.",
    range=(0, inf),
    undefined="there are no false positives, or no row is positive",
)
def lr_plus(c: Counts) -> np.ndarray:
    return ratio(recall(c), fpr(c))


@_metric(
    formula="FNR / specificity",
    prefer="To rule out: a negative answer multiplies the odds by it, at any prevalence.",
    misleads="It is noisy when false negatives are few.",
    range=(0, inf),
    better="lower",
    undefined="there are no true negatives, or no row is positive",
)
def lr_minus(c: Counts) -> np.ndarray:
    return ratio(fnr(c), specificity(c))


def mean_iou(c: Counts) -> np.ndarray:
    """Over the two classes, as far as they occur."""
    each = np.array([jaccard(c), jaccard(Counts(*c[::-1]))])
    return ratio(np.where(np.isnan(each), 0, each).sum(axis=0), (~np.isnan(each)).sum(axis=0))
