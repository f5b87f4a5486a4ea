"""Scores that came with their classes' names, matched to the labels."""

from dataclasses import replace

from fastcm.errors import InputError, listing
from fastcm.options.labels import Label, canonical
from fastcm.options.table import Options
from fastcm.scan.batch_columns import width_of
from fastcm.sources.batch import Batch, Column, ColumnRequest


def matched_to_labels(batch: Batch, score: ColumnRequest, options: Options) -> Batch:
    """Return the batch with the column's classes spelt and ordered as the labels have them."""
    column = batch.columns[score]
    labels = [batch.columns[ColumnRequest(name, "value")] for name in options.label]
    classes = _spelt_as_labels(column.classes or (), labels, options)
    is_numbered = set(classes) == set(range(len(classes)))
    found = f"{batch.origin}, column {score.name!r}: the scores are of {listing(classes)}"
    if width_of(labels) == 1 and all(isinstance(name, str) for name in classes) and _are_numbers(labels[0]):
        way_out = "Give the names of the classes 0, 1 and so on with --class-names."
        raise InputError(f"{found}, but the labels are numbers. {way_out}")
    if options.classes:
        order = options.classes
    elif len(labels) > 1 and set(classes) == set(map(canonical, options.label)):
        order = tuple(map(canonical, options.label))
    elif is_numbered or width_of(labels) < 2:
        order = tuple(range(len(classes))) if is_numbered else classes
    else:
        raise InputError(f"{found}, and the labels do not say which is which. Give the labels' order with --classes.")
    if set(order) != set(classes):
        raise InputError(f"{found}, but --classes names {listing(order)}.")
    place_of = {label: place for place, label in enumerate(classes)}
    places = [place_of[label] for label in order]
    missing = None if column.missing is None else column.missing[:, places]
    named = None if order == tuple(range(len(order))) else order
    return replace(batch, columns=batch.columns | {score: Column(column.values[:, places], missing, classes=named)})


def _are_numbers(labels: Column) -> bool:
    return not any(isinstance(canonical(level), str) for level in labels.levels or ())


def _spelt_as_labels(classes: tuple[Label, ...], labels: list[Column], options: Options) -> tuple[Label, ...]:
    """Where the labels are numbers, --class-names numbers the classes, as does a model with no names: LABEL_0."""
    spellings = {canonical(level) for column in labels for level in column.levels or ()}
    if spellings.intersection(classes) or set(options.classes or ()) == set(classes):
        return classes
    for names in (options.class_names or (), [f"LABEL_{number}" for number in range(len(classes))]):
        numbers = {canonical(name): number for number, name in enumerate(names)}
        if numbers.keys() == set(classes):
            return tuple(numbers[label] for label in classes)
    return classes
