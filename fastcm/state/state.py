"""The state, and its merge.

`merge_states` is commutative and associative, and merging the states of any split of the rows gives the state of all
the rows: bit for bit without weights, apart from the float sums of losses.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from fastcm.errors import InputError
from fastcm.spec import limits
from fastcm.spec.labels import Label, binary_fault, is_usual_pair, sorted_labels
from fastcm.spec.settings import Settings
from fastcm.spec.spellings import NULL_WORDS, Spellings, identity, null_words, preferred
from fastcm.state.exact import DROPPED
from fastcm.state.histograms import Histograms, combine
from fastcm.state.pairs import Pairs, add_pairs

# The number of the `--by` option, and the value of each of its keys as text.
SliceKey = tuple[int, tuple[str | None, ...]]
# Of the labels that a task against the rest has seen, the first few are kept, for messages.
LABELS_KEPT = 20


@dataclass(frozen=True)
class State:
    """Group 0 is the whole and group i + 1 is slice i. Unit g × width + k is class k of group g, against the rest."""

    settings: Settings
    # The classes that `pairs` numbers, or the labels that a binary task with scores has seen.
    labels: tuple[Label, ...]
    slices: tuple[SliceKey, ...]
    # Arrays that merge by addition, with the groups as their first axis: see `empty_sums`.
    sums: dict[str, np.ndarray]
    pairs: Pairs | None
    histograms: Histograms | None
    filtered: int = 0
    score_types: frozenset[str] = frozenset()
    # The keys that some part stored as text, whose values are never shown as numbers.
    text_keys: frozenset[str] = frozenset()
    notes: frozenset[tuple[str, str]] = frozenset()
    # What `--exact` found, by name, with the units as the last axis. It does not merge.
    exact: dict[str, np.ndarray] = field(default_factory=dict)
    # Set where `distinct_slices` has joined slices. This one is saved and merged, since more rows may make NA a name.
    unjoined: "State | None" = None

    @property
    def task(self) -> str:
        return self.settings.task or ("binary" if is_usual_pair(self.labels) else "multiclass")

    @property
    def groups(self) -> int:
        return len(self.slices) + 1

    def spellings(self) -> dict[str, Spellings]:
        """For each key, how `slices` writes each value that a reader may find in the same rows."""
        values = _key_values(self.settings, self.slices)
        return {name: {**dict.fromkeys(NULL_WORDS), **preferred(texts)} for name, texts in values.items()}

    def shown_slices(self) -> list[SliceKey]:
        """The slices, with None for the words that stand for null."""
        values = _key_values(self.settings, self.slices)
        changes = {
            name: dict.fromkeys(null_words(texts)) for name, texts in values.items() if name not in self.text_keys
        }
        return _rewritten(self.settings, self.slices, changes)


def distinct_slices(state: State) -> State:
    """Join the slices that would be shown as one: a null and a word for it, or two spellings that a file has kept."""
    shown = state.shown_slices()
    if len(set(_rewritten(state.settings, shown, _respelling(state.settings, shown)))) == len(shown):
        return state
    return replace(merge_states([replace(state, slices=tuple(shown))]), unjoined=state)


def _key_values(settings: Settings, slices: Iterable[SliceKey]) -> dict[str, set[str | None]]:
    rows: list[list[tuple[str | None, ...]]] = [[] for _ in settings.by]
    for grouping, values in slices:
        rows[grouping].append(values)
    found: dict[str, set[str | None]] = {}
    for keys, of_grouping in zip(settings.by, rows, strict=True):
        for at, key in enumerate(keys):
            if key.is_plain:
                found.setdefault(key.name, set()).update(values[at] for values in of_grouping)
    return found


def _respelling(settings: Settings, slices: Iterable[SliceKey]) -> dict[str, Spellings]:
    """For each key that has a value in several spellings, the one that replaces each."""
    changes = {}
    for name, texts in _key_values(settings, slices).items():
        if len(chosen := preferred(texts)) < len(texts):
            changes[name] = {text: chosen[identity(text)] for text in texts}
    return changes


def _rewritten(
    settings: Settings, slices: Sequence[SliceKey], changes: Mapping[str, Mapping[Any, str | None]]
) -> list[SliceKey]:
    if not any(changes.values()):
        return list(slices)
    by = [[changes.get(key.name, {}) for key in keys] for keys in settings.by]
    return [
        (grouping, tuple(change.get(value, value) for change, value in zip(by[grouping], values, strict=True)))
        for grouping, values in slices
    ]


def row_measures(settings: Settings) -> tuple[str, ...]:
    """Name the values that are computed row by row, from all of a row's classes."""
    if settings.task == "multilabel":
        return ("one", "subset_accuracy", "f1_samples")
    if settings.task == "multiclass" and settings.scored:
        return ("one", "unnormalised", "log_loss", "brier", *(f"top_{k}_accuracy" for k in settings.top_k))
    return ()


