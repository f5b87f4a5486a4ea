"""What differs between binary, multiclass and multilabel tasks. Other code asks for a trait, not for a task's name."""

from typing import NamedTuple


class Task(NamedTuple):
    name: str | None
    # The result has a binary problem for each class, and averages over them.
    has_classes: bool
    # A row is of exactly one of the classes. So its scores compete, and its errors make a matrix.
    exclusive_classes: bool
    # A row has a label for each class, any of which may be unknown.
    label_per_class: bool
    # Each label is positive or negative, rather than the name of one class among many.
    binary_labels: bool
    # What a class is called, and several.
    nouns: tuple[str, str]
    # The metrics that tables lead with, and those that follow where there is room.
    main_metrics: tuple[str, ...]
    lesser_metrics: tuple[str, ...]
    # The metrics of a binary problem that the task also has as a whole. None for all.
    unaveraged_metrics: tuple[str, ...] | None

    def has_as_a_whole(self, metric: str, at_point: bool) -> bool:
        return self.unaveraged_metrics is None or (metric in self.unaveraged_metrics and not at_point)


BINARY = Task(
    "binary",
    has_classes=False,
    exclusive_classes=False,
    label_per_class=False,
    binary_labels=True,
    nouns=("class", "classes"),
    main_metrics=("roc_auc", "average_precision", "precision", "recall", "f1"),
    lesser_metrics=("prevalence", "accuracy", "mcc", "log_loss", "ece"),
    unaveraged_metrics=None,
)
MULTICLASS = Task(
    "multiclass",
    has_classes=True,
    exclusive_classes=True,
    label_per_class=False,
    binary_labels=False,
    nouns=("class", "classes"),
    main_metrics=("accuracy", "f1_macro", "roc_auc_macro", "log_loss"),
    lesser_metrics=("balanced_accuracy", "mcc", "average_precision_macro", "ece"),
    unaveraged_metrics=("accuracy", "balanced_accuracy", "mcc", "kappa", "log_loss", "brier", "ece"),
)
MULTILABEL = Task(
    "multilabel",
    has_classes=True,
    exclusive_classes=False,
    label_per_class=True,
    binary_labels=True,
    nouns=("label", "labels"),
    main_metrics=("f1_micro", "f1_macro", "roc_auc_macro", "hamming_loss"),
    lesser_metrics=("subset_accuracy", "f1_samples", "average_precision_macro"),
    unaveraged_metrics=(),
)
# Hard predictions, until the labels that all rows turn out to have make them binary or multiclass.
UNDECIDED = BINARY._replace(name=None, binary_labels=False)
TASKS = {str(task.name): task for task in (BINARY, MULTICLASS, MULTILABEL)}
