"""Lists of {label, score}, as a classifier's pipeline returns them: in any order, usually the best first."""

import ast
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from fastcm.errors import listing
from fastcm.options.labels import canonical, sorted_labels
from fastcm.sources.batch import BadValue, Column, Decode, Fields, any_marked, null_column, shown
from fastcm.sources.columns.flat_column import cells_of, lists_in, step_into
from fastcm.sources.columns.from_numpy import first_present, is_null, object_array
from fastcm.sources.columns.text_values import unwrapped

_LABEL_FIELDS = ("label", "class", "name", "category")
_SCORE_FIELDS = ("score", "prob", "probability", "confidence", "logit")
_EVERY_CLASS = "Each row needs one score for every class, as a pipeline gives with top_k=None."


def followed(array: Any, fields: Fields) -> Any:
    return reduce(step_into, fields, _from_text(array))


def _from_text(array: Any) -> Any:
    """pandas writes such a list to a CSV file as Python prints it."""
    if isinstance(array, Column) or (not isinstance(array, np.ndarray) and array.type.num_fields):
        return array
    first = next((cell for cell in cells_of(array[:100]) if isinstance(cell, str) and cell.strip()), "")
    if not first.lstrip().startswith("[{"):
        return array
    lists = []
    for row, cell in enumerate(cells_of(array)):
        try:
            lists.append(None if is_null(cell) or not cell.strip() else ast.literal_eval(unwrapped(cell.strip())))
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            raise BadValue(f"{shown(cell)} is not a list of labels and scores, as other rows are.", row) from None
    return object_array(lists)


def _record_fields(array: Any) -> list[str]:
    """Of the records in the array's lists, if it has such lists."""
    if isinstance(array, np.ndarray):
        first = first_present(array)
        record = next(iter(first), None) if isinstance(first, list | tuple | np.ndarray) else None
        return list(record) if isinstance(record, Mapping) else []
    kind = getattr(array.type, "value_type", None)
    return [kind.field(at).name for at in range(kind.num_fields)] if kind is not None else []


def labelled_fields(fields: list[str]) -> tuple[str, str] | None:
    """Return the fields that hold the label and the score, if there are both."""
    label, score = (next((name for name in names if name in fields), None) for names in (_LABEL_FIELDS, _SCORE_FIELDS))
    return (label, score) if label and score else None


def by_class(array: Any, decode_labels: Decode, decode_scores: Decode) -> Column | None:
    """Make a vector of each list, in the order of the sorted classes. None unless they have labels and scores."""
    if not (fields := labelled_fields(_record_fields(array))) or not (lists := lists_in(array)):
        return None
    lengths, records = lists
    if not len(records):
        return null_column(len(lengths), "number")
    rows, owners = np.flatnonzero(lengths >= 0), lists.rows()
    with lists.faults_by_row():
        labels, scores = decode_labels(records, fields[:1]), decode_scores(records, fields[1:])
    if labels.missing is not None or labels.values.ndim > 1 or scores.values.ndim > 1:
        row = owners[0 if labels.missing is None else np.nonzero(labels.missing)[0][0]]
        raise BadValue("each score in the list must be one number, with one label.", int(row))
    distinct, codes = np.unique(labels.values, return_inverse=True)
    spelt = [canonical(value if labels.levels is None else labels.levels[value]) for value in distinct.tolist()]
    classes = sorted_labels(spelt)
    place_of = {label: place for place, label in enumerate(classes)}
    places = np.array([place_of[label] for label in spelt])[codes]
    if len(classes) < 2:
        way = "To read that score as it is, write COL[0].score."
        raise BadValue(f"the lists have only the label {listing(classes)}. {_EVERY_CLASS} {way}")

    faulty = rows[lengths[rows] != len(classes)]
    if not len(faulty):
        faulty = rows[(np.sort(places.reshape(len(rows), -1)) != np.arange(len(classes))).any(axis=1)]
    for row in faulty[:1].tolist():
        own = listing(classes[place] for place in places[owners == row]) or "none"
        raise BadValue(f"its labels are {own}, and those of all rows {listing(classes)}. {_EVERY_CLASS}", row)
    values = np.zeros((len(lengths), len(classes)), scores.values.dtype)
    missing = np.ones(values.shape, bool)
    values[owners, places] = scores.values
    missing[owners, places] = False if scores.missing is None else scores.missing
    return Column(values, any_marked(missing), classes=classes)
