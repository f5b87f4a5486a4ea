"""Accuracy that is no better than the majority's: the fault of the model, or only of the threshold."""

import numpy as np

from fastcm.results.evaluation import Evaluation

# However few the rows, a ROC AUC this far above one half is not put down to chance.
_CLEAR_LEAD = 0.1


def majority_warnings(evaluation: Evaluation) -> list[tuple[str, str]]:
    finding = _no_better_than_majority(evaluation)
    # Without the bins, a poor model cannot be told from a poor threshold.
    unbinned = evaluation.state.settings.scored and evaluation.state.histograms is None
    if not finding or unbinned or _scores_rank(evaluation):
        return []
    if evaluation.state.settings.predicted or np.isnan(_auc(evaluation)):
        return [("no_better_than_majority", f"{finding}. Judge by MCC or balanced accuracy.")]
    ranking = f"the scores rank no better than chance (ROC AUC {_auc(evaluation):.3g})"
    advice = "Check --score, --label and the positive class."
    if _auc(evaluation) < 0.5 - _CLEAR_LEAD:
        other = "higher" if evaluation.state.settings.negates else "lower"
        advice += f" If a {other} score means more positive, pass --direction {other}."
    return [("no_better_than_majority", f"{finding}, and {ranking}. {advice}")]


def threshold_note(evaluation: Evaluation) -> str:
    """How the title of the confusion matrix goes on, if good scores make a poor one."""
    if not _no_better_than_majority(evaluation) or not _scores_rank(evaluation):
        return ""
    note = ", which suits these scores badly: try --at"
    return note if not evaluation.task.has_classes else f" by highest score{note}"


def auc_noise(evaluation: Evaluation) -> np.ndarray:
    """For each class of the whole, the standard error of the ROC AUC of random scores."""
    items = evaluation.items_of(0)
    (tp, fp, fn, tn), (tp2, fp2, fn2, tn2) = (
        [cell[items] for cell in sums] for sums in (evaluation.cells.counts, evaluation.cells.squares)
    )
    with np.errstate(all="ignore"):
        return np.sqrt(((tp2 + fn2) / (tp + fn) ** 2 + (fp2 + tn2) / (fp + tn) ** 2) / 12)


def _no_better_than_majority(evaluation: Evaluation) -> str:
    settings = evaluation.state.settings
    if evaluation.task.label_per_class or settings.is_wide or settings.no_label or evaluation.lacks_threshold:
        return ""
    tp, fp, fn, tn = (cell[evaluation.items_of(0)] for cell in evaluation.cells.counts)
    right, sizes = (tp + tn, np.append(tp + fn, fp + tn)) if not evaluation.task.has_classes else (tp, tp + fn)
    if right.sum() > sizes.max():
        return ""
    return (
        f"Accuracy ({right.sum() / sizes.sum():.4g}) is no better than always naming the majority class "
        f"({sizes.max() / sizes.sum():.4g})"
    )


def _auc(evaluation: Evaluation) -> float:
    name = "roc_auc_macro" if evaluation.task.has_classes else "roc_auc"
    return float(evaluation.overall.values.get(name, [np.nan])[0])


def _scores_rank(evaluation: Evaluation) -> bool:
    """Whether scores decide the counts, and rank better than chance."""
    if evaluation.state.settings.predicted or np.isnan(auc := _auc(evaluation)):
        return False
    noise = auc_noise(evaluation)
    return bool(auc - 0.5 > min(2.5 * noise[np.isfinite(noise)].mean(), _CLEAR_LEAD))
