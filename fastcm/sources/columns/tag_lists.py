"""Lists of names, which hold the tags of a multilabel row."""

import numpy as np

from fastcm.errors import listing
from fastcm.options.labels import TOKEN_LISTS, canonical
from fastcm.sources.batch import BadValue, Column, Decode, Tags, UnnamedTags, any_marked
from fastcm.sources.columns.flat_column import FlatColumn

_IGNORED, _UNKNOWN = -1, -2


def tag_column(column: FlatColumn, decode: Decode, tags: Tags, from_text: bool) -> Column | None:
    """None unless the values are lists of names, or other lists as text, which become vectors."""
    if (lists := column.lists(from_text)) is None or (lists.lengths < 0).all():
        return None
    with lists.faults_by_row():
        found, rows = decode(lists.elements, column.fields), lists.rows()
    names, classes = list(map(canonical, found.levels or ())), tags.classes or ()
    places = dict.fromkeys(tags.ignored, _IGNORED) | {name: place for place, name in enumerate(classes)}
    are_names = str in map(type, names) or not places.keys().isdisjoint(set(names) - {0, 1, *tags.ignored})
    if len(rows) and not (are_names and found.values.ndim == 1):
        return lists.vectors(lambda *_: found, "value") if from_text else None
    if found.missing is not None:
        raise BadValue("a tag in the list is null.", int(rows[found.missing.argmax()]))
    codes = found.values.astype(np.intp)
    marks = np.zeros((len(lists.lengths), len(classes)), bool)
    own = np.array([places.get(name, _UNKNOWN) for name in names], np.intp)[codes]
    if column.name == tags.columns[0]:
        pairs = np.sort((rows * len(names) + codes)[own != _IGNORED])
        for row, code in (divmod(pair, len(names)) for pair in pairs[1:][pairs[1:] == pairs[:-1]][:1].tolist()):
            way_out = f"{TOKEN_LISTS} If it has one of two values for each label, pass --positive."
            raise BadValue(f"the list has {names[code]!r} twice, so it is no set of tags. {way_out}", row)
    if not classes:
        raise UnnamedTags(
            f"{column.batch.origin}, column {column.name!r} holds lists of tags. Name every tag with --classes, in the "
            f"order of any scores. {TOKEN_LISTS}"
        )
    for at in np.flatnonzero(own == _UNKNOWN)[:1].tolist():
        way_out = "List it in --classes, or leave it out with --ignore-label."
        fault = f"the tag {names[codes[at]]!r} is not among the classes ({listing(classes)}). {way_out}"
        raise BadValue(fault, int(rows[at]))
    marks[rows[own >= 0], own[own >= 0]] = True
    return Column(marks, any_marked(np.broadcast_to((lists.lengths < 0)[:, None], marks.shape)))
