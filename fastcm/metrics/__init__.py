"""scikit-learn's classification metrics: `from fastcm import metrics` in place of `from sklearn import metrics`.

The signatures, results, errors and warnings are those of scikit-learn 1.9, which is never imported.
"""

from fastcm.metrics import _exceptions
from fastcm.metrics._agreement import (
    accuracy_score,
    balanced_accuracy_score,
    class_likelihood_ratios,
    cohen_kappa_score,
    confusion_matrix,
    hamming_loss,
    matthews_corrcoef,
    zero_one_loss,
)
from fastcm.metrics._class_scores import brier_score_loss, log_loss, top_k_accuracy_score
from fastcm.metrics._curves import (
    auc,
    average_precision_score,
    det_curve,
    precision_recall_curve,
    roc_auc_score,
    roc_curve,
)
from fastcm.metrics._per_class import (
    classification_report,
    f1_score,
    fbeta_score,
    jaccard_score,
    multilabel_confusion_matrix,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)

__all__ = [
    "InvalidParameterError",
    "UndefinedMetricWarning",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "log_loss",
    "matthews_corrcoef",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "top_k_accuracy_score",
    "zero_one_loss",
]


def __getattr__(name: str) -> type[Exception]:
    # Looked up each time, so that the name is always the class that a call would raise.
    if name in __all__:
        return _exceptions.in_use(getattr(_exceptions, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
