"""The settings of a state: the options that shaped its counts, with what the columns decided filled in."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.keys import Groupings
from fastcm.options.labels import LABEL_RULES, Label, LabelRule
from fastcm.options.table import EXTRA_COLUMNS, MATCH, OPTIONS, Options, flag
from fastcm.options.values import Json, written
from fastcm.tasks import UNDECIDED, Task

Scores = TypeVar("Scores", float, np.ndarray)
# By option, its name in a state's file.
_STORED = {
    name: f"has_{name}" if option.is_extra else option.setting or name
    for name, option in OPTIONS.items()
    if option.is_setting
}


class Settings(NamedTuple):
    """With `--direction lower` the scan negates the scores, so that all else can take higher as more positive.

    The threshold and the pins here are then negated too, and `oriented` turns any of them back.
    """

    task: Task
    scored: bool
    predicted: bool
    weighted: bool
    # The options among `EXTRA_COLUMNS` that were given.
    extras: frozenset[str]
    no_label: bool
    group: tuple[str, ...] | None
    positive: Label
    label_rule: LabelRule
    # None when the scan finds them.
    classes: tuple[Label, ...] | None
    logits: bool
    direction: str
    # None when predictions or the highest score decide.
    threshold: float | None
    by: Groupings
    top_k: tuple[int, ...]
    calibration_bins: int
    pins: tuple[float, ...]
    # 0 if none are kept, since the metrics that were asked for need none.
    bins: int
    slice_bins: int | None

    @classmethod
    def of(cls, options: Options) -> "Settings":
        """Without what the columns decide."""
        return cls._from({name: getattr(options, name) for name in _STORED}, "usual")

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Settings":
        """Read what `written` gave. A setting that is newer than the file has its default."""
        given = {name: stored.get(setting) for name, setting in _STORED.items()}
        for name, value in given.items():
            if (option := OPTIONS[name]).effect is MATCH and (name, value) != ("bins", 0):
                given[name] = option.default if value is None else option.parse(flag(name), value)
        return cls._from(given, LABEL_RULES[LABEL_RULES.index(stored["label_rule"])])

    @classmethod
    def _from(cls, given: dict[str, Any], label_rule: LabelRule) -> "Settings":
        extras = frozenset(name for name in EXTRA_COLUMNS if given.pop(name))
        fields: dict[str, Any] = {
            _STORED[name]: own if OPTIONS[name].effect is MATCH else bool(own) for name, own in given.items()
        }
        fields["task"] = fields["task"] or UNDECIDED
        return cls(**fields, extras=extras, label_rule=label_rule)

    def value_of(self, option: str) -> Any:
        """As it was given. Of a column, only whether it was."""
        value: Any = option in self.extras if OPTIONS[option].is_extra else getattr(self, _STORED[option])
        if option == "pin":
            return tuple(sorted(map(self.oriented, value)))
        return self.oriented(value) if option == "threshold" and isinstance(value, float) else value

    def written(self) -> dict[str, Json]:
        own = {name: written(value) for name, value in self._asdict().items() if name != "extras"}
        return own | {_STORED[name]: name in self.extras for name in EXTRA_COLUMNS}

    @property
    def width(self) -> int:
        """The binary problems that each row takes part in."""
        return len(self.classes) if self.task.has_classes and self.classes else 1

    @property
    def is_wide(self) -> bool:
        """Whether there are too many scores a row to keep anything by class."""
        return self.task.exclusive_classes and self.scored and self.width > limits.SCORED_CLASSES

    @property
    def keeps_bins(self) -> bool:
        return self.scored and self.bins != 0 and not self.is_wide

    @property
    def classes_a_slice(self) -> int:
        """The classes that every slice has counts for."""
        return 1 if self.is_wide else len(self.classes or (0,))

    @property
    def counts_pairs(self) -> bool:
        """Whether the counts are kept for each pair of a true and a predicted class."""
        return self.task.exclusive_classes or not (self.task.label_per_class or self.scored)

    @property
    def raw_logits(self) -> bool:
        """Whether the bins hold logits. Exclusive classes rank by softmax, so their bins hold probabilities."""
        return self.logits and not self.task.exclusive_classes

    @property
    def usual_bins(self) -> int:
        return 4_096 if self.task.has_classes and self.scored else 65_536

    @property
    def has_usual_bins(self) -> bool:
        """Whoever chooses the bins has chosen the precision."""
        return self.bins == self.usual_bins and not self.slice_bins

    @property
    def negates(self) -> bool:
        return self.direction == "lower"

    def oriented(self, scores: Scores) -> Scores:
        """Turn scores as the rows have them into scores as a state has them, or back."""
        return 0.0 - scores if self.negates else scores

    def slice_budget(self, slices: int) -> int:
        """The bins of one class in one slice. It never rises with more slices, so the order of merges cannot matter."""
        shared = 2**19 // max(1, slices * self.width)
        return self.slice_bins or min(max(shared, 1024), 8192 if self.width == 1 else 4096)

    def by_text(self) -> str:
        return " --by ".join(",".join(key.name for key in keys) for keys in self.by)

    def difference(self, other: "Settings") -> str | None:
        """Name the first setting that keeps two states apart."""
        for name in dict.fromkeys(("task", "direction", *_STORED)):
            ours, theirs = self.value_of(name), other.value_of(name)
            if ours != theirs and UNDECIDED not in (ours, theirs) and not (name == "bins" and 0 in (ours, theirs)):
                return f"{flag(name)} is {self.shown(name)} in one and {other.shown(name)} in the other"
        return None

    def combined(self, other: "Settings") -> "Settings":
        if self == other:
            return self
        if difference := self.difference(other):
            raise InputError(f"The settings differ: {difference}. Evaluate all of the data with the same settings.")
        task = other.task if self.task == UNDECIDED else self.task
        rule = max(self.label_rule, other.label_rule, key=LABEL_RULES.index)
        return self._replace(task=task, label_rule=rule, bins=other.bins and self.bins)

    def shown(self, option: str) -> str:
        value = self.by_text() if option == "by" else written(self.value_of(option))
        if OPTIONS[option].effect is not MATCH:
            return "given" if value else "not given"
        if isinstance(value, list) and len(value) > 10:
            return f"{len(value):,} values from {value[0]!r} to {value[-1]!r}"
        return "not set" if value in (None, [], "") else repr(value)
