"""Add up states. By the statistics' laws, the states of any split of the rows merge to the state of them all."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fastcm.errors import InputError
from fastcm.options import limits
from fastcm.options.labels import Label, binary_fault, sorted_labels
from fastcm.options.settings import Settings
from fastcm.options.spellings import SliceKey, respelled, with_nulls
from fastcm.state.coverage import OverlapGuard, Run
from fastcm.state.state import State
from fastcm.statistics import STATISTICS
from fastcm.statistics.contract import Axes, Placed, add_at

# Of the labels that a task against the rest has seen, the first few are kept, for messages.
_LABELS_KEPT = 20
_SMALLEST_MERGE = 2**23


def merge_states(states: Sequence[State], threads: int = 1) -> State:
    """Their slices, labels and bins may be in any order; those of the result are sorted."""
    states = [state.unjoined or state for state in states]
    states = [state for state in states if state.parts or state.filtered or state.rows.any()] or states[:1]
    counted = [state for state in states if state.parts]
    settings = reduce(Settings.combined, (state.settings for state in counted)) if counted else states[0].settings
    labels = _merged_labels(settings, counted)
    keys = respelled(settings.by, [key for state in states for key in state.slices])
    slices = sorted(set(keys), key=_slice_order)
    limits.check_slices(len(slices), settings.classes_a_slice, settings.by_text())

    subset_of, class_of = {key: at for at, key in enumerate(slices, 1)}, {label: at for at, label in enumerate(labels)}
    places = np.fromiter(map(subset_of.__getitem__, keys), np.int64, len(keys))
    rows, placed = np.zeros((len(slices) + 1, 2)), dict[str, list[Placed]]()
    for state in states:
        subsets, places = np.append(0, places[: len(state.slices)]), places[len(state.slices) :]
        classes = np.array([class_of.get(label, -1) for label in state.labels], np.int64)
        add_at(rows, subsets, state.rows)
        for name, part in state.parts.items():
            placed.setdefault(name, []).append(Placed(part, subsets, classes))

    parts, notes = {}, frozenset().union(*(state.notes for state in states))
    for name, statistic in STATISTICS.items():
        each = placed.get(name, [])
        if each and statistic.merges and (len(each) == len(counted) or statistic.may_be_absent):
            parts[name] = statistic.merge(each, Axes(settings, len(rows), len(labels)), threads)
            if len(each) > 1 and statistic.caveat:
                notes |= {statistic.caveat}
        elif each and statistic.loss:
            notes |= {statistic.loss}
    return State(
        settings=settings,
        labels=labels,
        slices=tuple(slices),
        rows=rows,
        parts=parts,
        filtered=sum(state.filtered for state in states),
        score_types=frozenset().union(*(state.score_types for state in states)),
        text_keys=frozenset().union(*(state.text_keys for state in states)),
        notes=notes,
    )


def distinct_slices(state: State) -> State:
    """Join the slices that would be shown as one: a null and a word for it, or two spellings that a file has kept."""
    shown = with_nulls(state.settings.by, state.slices, state.text_keys)
    if len(set(respelled(state.settings.by, shown))) == len(shown):
        return state
    return replace(merge_states([replace(state, slices=tuple(shown))]), unjoined=state)


def _merged_labels(settings: Settings, states: Sequence[State]) -> tuple[Label, ...]:
    if settings.counts_pairs and settings.classes and states:
        return tuple(settings.classes)
    labels = sorted_labels(label for state in states for label in state.labels)
    if settings.task.binary_labels and (fault := binary_fault(labels, settings.label_rule)):
        raise InputError(fault)
    if not settings.counts_pairs:
        return tuple(label for at, label in enumerate(labels) if at < _LABELS_KEPT or label == settings.positive)
    if fault := limits.classes_fault(len(labels)):
        raise InputError(fault)
    return labels


def _slice_order(key: SliceKey) -> tuple[int, list[tuple[bool, str]]]:
    return key[0], [(value is None, value or "") for value in key[1]]


class StateMerger:
    """Merges any number of states as they come, in linear time and flat memory."""

    def __init__(self, allow_overlap: bool, threads: int) -> None:
        self.guard = OverlapGuard()
        self._allow_overlap, self._threads = allow_overlap, threads
        self._states: list[State] = []
        self._first_name, self._waiting = "", 0

    def add(self, name: str, state: State, runs: Iterable[Run]) -> None:
        if not self._states:
            self._first_name = name
        elif difference := self._states[0].settings.difference(state.settings):
            raise InputError(
                f"{self._first_name} and {name} cannot be merged: {difference}. Evaluate both with the same settings."
            )
        if not self._allow_overlap:
            self.guard.check(name, runs)
        self.guard.add(name, runs)
        self._states.append(state)
        self._waiting += _bytes(state)
        if self._waiting > max(2 * _bytes(self._states[0]), _SMALLEST_MERGE):
            self.merged()

    def merged(self) -> State:
        """A single state comes back as it is, with the parts that do not merge."""
        if len(self._states) > 1:
            self._states = [merge_states(self._states, self._threads)]
        self._waiting = 0
        return self._states[0]


def _bytes(state: State) -> int:
    return sum(array.nbytes + 1024 for part in state.parts.values() for array in part.values())
