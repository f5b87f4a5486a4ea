"""Input that is valid, but a mix-up of columns or options. It is refused, unless it is accepted.

Each check reads the state alone, and asks for evidence that few rows, an untrained model or a broken one do not give.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from fastcm.errors import listing
from fastcm.estimates.model import Estimates
from fastcm.findings.chance import auc_noise
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.formulas.probability import sigmoid
from fastcm.options import label_faults
from fastcm.options.labels import Label, is_usual_pair, sorted_labels
from fastcm.options.refusals import Note, probabilities_note
from fastcm.statistics.row_means import moments_of


def mixups(model: Estimates) -> Iterator[Note]:
    settings, labels = model.settings, model.state.labels
    if settings.no_label:
        return
    yield from label_faults.look_alike_labels(settings, labels)
    yield from label_faults.misnamed_positive(settings, labels)
    if "assumed_element" in dict(model.state.notes):
        yield from label_faults.misplaced_positive(settings, labels)
    yield from _coded_differently(model)
    yield from _padding(model)
    if labels_are_one_hot(model):
        rows = int(model.state.rows[0, 0])
        yield (
            "one_hot_labels",
            f"The labels look one-hot: the {rows:,} rows have one positive label a row. "
            f"For one class a row, pass --task multiclass; for {settings.width} separate labels, --task multilabel.",
        )
    if model.reading.histograms is not None and not model.settings.negates:
        yield from list(_probabilities_as_logits(model)) or _confidence_as_score(model)


def labels_are_one_hot(model: Estimates) -> bool:
    """Whether every sum, of the whole and of each slice, is what one positive label in each row would give."""
    state, cells = model.state, model.reading.cells
    if not model.task.label_per_class or state.settings.width < 2 or state.rows[0, 0] < 6:
        return False
    # All are sums of w², which the state has for the square of a row's F1 too.
    moments = {name: sums.T for name, sums in moments_of(state.parts, state.settings).items()}
    rows, right, (_, f1, f1_squared) = moments["one"][1], moments["subset_accuracy"][1], moments["f1_samples"]
    tp, fp, fn = (cells.total(cell) for cell in cells.squares[:3])
    slack = 1e-9 * rows
    if state.parts["row_means"]["unlabelled"].any() or (np.abs(tp + fn - rows) > slack).any():
        return False
    # Rows with no label could balance rows with two. But a one-hot row has an F1 of 0, of 1 if it is wholly right,
    # or else of 2 / (2 + its false positives).
    partly, f1, f1_squared = tp - right, f1 - right, f1_squared - right
    limits = [
        (0, partly),
        (partly, fp),
        (f1, partly * 2 / 3),
        (2 * partly**2 / np.maximum(2 * partly + fp, slack + 1e-300), f1),
        (f1_squared, f1 * 2 / 3),
        # Each F1 lies between 2 / (1 + labels) and 2 / 3, and none between 1 / 2 and 2 / 3.
        (f1_squared, (2 / 3 + 2 / (1 + state.settings.width)) * f1 - partly * 4 / 3 / (1 + state.settings.width)),
        (f1 * 7 / 6 - partly / 3, f1_squared),
    ]
    return all((less <= more + slack).all() for less, more in limits)


def _whole_pairs(model: Estimates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true and the predicted class of each pair of the whole, and its sums of w and of w²."""
    pairs = model.reading.confusion
    assert pairs is not None
    end = np.searchsorted(pairs.pairs[0], 1)
    return pairs.pairs[1, :end], pairs.pairs[2, :end], pairs.mass[:, :end]


def _named(model: Estimates, numbers: np.ndarray) -> set[Label]:
    return {model.state.labels[number] for number in np.flatnonzero(np.bincount(numbers)).tolist()}


def _effective_rows(mass: np.ndarray) -> float:
    """From sums of w and of w², as the first axis."""
    return float(mass[0].sum() ** 2 / mass[1].sum()) if mass[1].any() else 0.0


