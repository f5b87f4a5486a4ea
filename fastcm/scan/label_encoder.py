"""Turn labels and predictions into class numbers, or into "positive or not", and refuse the unexpected."""

from collections.abc import Callable, Collection

import numpy as np

from fastcm.errors import InputError, listing
from fastcm.options import limits
from fastcm.options.labels import TOKEN_LISTS, Label, binary_fault, canonical
from fastcm.options.settings import Settings
from fastcm.scan.batch_columns import highest
from fastcm.scan.encoder import Encoder, Numbering
from fastcm.sources.batch import Column

# Says where a row of the column is, for a message.
Locate = Callable[[int], str]
_FEW_LEVELS = 8
_BITS = {0, 1}


class LabelEncoder:
    def __init__(self, settings: Settings, seen: Collection[Label]) -> None:
        self.settings = settings
        self.declared = () if settings.task.label_per_class else settings.classes or ()
        self.numbers = Numbering(self.declared if self.declared and settings.counts_pairs else seen)
        self._encoder, self._answer_encoder = Encoder(), Encoder()

    def truncate(self, count: int) -> None:
        """Forget all but the first labels."""
        self.numbers.truncate(count)
        self._encoder.forget()

    def classes(self, column: Column, locate: Locate) -> np.ndarray:
        known = len(self.numbers)
        numbers = self._encoder.encode(column, lambda value: self.numbers.number(canonical(value)))
        if len(self.numbers) > known:
            self._check(numbers, known, locate)
        return numbers

    def answers(self, column: Column, locate: Locate) -> np.ndarray:
        """For predictions among declared classes. One that names none gets the number after the last class."""
        invalid = len(self.declared)
        numbers = self._answer_encoder.encode(column, lambda value: self.numbers.get(canonical(value), invalid))
        if highest(numbers) == invalid:
            # Free text has no end of values.
            self._answer_encoder.forget()
            if self._are_no_answers(column):
                return self.classes(column, locate)
        return numbers

    def _are_no_answers(self, column: Column) -> bool:
        """A column of numbers alone holds scores if it has fractions, and codes if the classes are names."""
        if column.levels is not None and not column.untyped:
            return False
        kinds = {type(canonical(value)) for value in column.levels or np.unique(column.values)}
        return str not in kinds and (float in kinds or all(isinstance(label, str) for label in self.declared))

    def positives(self, column: Column, locate: Locate) -> np.ndarray:
        """Return 1 for each positive row and 0 for each other, as bytes."""
        found = self.known_positives(column)
        if found is None:
            found = (self.classes(column, locate) == self.numbers.get(self.settings.positive, -1)).view(np.uint8)
        return found

    def known_positives(self, column: Column) -> np.ndarray | None:
        """The quick way, which learns no label. None if some row has one that is new, null or NaN."""
        values, levels = column.values, column.levels
        if column.missing is not None or len(self.numbers) > 2 or (levels is not None and len(levels) > _FEW_LEVELS):
            return None
        if values.itemsize == 1 and levels is None and self.settings.positive == 1 and self.numbers.keys() == _BITS:
            bits = values.view(np.uint8)
            return bits if not bits.size or highest(bits) <= 1 else None
        found = self._among_known(column)
        return None if found is None else found.view(np.uint8)

    def _among_known(self, column: Column) -> np.ndarray | None:
        """One comparison for each label seen so far."""
        values, matched, found = column.values, 0, None
        levels = None if column.levels is None else [canonical(level) for level in column.levels]
        for label in self.numbers:
            if levels is not None:
                stored: Label = levels.index(label) if label in levels else -1
            elif values.dtype.kind in "biuf" and not isinstance(label, str) and abs(label) <= 2048:
                stored = label
            else:
                return None
            same = values == stored
            matched += int(np.count_nonzero(same))
            if label == self.settings.positive:
                found = same
        if matched < values.size:
            return None
        return np.zeros(values.shape, bool) if found is None else found

    def _check(self, numbers: np.ndarray, known: int, locate: Locate) -> None:
        """Refuse the first row whose label, new in this batch, is wrong or one too many."""
        labels = list(self.numbers)
        if not any(self._fault(label, labels, labels) for label in labels[known:]):
            return
        fresh, rows = np.unique(numbers, return_index=True)
        seen = labels[:known]
        for row in np.sort(rows[fresh >= known]).tolist():
            label = labels[numbers[row]]
            seen.append(label)
            if fault := self._fault(label, seen, labels):
                raise InputError(f"{locate(row)} has the label {label!r}. {fault}")

    def _fault(self, label: Label, seen: Collection[Label], in_batch: Collection[Label]) -> str | None:
        settings = self.settings
        if isinstance(label, float):
            return "A label or a prediction is a class, not a fraction. If the column holds scores, pass it as --score."
        if self.declared and label not in self.declared:
            return (
                f"It is not among the classes ({listing(self.declared)}). Name each score's class, or every class, "
                "with --classes, or leave its rows out with --ignore-label."
            )
        if settings.task.label_per_class and binary_fault(seen, settings.label_rule):
            return (
                "In a multilabel task each label is 0/1, -1/1 or true/false, or one of two values with --positive. "
                + TOKEN_LISTS
            )
        if settings.task.binary_labels and binary_fault(seen, settings.label_rule):
            return binary_fault(in_batch, settings.label_rule)
        return limits.classes_fault(len(seen))


def has_label(column: Column, labels: Collection[Label]) -> np.ndarray:
    """Mark the rows whose label is one of these."""
    values = column.values
    if column.levels is not None:
        found = np.array([canonical(level) in labels for level in column.levels] or [False]).take(values, mode="clip")
    else:
        found = np.isin(values, [label for label in labels if not isinstance(label, str)])
    return found if column.missing is None else found & ~column.missing
