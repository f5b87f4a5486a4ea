"""Input that is valid, but probably a mix-up of columns or options.

Each check reads the state alone, and asks for more evidence than small or lopsided data gives by chance.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from fastcm.errors import listing
from fastcm.formulas.cumulative import CumulativeBins
from fastcm.formulas.histograms import HIGH, LOW, NEGATIVES, POSITIVES
from fastcm.formulas.probability import sigmoid
from fastcm.options.labels import Label, is_usual_pair, sorted_labels
from fastcm.results.chance import auc_noise
from fastcm.results.evaluation import Evaluation
from fastcm.state.state import Note
from fastcm.statistics.row_means import moments_of

_NEGATIVE_PADDING = (-99, -100, -999, -9999, -(2**7), -(2**15), -(2**31), -(2**63))
_POSITIVE_PADDING = (255, 999, 9999, 2**16 - 1, 2**31 - 1, 2**32 - 1)
_TEXT_PADDING = ("<pad>", "[pad]", "<|pad|>", "__pad__", "_pad_", "<ignore>")


def mixups(evaluation: Evaluation) -> Iterator[Note]:
    yield from _coded_differently(evaluation)
    yield from _padding(evaluation)
    if labels_are_one_hot(evaluation):
        rows = int(evaluation.state.rows[0, 0])
        yield (
            "one_hot_labels",
            f"The labels look one-hot: the {rows:,} rows have one positive label a row. They were evaluated as "
            f"{evaluation.state.settings.width} separate labels. If each row has one class, pass --task multiclass.",
        )
    if evaluation.state.histograms is not None and not evaluation.state.settings.negates:
        yield from list(_probabilities_as_logits(evaluation)) or _confidence_as_score(evaluation)


def labels_are_one_hot(evaluation: Evaluation) -> bool:
    """Whether every sum, of the whole and of each slice, is what one positive label in each row would give."""
    state, cells = evaluation.state, evaluation.cells
    if not evaluation.task.label_per_class or state.settings.width < 2 or state.rows[0, 0] < 6:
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


def _whole_pairs(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The true and the predicted class of each pair of the whole, and its sums of w and of w²."""
    pairs = evaluation.state.confusion
    assert pairs is not None
    end = np.searchsorted(pairs.pairs[0], 1)
    return pairs.pairs[1, :end], pairs.pairs[2, :end], pairs.mass[:, :end]


def _named(evaluation: Evaluation, numbers: np.ndarray) -> set[Label]:
    return {evaluation.state.labels[number] for number in np.flatnonzero(np.bincount(numbers)).tolist()}


def _effective_rows(mass: np.ndarray) -> float:
    """From sums of w and of w², as the first axis."""
    return float(mass[0].sum() ** 2 / mass[1].sum()) if mass[1].any() else 0.0


def _coded_differently(evaluation: Evaluation) -> Iterator[Note]:
    state = evaluation.state
    if state.confusion is None or state.settings.classes or is_usual_pair(state.labels):
        return
    truth, pred, mass = _whole_pairs(evaluation)
    actual, predicted = _named(evaluation, truth), _named(evaluation, pred)
    stray, unpredicted = predicted - actual - evaluation.ignored, actual - predicted
    if not stray or not unpredicted:
        return
    shares = [
        mass[0, np.array([label in labels for label in state.labels])[side]].sum() / mass[0].sum()
        for labels, side in ((stray, pred), (unpredicted, truth))
    ]
    # With so many rows for each class, chance leaves out no common one.
    ample = _effective_rows(mass) >= 20 * len(actual)
    if not evaluation.task.has_classes and state.settings.positive in actual & predicted:
        # The other labels are all negative, however they are spelt.
        found = _is_renumbered(evaluation, actual, predicted, ample)
    else:
        found = (
            (ample and min(shares) >= 0.25 and len(actual) > 1)
            or (actual.isdisjoint(predicted) and _are_spelt_differently(actual, predicted))
            or _is_renumbered(evaluation, actual, predicted, ample)
        )
    if found:
        yield (
            "coded_differently",
            f"The labels ({listing(sorted_labels(actual), 5)}) and the predictions "
            f"({listing(sorted_labels(predicted), 5)}) seem to be coded differently: {100 * shares[0]:.3g}% of the "
            f"predictions name a class that no row has, such as {sorted_labels(stray)[0]!r}, and no prediction is "
            f"{sorted_labels(unpredicted)[0]!r}. Write both columns with the same codes.",
        )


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


