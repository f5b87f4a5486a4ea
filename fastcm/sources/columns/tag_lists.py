"""Lists of names, which hold the tags of a multilabel row."""

from collections.abc import Callable

import numpy as np

from fastcm.errors import listing
from fastcm.options.labels import TOKEN_LISTS, canonical
from fastcm.sources.batch import BadValue, Column, Fields, Tags, Undecoded, any_marked
from fastcm.sources.columns.flat_column import FlatColumn

_IGNORED, _UNKNOWN = -1, -2


def tag_column(
    column: FlatColumn, decode: Callable[[Undecoded, Fields, int], Column], tags: Tags, from_text: bool, is_label: bool
) -> Column | None:
    """None unless the values are lists of names. With no classes to go by, the vectors are empty."""
    if (lists := column.lists(from_text)) is None or (lists.lengths < 0).all():
        return None
    rows = np.repeat(np.arange(len(lists.lengths)), np.maximum(lists.lengths, 0))
    found = decode(lists.elements, column.fields, len(rows))
    names, classes = list(map(canonical, found.levels or ())), tags.classes or ()
    places = dict.fromkeys(tags.ignored, _IGNORED) | {name: place for place, name in enumerate(classes)}
    are_names = str in map(type, names) or not places.keys().isdisjoint(set(names) - {0, 1, *tags.ignored})
    if len(rows) and not (are_names and found.values.ndim == 1):
        return None
    if found.missing is not None:
        raise BadValue("a tag in the list is null.", int(rows[found.missing.argmax()]))
    codes = found.values.astype(np.intp)
    marks = np.zeros((len(lists.lengths), len(classes)), bool)
    own = np.array([places.get(name, _UNKNOWN) for name in names], np.intp)[codes]
    if is_label:
        pairs = np.sort((rows * len(names) + codes)[own != _IGNORED])
        for row, code in (divmod(pair, len(names)) for pair in pairs[1:][pairs[1:] == pairs[:-1]][:1].tolist()):
            way_out = f"{TOKEN_LISTS} If it has one of two values for each label, pass --positive."
            raise BadValue(f"the list has {names[code]!r} twice, so it is no set of tags. {way_out}", row)
    for at in np.flatnonzero(own == _UNKNOWN)[: bool(classes)].tolist():
        way_out = "List it in --classes, or leave it out with --ignore-label."
        fault = f"the tag {names[codes[at]]!r} is not among the classes ({listing(classes)}). {way_out}"
        raise BadValue(fault, int(rows[at]))
    marks[rows[own >= 0], own[own >= 0]] = True
    return Column(marks, any_marked(np.broadcast_to((lists.lengths < 0)[:, None], marks.shape)))
