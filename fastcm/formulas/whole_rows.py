"""Metrics that judge all of a row's classes or labels at once. The scan sums them row by row."""

from fastcm.formulas.catalog import declare

declare(
    "top_K_accuracy",
    "multiclass",
    formula="the share of rows whose true class is among the K highest scores; the first class wins a tie",
    prefer="When several answers are shown, or classes overlap.",
    misleads="It nears 1 as K nears the number of classes, whatever the model.",
    needs=("--top-k",),
    interval="Wilson",
)
declare(
    "kappa_quadratic",
    "multiclass",
    formula="Cohen's kappa, with each error weighted by the square of how many classes apart it lies",
    aliases=("qwk",),
    prefer="For grades, where a near miss is better than a far one.",
    misleads="It takes the classes that occur as evenly spaced. Name any others with --classes.",
    range=(-1, 1),
    undefined="all labels and predictions are one class",
)
declare(
    "invalid_rate",
    "any task",
    formula="the share of rows whose prediction is none of --classes",
    prefer="To tell a language model's unusable answers from its wrong ones.",
    misleads="An answer that is only spelt otherwise is invalid too.",
    better="lower",
    needs=("--classes", "answers"),
    is_main=True,
    interval="Wilson",
)
declare(
    "subset_accuracy",
    "multilabel",
    formula="the share of rows whose known labels are all predicted right",
    prefer="When a row is of use only if it is wholly right.",
    misleads="It falls as labels are added, and one wrong label counts as much as all.",
    interval="Wilson",
)
declare(
    "hamming_loss",
    "multilabel",
    formula="the share of the known labels that are predicted wrong",
    prefer="When every wrong label costs the same.",
    misleads="With sparse labels, predicting none at all scores near 0.",
    better="lower",
)
declare(
    "f1_samples",
    "multilabel",
    formula="the mean over the rows of each row's F1 across its known labels",
    prefer="To judge the set of labels that a typical row gets.",
    misleads="A row with no true and no predicted label counts as 0, as in scikit-learn, though it is right.",
)
