"""The settings that shape a state. States merge only when these match."""

from dataclasses import dataclass, fields, replace

from fastcm.errors import InputError
from fastcm.spec.keys import Key
from fastcm.spec.labels import LABEL_RULES, Label, LabelRule

_OPTION_NAMES = {
    "scored": "--score (given or not)",
    "predicted": "--pred (given or not)",
    "weighted": "--weight (weighted or not)",
    "pins": "--pin",
}


@dataclass(frozen=True)
class Settings:
    # None for hard predictions, whose task depends on the labels seen.
    task: str | None
    scored: bool
    predicted: bool
    positive: Label
    label_rule: LabelRule
    # The declared classes; None when the scan finds them.
    classes: tuple[Label, ...] | None
    # None when predictions or the highest score decide the counts.
    threshold: float | None
    logits: bool
    weighted: bool
    by: tuple[tuple[Key, ...], ...]
    top_k: tuple[int, ...]
    pins: tuple[float, ...]
    bins: int
    slice_bins: int | None
    calibration_bins: int

    @property
    def width(self) -> int:
        """The binary problems that each row takes part in."""
        return len(self.classes) if self.classes and self.task in ("multiclass", "multilabel") else 1

    @property
    def counts_pairs(self) -> bool:
        """Whether the counts are kept for each pair of a true and a predicted class."""
        return self.task == "multiclass" or (self.task != "multilabel" and not self.scored)

    @property
    def raw_logits(self) -> bool:
        """Whether the bins hold logits. A multiclass task ranks by softmax, so its bins hold probabilities."""
        return self.logits and self.task != "multiclass"

    def slice_budget(self, slices: int) -> int:
        """The bins of one class in one slice. It never rises with more slices, so the order of merges cannot matter."""
        shared = 2**19 // max(1, slices * self.width)
        return self.slice_bins or min(max(shared, 1024), 8192 if self.width == 1 else 4096)

    def by_text(self) -> str:
        return " --by ".join(",".join(key.name for key in keys) for keys in self.by)

    def difference(self, other: "Settings") -> str | None:
        """Name the first setting that keeps two states apart."""
        for field in fields(self):
            ours, theirs = getattr(self, field.name), getattr(other, field.name)
            if ours == theirs or field.name == "label_rule" or (field.name == "task" and None in (ours, theirs)):
                continue
            if field.name == "by":
                ours, theirs = self.by_text() or None, other.by_text() or None
            option = _OPTION_NAMES.get(field.name, "--" + field.name.replace("_", "-"))
            return f"{option} is {_shown(ours)} in one and {_shown(theirs)} in the other"
        return None

    def combined(self, other: "Settings") -> "Settings":
        if difference := self.difference(other):
            raise InputError(f"The settings differ: {difference}. Evaluate all of the data with the same settings.")
        return replace(
            self,
            task=self.task or other.task,
            label_rule=max(self.label_rule, other.label_rule, key=LABEL_RULES.index),
        )


def _shown(value: object) -> str:
    if isinstance(value, tuple) and len(value) > 10:
        return f"{len(value):,} values from {value[0]!r} to {value[-1]!r}"
    return "not set" if value is None or value == () else repr(list(value) if isinstance(value, tuple) else value)
