"""Accuracy that is no better than the majority's: the fault of the model, or only of the threshold."""

import numpy as np

from fastcm.estimates.model import Estimates
from fastcm.options.refusals import Note

# However few the rows, a ROC AUC this far above one half is not put down to chance.
_CLEAR_LEAD = 0.1


def majority_warnings(model: Estimates) -> list[Note]:
    finding = _no_better_than_majority(model)
    # Without the bins, a poor model cannot be told from a poor threshold.
    unbinned = model.settings.scored and model.reading.histograms is None
    if not finding or unbinned or _scores_rank(model):
        return []
    if model.settings.predicted or np.isnan(_auc(model)):
        return [("no_better_than_majority", f"{finding}. Judge by MCC or balanced accuracy.")]
    ranking = f"the scores rank no better than chance (ROC AUC {_auc(model):.3g})"
    advice = "Check --score, --label and the positive class."
    if _auc(model) < 0.5 - _CLEAR_LEAD:
        other = "higher" if model.settings.negates else "lower"
        advice += f" If a {other} score means more positive, pass --direction {other}."
    return [("no_better_than_majority", f"{finding}, and {ranking}. {advice}")]


def threshold_note(model: Estimates) -> str:
    """What to say under the confusion matrix, if good scores make a poor one."""
    if model.threshold_rule or not _no_better_than_majority(model) or not _scores_rank(model):
        return ""
    return f"{'The highest score' if model.task.has_classes else 'This threshold'} suits these scores badly: try --at."


def auc_noise(model: Estimates) -> np.ndarray:
    """For each class of the whole, the standard error of the ROC AUC of random scores."""
    items = model.items_of(0)
    (tp, fp, fn, tn), (tp2, fp2, fn2, tn2) = (
        [cell[items] for cell in sums] for sums in (model.reading.cells.counts, model.reading.cells.squares)
    )
    with np.errstate(all="ignore"):
        return np.sqrt(((tp2 + fn2) / (tp + fn) ** 2 + (fp2 + tn2) / (fp + tn) ** 2) / 12)


def _no_better_than_majority(model: Estimates) -> str:
    settings = model.settings
    if model.task.label_per_class or settings.is_wide or settings.no_label or model.lacks_threshold:
        return ""
    tp, fp, fn, tn = (cell[model.items_of(0)] for cell in model.reading.cells.counts)
    right, sizes = (tp + tn, np.append(tp + fn, fp + tn)) if not model.task.has_classes else (tp, tp + fn)
    if right.sum() > sizes.max():
        return ""
    return (
        f"Accuracy ({right.sum() / sizes.sum():.4g}) is no better than always naming the majority class "
        f"({sizes.max() / sizes.sum():.4g})"
    )


def _auc(model: Estimates) -> float:
    name = "roc_auc_macro" if model.task.has_classes else "roc_auc"
    return model.overall[name].value(0) if name in model.overall else np.nan


def _scores_rank(model: Estimates) -> bool:
    """Whether scores decide the counts, and rank better than chance."""
    if model.settings.predicted or np.isnan(auc := _auc(model)):
        return False
    noise = auc_noise(model)
    return bool(auc - 0.5 > min(2.5 * noise[np.isfinite(noise)].mean(), _CLEAR_LEAD))