def _is_renumbered(evaluation: Evaluation, actual: set[Any], predicted: set[Any], ample: bool) -> bool:
    """Whether the predictions fit the labels when counted from 1 or from 0, or with 0 for -1."""
    truth, pred, mass = _whole_pairs(evaluation)
    if any(isinstance(label, str) for label in actual | predicted) or _effective_rows(mass) < 7.5:
        return False
    recodings: list[Callable[[Any], Any]] = [lambda label: label + 1, lambda label: label - 1]
    if evaluation.task.has_classes and is_usual_pair(actual) and is_usual_pair(predicted):
        recodings.append(lambda label: {0: -1, -1: 0}.get(label, label))
    labels = evaluation.state.labels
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


def _padding(evaluation: Evaluation) -> Iterator[Note]:
    state = evaluation.state
    if state.settings.classes or len(state.labels) < 3:
        return
    actual, predicted = set(state.labels), set[Label]()
    if state.confusion is not None:
        truth, pred, mass = _whole_pairs(evaluation)
        actual, predicted = _named(evaluation, truth), _named(evaluation, pred)
    for label in sorted_labels(_like_padding(actual, predicted) - {state.settings.positive}):
        rows, evidence = 0.0, ""
        if state.confusion is not None:
            own = mass[:, truth == state.labels.index(label)]
            rows, evidence = _effective_rows(own), f", on {100 * own[0].sum() / mass[0].sum():.3g}% of the rows,"
        # -1 is often a class, so it takes many rows of it with no prediction of it.
        if label != -1 or rows >= 20:
            yield (
                "padding_label",
                f"The label {label!r}{evidence} looks like padding, but counts as "
                f"{'a class' if evaluation.task.has_classes else 'negative'}. To leave its rows out, pass "
                f"--ignore-label={repr(label) if isinstance(label, str) else label}.",
            )


def _like_padding(actual: set[Label], predicted: set[Label]) -> set[Label]:
    found: set[Label] = {label for label in actual if isinstance(label, str) and label.lower() in _TEXT_PADDING}
    numbers = {label for label in actual if not isinstance(label, str)}
    rest = numbers.difference(_NEGATIVE_PADDING, _POSITIVE_PADDING, [-1])
    lowest, highest = min(rest, default=0), max(rest, default=0)
    # On a scale that goes below zero, a negative label is one of its steps.
    if lowest >= 0:
        found |= numbers.intersection(_NEGATIVE_PADDING) - ({-highest} if len(rest) <= 2 else set())
        if highest > 1 and -1 in numbers - predicted:
            found.add(-1)
    # A high label stands out only far above classes that are numbered in a row.
    if len(rest) > max(1, highest / 2):
        found |= {label for label in numbers.intersection(_POSITIVE_PADDING) - predicted if label > 1.25 * highest}
    return found


def _whole_bins(evaluation: Evaluation) -> tuple[np.ndarray, float, float]:
    """The bins of all classes of the whole, end to end, and their lowest and highest score."""
    histograms = evaluation.state.histograms
    assert histograms is not None
    bins = histograms.bins[:, : histograms.offsets[evaluation.state.settings.width]]
    return bins, float(bins[LOW].min(initial=np.inf)), float(bins[HIGH].max(initial=-np.inf))


def _probabilities_as_logits(evaluation: Evaluation) -> Iterator[Note]:
    if not evaluation.state.settings.logits:
        return
    bins, low, high = _whole_bins(evaluation)
    if low >= high:
        return
    if evaluation.task.exclusive_classes:
        found = _is_softmax_of_probabilities(evaluation, low, high)
        evidence = f"their softmax lies between {low:.3g} and {high:.3g}, as that of probabilities must"
    elif low >= 0:
        found = high <= 1 and any(_signs_of_probabilities(bins, 0))
        evidence = f"all lie between {low:.3g} and {high:.3g}"
    else:
        # The score of a vector of two is their difference. Weak logits lie here too, so it takes both signs.
        found = not evaluation.task.has_classes and low >= -1 and high <= 1 and all(_signs_of_probabilities(bins, -1))
        evidence = f"all lie between {low:.3g} and {high:.3g}, as the difference of two probabilities does"
    if found:
        yield (
            "probabilities_as_logits",
            f"--logits is given, but the scores look like probabilities: {evidence}. If they are, leave --logits out.",
        )


