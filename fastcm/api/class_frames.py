"""Frames in place of arrays: where the names of the columns are the classes, they count, and not the order."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastcm.errors import InputError
from fastcm.float_types import typed_like
from fastcm.options.labels import Label, canonical, sorted_labels
from fastcm.options.values import classes, several
from fastcm.sources.batch import RawArray
from fastcm.sources.memory.arrays import as_array

Names = tuple[Label, ...]
_HEAD = 1024


class Matched(NamedTuple):
    # The columns of each role's array, in the order that they are to have.
    places: dict[str, list[int]]
    # What the frames add to the keywords.
    classes: Names | None = None
    # The names of a frame of labels, in that order.
    label_names: Names | None = None

    def applied(self, arrays: dict[str, RawArray], names: dict[str, Any]) -> tuple[dict[str, RawArray], dict[str, Any]]:
        moved = {names[role]: arrays[names[role]][..., at] for role, at in self.places.items() if at != sorted(at)}
        return arrays | moved, names | ({"classes": self.classes} if self.classes else {})


def stacked(columns: Mapping[Any, Any], role: str) -> np.ndarray:
    """Make one array of a dict of columns."""
    arrays = [np.asanyarray(as_array(column, f"{role}[{name!r}]")) for name, column in columns.items()]
    if len({array.shape for array in arrays}) != 1:
        raise InputError(f"{role} is a dict, so it takes a column for each class, all of one length.")
    stack = np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack
    return typed_like(np.asanyarray(stack(arrays, axis=-1)), arrays)


def frame_names(roles: Mapping[str, object]) -> dict[str, Names]:
    """The names of the columns, for each role that is a frame with distinct ones."""
    found = {}
    for role, frame in roles.items():
        columns: Any = frame if isinstance(frame, Mapping) else getattr(frame, "column_names", None)
        columns = getattr(frame, "columns", None) if columns is None else columns
        # pandas numbers the columns that were given no names.
        if columns is None or role == "weight" or (getattr(columns, "step", 0) == 1 and columns.start == 0):
            continue
        names = tuple(map(canonical, columns))
        if len(set(names)) == len(names) > 1 and "" not in names:
            found[role] = names
    return found


def matched(
    frames: Mapping[str, Names],
    arrays: Mapping[str, Any],
    options: Mapping[str, object],
    label_is_wide: bool,
    earlier: Names | None = None,
) -> Matched:
    """`arrays` go by role. `earlier` is the order that an Evaluator's rows have so far."""
    declared = None if options.get("classes") is None else classes("--classes", options["classes"])
    first = frames.get("label") or next(iter(frames.values()))
    unnamed = [
        role
        for role, array in arrays.items()
        if role not in frames and getattr(array, "ndim", 1) > 1 and array.shape[-1] == len(first)
    ]
    if "label" in frames:
        return _by_labels(frames, unnamed, declared, earlier, label_is_wide and options.get("task") == "multiclass")
    if declared:
        return Matched(_places(frames, declared))
    for names in frames.values():
        if set(names) == set(range(len(names))):
            order = earlier if earlier and set(earlier) == set(names) else None
            return Matched(_places(frames, order or range(len(names))), order)
        if not label_is_wide and _are_classes(names, arrays["label"], options):
            order = _order(names, options, earlier, keep=bool(unnamed))
            return Matched(_places(frames, order), order)
    return Matched({})


def _by_labels(
    frames: Mapping[str, Names], unnamed: list[str], declared: Names | None, earlier: Names | None, one_hot: bool
) -> Matched:
    names = frames["label"]
    order = next(known for known in (declared, earlier, names) if known and set(known) == set(names))
    places = _places(frames, order)
    # Other columns pair with the labels by position, and so move with them, unless `classes` gives their order.
    if not (one_hot and declared):
        others = [role for role in frames if role not in places and len(frames[role]) == len(names)]
        places |= dict.fromkeys([*unnamed, *others], places["label"])
    if declared:
        places |= _places(frames, declared)
    return Matched(places, order if one_hot and not declared else None, order)


def _places(frames: Mapping[str, Names], order: Sequence[Label]) -> dict[str, list[int]]:
    at = {role: {name: place for place, name in enumerate(names)} for role, names in frames.items()}
    return {role: [places[name] for name in order] for role, places in at.items() if places.keys() == set(order)}


def _order(names: Names, options: Mapping[str, object], earlier: Names | None, keep: bool) -> Names:
    """An order that does not depend on the frame's, so that results merge."""
    if earlier and set(earlier) == set(names):
        return earlier
    positive = [label for label in map(canonical, several(options.get("positive"))) if label in names]
    if len(names) == 2 and positive:
        # Where an array of two columns has it.
        return tuple(sorted(names, key=lambda name: name in positive, reverse=positive[0] in (0, -1)))
    return names if keep and len(names) > 2 else sorted_labels(names)


def _are_classes(names: Collection[Label], labels: RawArray, options: Mapping[str, object]) -> bool:
    ignored = set(map(canonical, several(options.get("ignore_label"))))
    for part in (labels[:_HEAD], labels):
        seen = _distinct(part) - ignored
        # Text labels have no positions among several classes, so one that has no column is a fault of its own.
        if len(names) > 2 and any(isinstance(label, str) and label in names for label in seen):
            return True
        if not seen <= set(names):
            return False
    return bool(seen)


def _distinct(labels: RawArray) -> set[Label]:
    values = np.asanyarray(labels).ravel()
    cells = (values if values.dtype == object else np.unique(values)).tolist()
    scalars = {cell for cell in cells if isinstance(cell, str | bytes | int | float | np.generic)}
    return {canonical(cell) for cell in scalars if cell == cell}