def empty_sums(settings: Settings, groups: int) -> dict[str, np.ndarray]:
    # Rows evaluated and dropped.
    shapes: dict[str, tuple[int, ...]] = {"rows": (2,)}
    if not settings.counts_pairs:
        # The sums of w and of w², for TP, FP, FN and TN.
        shapes["cells"] = (settings.width, 2, 4)
    if settings.scored:
        # The sums of w times: log loss, squared error, probability.
        shapes["losses"] = (settings.width, 3)
        # The sum of w × (probability - label) in each calibration bin.
        shapes["calibration"] = (settings.width, settings.calibration_bins)
    if measures := row_measures(settings):
        # The sums of w·x, w²·x and w²·x².
        shapes["moments"] = (len(measures), 3)
    if settings.task == "multilabel":
        # The evaluated rows that lack each label.
        shapes["unlabelled"] = (settings.width,)
    if settings.task == "multiclass" and settings.scored:
        shapes["top_calibration"] = (settings.calibration_bins,)
    return {name: np.zeros((groups, *shape)) for name, shape in shapes.items()}


def merge_states(states: Sequence[State]) -> State:
    """Add up states. Their slices, labels and bins may be in any order; those of the result are sorted."""
    states = [state.unjoined or state for state in states]
    settings = reduce(Settings.combined, (state.settings for state in states))
    if changes := _respelling(settings, (key for state in states for key in state.slices)):
        states = [replace(state, slices=tuple(_rewritten(settings, state.slices, changes))) for state in states]
    labels = _merged_labels(settings, states)
    slices = sorted({key for state in states for key in state.slices}, key=_slice_order)
    limits.check_slices(len(slices), len(settings.classes or (0,)), settings.by_text())
    group_of = {key: group for group, key in enumerate(slices, 1)}
    groups = [np.array([0, *map(group_of.__getitem__, state.slices)]) for state in states]

    sums = empty_sums(settings, len(slices) + 1)
    for state, places in zip(states, groups, strict=True):
        repeated = np.bincount(places).max() > 1
        for name, total in sums.items():
            if repeated:
                np.add.at(total, places, state.sums[name])
            else:
                total[places] += state.sums[name]

    class_of = {label: number for number, label in enumerate(labels)}
    pairs = [
        state.pairs.renumbered(places, np.array([class_of[label] for label in state.labels], np.int64))
        for state, places in zip(states, groups, strict=True)
        if state.pairs
    ]
    histograms = [
        (state.histograms, (places[:, None] * settings.width + np.arange(settings.width)).ravel())
        for state, places in zip(states, groups, strict=True)
        if state.histograms
    ]
    budgets = np.full((len(slices) + 1) * settings.width, settings.slice_budget(len(slices)))
    budgets[: settings.width] = settings.bins
    return State(
        settings=settings,
        labels=labels,
        slices=tuple(slices),
        sums=sums,
        pairs=add_pairs(pairs) if pairs else None,
        histograms=combine(histograms, budgets, settings.pins) if histograms else None,
        filtered=sum(state.filtered for state in states),
        score_types=frozenset().union(*(state.score_types for state in states)),
        text_keys=frozenset().union(*(state.text_keys for state in states)),
        notes=frozenset().union(*(state.notes | {DROPPED} if state.exact else state.notes for state in states)),
    )


def _merged_labels(settings: Settings, states: Sequence[State]) -> tuple[Label, ...]:
    if settings.counts_pairs and settings.classes:
        return settings.classes
    labels = sorted_labels(label for state in states for label in state.labels)
    if settings.task in ("binary", "multilabel") and (fault := binary_fault(labels, settings.label_rule)):
        raise InputError(fault)
    if not settings.counts_pairs:
        return tuple(label for at, label in enumerate(labels) if at < LABELS_KEPT or label == settings.positive)
    if fault := limits.classes_fault(len(labels)):
        raise InputError(fault)
    return labels


def _slice_order(key: SliceKey) -> tuple[int, list[tuple[bool, str]]]:
    return key[0], [(value is None, value or "") for value in key[1]]