def _coded_differently(model: Estimates) -> Iterator[Note]:
    state = model.state
    if model.reading.confusion is not None and state.settings.classes:
        yield from _counted_from_another_number(model)
    if model.reading.confusion is None or state.settings.classes or is_usual_pair(state.labels):
        return
    truth, pred, mass = _whole_pairs(model)
    actual, predicted = _named(model, truth), _named(model, pred)
    stray, unpredicted = predicted - actual - model.reading.ignored, actual - predicted
    if not stray or not unpredicted:
        return
    shares = [
        mass[0, np.array([label in labels for label in state.labels])[side]].sum() / mass[0].sum()
        for labels, side in ((stray, pred), (unpredicted, truth))
    ]
    # With so many rows for each class, chance leaves out no common one.
    ample = _effective_rows(mass) >= 20 * len(actual)
    # Where both sides have the positive label, the others are all negative, however they are spelt.
    names_differ = (model.task.has_classes or state.settings.positive not in actual & predicted) and (
        (ample and min(shares) >= 0.25 and _predictions_tell_labels(truth, pred, mass))
        or (actual.isdisjoint(predicted) and _are_spelt_differently(actual, predicted))
    )
    if names_differ or _is_renumbered(model, actual, predicted, ample):
        yield (
            "coded_differently",
            f"The labels ({listing(sorted_labels(actual), 5)}) and the predictions "
            f"({listing(sorted_labels(predicted), 5)}) seem to be coded differently: {100 * shares[0]:.3g}% of the "
            f"predictions name a class that no row has, such as {sorted_labels(stray)[0]!r}, and no prediction is "
            f"{sorted_labels(unpredicted)[0]!r}. Write both columns with the same codes.",
        )


def _counted_from_another_number(model: Estimates) -> Iterator[Note]:
    """Among numbered classes, predictions that are one too high or too low miss one end and run over the other."""
    (truth, pred, mass), count = _whole_pairs(model), len(model.state.labels)
    if pred.max() < count or count < 3 or any(isinstance(label, str) for label in model.state.labels):
        return
    for step, unused, beyond in ((1, 0, count), (-1, count - 1, -1)):
        change = (np.where(pred < count, pred, beyond) == truth + step) * 1.0 - (pred == truth)
        if unused not in pred and change @ mass[0] > 3 * math.sqrt(np.abs(change) @ mass[1]):
            yield (
                "coded_differently",
                f"The predictions seem to be one too {'high' if step > 0 else 'low'}: none is "
                f"{model.state.labels[unused]!r}, and some name no class. Write both columns with the same codes.",
            )


def _predictions_tell_labels(truth: np.ndarray, pred: np.ndarray, mass: np.ndarray) -> bool:
    """Whether the predictions beat the majority class by more than noise, once each stands for its usual label."""
    best = np.zeros(pred.max() + 1)
    np.maximum.at(best, pred, mass[0])
    noise = np.sqrt(np.bincount(pred, mass[1])).sum() / 2
    return bool(best.sum() - np.bincount(truth, mass[0]).max() > 3 * noise) or _named_apart(truth, pred)


def _named_apart(truth: np.ndarray, pred: np.ndarray) -> bool:
    """Whether the predictions have as many names as the labels, and share none."""
    actual, predicted = set(truth.tolist()), set(pred.tolist())
    return len(actual) == len(predicted) > 1 and actual.isdisjoint(predicted)


def _are_spelt_differently(actual: Collection[Label], predicted: Collection[Label]) -> bool:
    """Names against numbers, or the same last word in other wrapping, as `cat` and `['cat']`."""
    kinds = [{isinstance(label, str) for label in side} for side in (actual, predicted)]
    if kinds[0].isdisjoint(kinds[1]):
        return True
    fewer, more = sorted(
        ({word for label in side for word in re.findall(r"[^\W_]+", str(label))[-1:]} for side in (actual, predicted)),
        key=len,
    )
    return len(fewer) > 1 and fewer <= more and str in map(type, actual)


