"""scikit-learn's classification metrics: `from fastcm import metrics` in place of `from sklearn import metrics`.

The signatures, results, errors and warnings are those of scikit-learn 1.10. Any other name is scikit-learn's own,
which is imported only then.
"""

import sys
from importlib import import_module
from typing import Any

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
from fastcm.metrics._class_scores import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    hinge_loss,
    log_loss,
    top_k_accuracy_score,
)
from fastcm.metrics._curves import (
    auc,
    average_precision_score,
    confusion_matrix_at_thresholds,
    det_curve,
    metric_at_thresholds,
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
from fastcm.metrics._row_ranks import (
    coverage_error,
    dcg_score,
    label_ranking_average_precision_score,
    label_ranking_loss,
    ndcg_score,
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
    "confusion_matrix_at_thresholds",
    "coverage_error",
    "d2_brier_score",
    "d2_log_loss_score",
    "dcg_score",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "hinge_loss",
    "jaccard_score",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "log_loss",
    "matthews_corrcoef",
    "metric_at_thresholds",
    "multilabel_confusion_matrix",
    "ndcg_score",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "top_k_accuracy_score",
    "zero_one_loss",
]


def __getattr__(name: str) -> Any:
    # Looked up each time, so that the name is always the class that a call would raise.
    if name in __all__:
        return _exceptions.in_use(getattr(_exceptions, name))
    missing = f"module {__name__!r} has no attribute {name!r}"
    if name.startswith("_"):
        raise AttributeError(missing)
    try:
        return getattr(import_module("sklearn.metrics"), name)
    except AttributeError:
        raise AttributeError(f"{missing}, and neither has 'sklearn.metrics'") from None
    except ModuleNotFoundError:
        # `from ... import` would drop the message of an AttributeError, and `hasattr` catches nothing else.
        kind = ImportError if sys._getframe(1).f_code.co_name == "_handle_fromlist" else AttributeError
        advice = "Other names come from scikit-learn, which is not installed: pip install scikit-learn"
        raise kind(f"{missing}. {advice}") from None
