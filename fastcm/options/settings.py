"""The settings of a state: the options that shaped its counts, with what the columns decided filled in."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.labels import LABEL_RULES
from fastcm.options.table import MATCH, OPTIONS, Options, flag
from fastcm.options.values import written
from fastcm.tasks import UNDECIDED

# The option behind each setting.
_OPTION_OF = {
    option.setting or name: name for name, option in OPTIONS.items() if option.effect is MATCH or option.setting
}


class Settings(SimpleNamespace):
    """It has the settings that the table of options names, and `label_rule`. It is never changed.

    `classes` is None when the scan finds them, and `threshold` when predictions or the highest score decide.

    With `--direction lower` the scan negates the scores, so that all else can take higher as more positive. The
    threshold and the pins here are then negated too, and `oriented` turns any of them back.
    """

    @classmethod
    def of(cls, options: Options, **settled: Any) -> "Settings":
        given = {
            setting: vars(options)[name] if OPTIONS[name].effect is MATCH else vars(options)[name] not in (None, ())
            for setting, name in _OPTION_OF.items()
        }
        return cls(**given | {"task": options.task or UNDECIDED, "label_rule": "usual"} | settled)

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> "Settings":
        """Read what `written` gave. A setting that is newer than the file has its default."""
        found: dict[str, Any] = {"label_rule": LABEL_RULES[LABEL_RULES.index(stored["label_rule"])]}
        for setting, name in _OPTION_OF.items():
            option, value = OPTIONS[name], stored.get(setting)
            if option.effect is MATCH:
                found[setting] = option.default if value is None else option.parse(flag(name), value)
            else:
                found[setting] = bool(value)
        return cls(**found | {"task": found["task"] or UNDECIDED})

    def written(self) -> dict[str, Any]:
        return {setting: written(value) for setting, value in vars(self).items()}

    @property
    def width(self) -> int:
        """The binary problems that each row takes part in."""
        return len(self.classes) if self.task.has_classes and self.classes else 1

    @property
    def is_wide(self) -> bool:
        """Whether there are too many scores a row to keep anything by class."""
        return self.task.exclusive_classes and self.scored and self.width > limits.SCORED_CLASSES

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
        return bool(self.direction == "lower")

    def oriented(self, scores: Any) -> Any:
        """Turn scores as the rows have them into scores as a state has them, or back."""
        return 0.0 - scores if self.negates and scores is not None else scores

    def as_given(self, setting: str) -> Any:
        value = vars(self)[setting]
        if setting == "pins":
            return tuple(sorted(map(self.oriented, value)))
        return self.oriented(value) if setting == "threshold" else value

    def slice_budget(self, slices: int) -> int:
        """The bins of one class in one slice. It never rises with more slices, so the order of merges cannot matter."""
        shared = 2**19 // max(1, slices * self.width)
        return self.slice_bins or min(max(shared, 1024), 8192 if self.width == 1 else 4096)

    def by_text(self) -> str:
        return " --by ".join(",".join(key.name for key in keys) for keys in self.by)

    def difference(self, other: "Settings") -> str | None:
        """Name the first setting that keeps two states apart."""
        for setting in dict.fromkeys(("task", *_OPTION_OF)):
            ours, theirs = vars(self)[setting], vars(other)[setting]
            if ours != theirs and UNDECIDED not in (ours, theirs):
                name = _OPTION_OF[setting]
                return f"{flag(name)} is {self._shown(setting)} in one and {other._shown(setting)} in the other"
        return None

    def combined(self, other: "Settings") -> "Settings":
        if self == other:
            return self
        if difference := self.difference(other):
            raise InputError(f"The settings differ: {difference}. Evaluate all of the data with the same settings.")
        task = other.task if self.task == UNDECIDED else self.task
        rule = max(self.label_rule, other.label_rule, key=LABEL_RULES.index)
        return Settings(**vars(self) | {"task": task, "label_rule": rule})

    def _shown(self, setting: str) -> str:
        value = self.by_text() if setting == "by" else written(self.as_given(setting))
        if OPTIONS[_OPTION_OF[setting]].effect is not MATCH:
            return "given" if value else "not given"
        if isinstance(value, list) and len(value) > 10:
            return f"{len(value):,} values from {value[0]!r} to {value[-1]!r}"
        return "not set" if value in (None, [], "") else repr(value)