def _is_renumbered(model: Estimates, actual: set[Label], predicted: set[Label], ample: bool) -> bool:
    """Whether the predictions fit the labels when counted from 1 or from 0, or with 0 for -1."""
    truth, pred, mass = _whole_pairs(model)
    if any(isinstance(label, str) for label in actual | predicted) or _effective_rows(mass) < 7.5:
        return False
    recodings: list[Callable[[Any], Any]] = [lambda label: label + 1, lambda label: label - 1]
    if model.task.has_classes and is_usual_pair(actual) and is_usual_pair(predicted):
        recodings.append(lambda label: {0: -1, -1: 0}.get(label, label))
    labels = model.state.labels
    number_of = {label: number for number, label in enumerate(labels)}
    for recode in recodings:
        recoded = set(map(recode, predicted))
        if len(recoded - actual) >= len(predicted - actual) or recoded.isdisjoint(actual - predicted):
            continue
        right = np.array([number_of.get(recode(label), -1) for label in labels])[pred] == truth
        change = right * 1.0 - (pred == truth)
        gain, noise = change @ mass[0], math.sqrt(np.abs(change) @ mass[1])
        fits = recoded <= actual and mass[0, right].sum() >= 0.7 * mass[0].sum()
        if gain > (1.7 if fits else 4) * noise or (ample and len(actual) > 1 and recoded == actual):
            return True
    return False


def _padding(model: Estimates) -> Iterator[Note]:
    state = model.state
    if state.settings.classes or len(state.labels) < 3:
        return
    actual, predicted = set(state.labels), set[Label]()
    if model.reading.confusion is not None:
        truth, pred, mass = _whole_pairs(model)
        actual, predicted = _named(model, truth), _named(model, pred)
    for label in sorted_labels(label_faults.like_padding(actual, predicted) - {state.settings.positive}):
        rows, evidence = 0.0, ""
        if model.reading.confusion is not None:
            own = mass[:, truth == state.labels.index(label)]
            rows, evidence = _effective_rows(own), f", on {100 * own[0].sum() / mass[0].sum():.3g}% of the rows,"
        # -1 is often a class, so it takes many rows of it with no prediction of it.
        if label != -1 or rows >= 20:
            yield label_faults.padding_note(label, model.task.has_classes, evidence)


def _probabilities_as_logits(model: Estimates) -> Iterator[Note]:
    """The scan judges vectors, of which the bins keep only the softmax."""
    if not model.settings.raw_logits:
        return
    bins, low, high = model.whole_bins()
    if not 0 <= low < high <= 1:
        return
    score = (bins[LOW] + bins[HIGH]) / 2
    mass, squashed = np.array([bins[NEGATIVES] + bins[POSITIVES], bins[-2] + bins[-1]]), sigmoid(score)
    # The gain in Brier score, and its standard error if the scores are true logits.
    gain = (squashed - score) @ (mass[0] * (squashed + score) - 2 * bins[POSITIVES])
    noise = 2 * math.sqrt(mass[1] @ ((squashed - score) ** 2 * squashed * (1 - squashed)))
    at_ends = np.abs(score - 0.5) > 0.4
    crowded = mass[0, at_ends].sum() > 0.1 * mass[0].sum() and _effective_rows(mass[:, at_ends]) >= 12
    # An untrained model's logits may lie here too, but in a narrow heap that ranks no better than chance.
    items = model.items_of(0)
    ranks = (model.problems["roc_auc"].values[items] > 0.55 + 3 * auc_noise(model)).any()
    middle = np.median(score)
    leans_on_an_end = min(middle - low, high - middle) < 0.15 * (high - low) and len(score) >= 100
    if (gain > 3.5 * noise or crowded) and (ranks or high - low > 0.8 or leans_on_an_end):
        yield probabilities_note(f"all lie between {low:.3g} and {high:.3g}")