def _signs_of_probabilities(bins: np.ndarray, floor: float) -> tuple[bool, bool]:
    """Of scores from `floor` to 1: whether they fit the labels better as probabilities, and crowd the range's ends."""
    score = (bins[LOW] + bins[HIGH]) / 2
    mass = np.array([bins[NEGATIVES] + bins[POSITIVES], bins[-2] + bins[-1]])
    plain, squashed = (score - floor) / (1 - floor), sigmoid(score)
    # The gain in Brier score, and its standard error if the scores are true logits.
    gain = (squashed - plain) @ (mass[0] * (squashed + plain) - 2 * bins[POSITIVES])
    noise = 2 * math.sqrt(mass[1] @ ((squashed - plain) ** 2 * squashed * (1 - squashed)))
    at_ends = np.abs(plain - 0.5) > 0.4
    crowded = mass[0, at_ends].sum() > 0.1 * mass[0].sum() and _effective_rows(mass[:, at_ends]) >= 12
    return bool(gain > 3.5 * noise), bool(crowded)


def _is_softmax_of_probabilities(evaluation: Evaluation, low: float, high: float) -> bool:
    state = evaluation.state
    classes = state.settings.width
    # The softmax of (1, 0, ..., 0) has both extremes.
    floor = 1 / (math.e + classes - 1)
    ceiling = math.e * floor
    if low < 0.998 * floor or high > 1.002 * ceiling:
        return False
    # The logits of a weak model stay in that range too. But they are right no more often than they say, lie about
    # evenly around their mean, and reach both ends only by chance.
    mass, mass2 = moments_of(state.parts, state.settings)["one"][0, :2]
    underconfident = "losses" in state.parts and (
        -state.parts["losses"]["top_calibration"][0].sum() > 4 * math.sqrt(mass2 * min(0.25, ceiling)) + 1e-9 * mass
    )
    lopsided = math.log(high * classes) > -3 * math.log(low * classes)
    fills = low < 1.02 * floor and high > 0.93 * ceiling
    return bool(underconfident or ((lopsided or fills) and mass**2 >= 50 * mass2))


def _confidence_as_score(evaluation: Evaluation) -> Iterator[Note]:
    state, settings = evaluation.state, evaluation.state.settings
    if evaluation.task.exclusive_classes or state.histograms is None:
        return
    _, low, high = _whole_bins(evaluation)
    probability = _probability_scale(settings.logits, low, high)
    # The predicted one of K classes has at least 1 / K.
    classes = max(2, len(state.labels)) if settings.predicted and settings.label_rule == "any" else 2
    if low >= high or probability(low) < 1 / classes - 1e-6 or probability(high) > 1 or _cut_by_score(evaluation):
        return
    for item in evaluation.items_of(0):
        auc = evaluation.items.values["roc_auc"][item]
        if math.isnan(auc):
            continue
        bins = CumulativeBins(state.histograms.of(item)[:, None])
        if settings.predicted and _predictions_beat_scores(evaluation, item, bins):
            evidence = "not even in the rows predicted negative, and the predictions do better than any threshold"
        elif classes == 2 and _high_scores_are_not_positive(evaluation, item, bins, probability):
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


def _cut_by_score(evaluation: Evaluation) -> bool:
    """Whether --where is why no score is low."""
    return any(
        re.match(rf"\s*{re.escape(column)}\s*>", condition)
        for run in evaluation.runs
        for column in run.options.get("score", ())
        for condition in run.options.get("where", ())
    )


def _predictions_beat_scores(evaluation: Evaluation, item: int, bins: CumulativeBins) -> bool:
    """Whether the predictions flag more positives than as many of the highest scores hold, by more than noise."""
    c, squares = evaluation.cells.counts, evaluation.cells.squares
    flagged = c.tp[item] + c.fp[item]
    by_score = bins.tp[0, max(0, int(np.count_nonzero(bins.tp + bins.fp >= flagged * (1 - 1e-9))) - 1)]
    # The two ways can differ in no more rows than the smaller side has.
    noise = math.sqrt(min(squares.tp[item] + squares.fp[item], squares.fn[item] + squares.tn[item]))
    return bool(c.tp[item] - by_score > max(noise, 0.1 * min(flagged, c.fn[item] + c.tn[item])))


def _high_scores_are_not_positive(
    evaluation: Evaluation, item: int, bins: CumulativeBins, probability: Callable[[Any], Any]
) -> bool:
    """High scores alone prove nothing: a model of a common event is calibrated, and a similarity ranks well."""
    mass, auc = bins.negatives[0] + bins.positives[0], evaluation.items.values["roc_auc"][item]
    excess = (mass @ probability(bins.low[0]) - bins.positives.sum()) / mass.sum()
    noise = math.sqrt(bins.negatives2.sum() + bins.positives2.sum()) / 2 / mass.sum()
    # A confidence comes down to about one half.
    most_auc = 0.75 if probability(bins.low[0, 0]) < 0.61 else 0.6
    return bool(excess > 0.08 + 3 * noise and auc + max(0.05, 2 * auc_noise(evaluation)[item]) < most_auc)