def _confidence_as_score(model: Estimates) -> Iterator[Note]:
    state, settings = model.state, model.settings
    if model.task.exclusive_classes:
        return
    _, low, high = model.whole_bins()
    probability = _probability_scale(settings.logits, low, high)
    # The predicted one of K classes has at least 1 / K.
    classes = max(2, len(state.labels)) if settings.predicted and settings.label_rule == "any" else 2
    if probability(low) < 1 / classes - 1e-6 or probability(high) > 1 or _cut_by_score(model):
        return
    # An untrained model's scores lie in a narrow heap, where confidences spread over their range.
    if probability(high) - probability(low) < 0.4 * (1 - 1 / classes):
        return
    for item in model.items_of(0):
        auc = model.problems["roc_auc"].values[item]
        if math.isnan(auc):
            continue
        bins = CumulativeBins(model.reading.bins.of(item)[:, None])
        if settings.predicted and _predictions_beat_scores(model, item, bins):
            evidence = "not even in the rows predicted negative, and the predictions do better than any threshold"
        elif classes == 2 and _high_scores_are_not_positive(model, item, bins, probability):
            evidence = f"and high scores are common among the negatives too (ROC AUC {auc:.2f})"
        else:
            continue
        yield (
            "score_is_confidence",
            f"The score looks like the confidence in the predicted class: none is below {low:.3g}, {evidence}. "
            "--score needs the positive class's probability, which for two classes is 1 - confidence where the "
            "prediction is negative.",
        )
        return


def _probability_scale(logits: bool, low: float, high: float) -> Callable[[Any], Any]:
    """A confidence is also written as a logit, a logarithm or a percentage."""
    if logits:
        return sigmoid
    if high <= 0:
        return np.exp
    return lambda score: score / (100 if low > 1 else 1)


def _cut_by_score(model: Estimates) -> bool:
    """Whether --where is why no score is low."""
    return any(
        re.match(rf"\s*{re.escape(column)}\s*>", condition)
        for run in model.runs
        for column in run.options.get("score", ())
        for condition in run.options.get("where", ())
    )


def _predictions_beat_scores(model: Estimates, item: int, bins: CumulativeBins) -> bool:
    """Whether the predictions flag more positives than as many of the highest scores hold, by more than noise."""
    c, squares = model.reading.cells.counts, model.reading.cells.squares
    flagged = c.tp[item] + c.fp[item]
    by_score = bins.tp[0, max(0, int(np.count_nonzero(bins.tp + bins.fp >= flagged * (1 - 1e-9))) - 1)]
    # The two ways can differ in no more rows than the smaller side has.
    noise = math.sqrt(min(squares.tp[item] + squares.fp[item], squares.fn[item] + squares.tn[item]))
    return bool(c.tp[item] - by_score > max(noise, 0.1 * min(flagged, c.fn[item] + c.tn[item])))


def _high_scores_are_not_positive(
    model: Estimates, item: int, bins: CumulativeBins, probability: Callable[[Any], Any]
) -> bool:
    """High scores alone prove nothing: a model of a common event is calibrated, and a similarity ranks well."""
    mass, auc = bins.negatives[0] + bins.positives[0], model.problems["roc_auc"].values[item]
    excess = (mass @ probability(bins.low[0]) - bins.positives.sum()) / mass.sum()
    noise = math.sqrt(bins.negatives2.sum() + bins.positives2.sum()) / 2 / mass.sum()
    # A confidence comes down to about one half.
    scores = probability(bins.low[0])
    most_auc = 0.75 if scores[0] < 0.61 else 0.6
    # And it stops there at once. An untrained model's scores thin out, or after a ReLU pile up at one half.
    lowest, next_lowest = np.histogram(scores, scores[0] + np.array([0, 0.05, 0.0999]), weights=mass)[0]
    stops = lowest >= 0.4 * next_lowest and mass[scores == 0.5].sum() < 0.1 * mass.sum()
    return bool(stops and excess > 0.08 + 3 * noise and auc + max(0.05, 2 * auc_noise(model)[item]) < most_auc)
