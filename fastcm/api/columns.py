"""A call with arrays in place of a source: name the arrays, and flatten those with more axes."""

from collections.abc import Hashable, Iterable, Mapping
from os import PathLike
from typing import Any

import numpy as np

from fastcm.api.class_frames import Matched, Names, frame_names, matched, stacked
from fastcm.errors import InputError
from fastcm.options.keys import parse_key
from fastcm.options.labels import Label, canonical, is_usual_pair
from fastcm.options.table import EXTRA_COLUMNS
from fastcm.options.values import comma_separated, several
from fastcm.sources.batch import RawArray
from fastcm.sources.kinds import HUGGING_FACE, is_a, is_table
from fastcm.sources.memory.arrays import as_array
from fastcm.sources.memory.hugging_face import class_options, with_missing_labels

# Columns of one number a row, whatever the task.
_MASSES = ("weight", *EXTRA_COLUMNS)


def with_stand_in_labels(roles: Mapping[str, object]) -> dict[str, Any]:
    """For `no_label`: labels that give the arrays their rows, and are never read."""
    if roles["label"] is not None or roles["score"] is None:
        raise InputError("With no_label=True, pass the scores and no labels.")
    return {**roles, "label": np.zeros(len(_array(roles["score"], "score")), np.uint8)}


def named_arrays(
    roles: Mapping[str, object], by: Any, group: object = None
) -> tuple[dict[str, RawArray], dict[str, object]]:
    """Return the arrays by column name, and the keywords that refer to them by those names."""
    models = [array for role, array in roles.items() if role not in ("label", *_MASSES) and array is not None]
    if not models or (roles["label"] is None and roles.get("relevance") is None):
        raise InputError("Pass a source, or arrays: the labels, with the scores or the predictions.")
    arrays: dict[str, RawArray] = {}
    keywords: dict[str, object] = {}
    if by is not None:
        by = by if isinstance(by, Mapping) else _by_their_names(by)
        for names, values in by.items():
            if isinstance(names, tuple) and len(values) != len(names):
                raise InputError(f"by={{{names}: ...}} crosses {len(names)} keys, so it takes as many arrays.")
            for name, array in zip(names, values, strict=True) if isinstance(names, tuple) else [(names, values)]:
                arrays[parse_key(str(name)).column] = _array(array, name)
        keywords["by"] = [names if isinstance(names, tuple) else (names,) for names in by]
    if group is not None:
        columns = group if isinstance(group, Mapping) else {"group argument" if "group" in arrays else "group": group}
        for name, array in columns.items():
            if name in arrays and array is not by.get(name):
                raise InputError(f"by and group both have a {name!r}. Pass the same array, or give them other names.")
            arrays[str(name)] = _array(array, "group")
        keywords["group"] = list(map(str, columns))
    for role, array in roles.items():
        if array is not None:
            keywords[role] = name = f"{role} argument" if role in arrays else role
            arrays[name] = array if type(array) is np.ndarray else _array(array, role)
    keywords.setdefault("label", keywords.get("relevance"))
    return arrays, keywords


def _by_their_names(by: object) -> dict[Hashable, object]:
    """A list slices by each Series, and a tuple crosses them."""
    each = list(by) if isinstance(by, list | tuple) else [by]
    names = [getattr(series, "name", None) for series in each]
    if not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("With arrays, by is a Series with a name, or a dict such as by={'country': countries}.")
    return {tuple(names): each} if isinstance(by, tuple) else dict(zip(names, each, strict=True))


def are_labels(first: object, model: object) -> bool:
    """Whether the first argument is no source, as the values of the scores or predictions beside it show."""
    if not isinstance(model, Iterable) or isinstance(model, str) or isinstance(first, str | PathLike):
        return False
    if is_table(model) or getattr(model, "ndim", 1) != 1:
        return True
    return not is_table(first) and (hasattr(first, "dtype") or not all(isinstance(name, str) for name in model))


def _add_kept(arrays: dict[str, RawArray], keep: object) -> list[str]:
    """Add the arrays to show beside the worst rows, and return their names."""
    if not isinstance(keep, Mapping):
        raise InputError("With arrays, keep is a dict of them, such as keep={'id': ids}.")
    for name, values in keep.items():
        array = _array(values, name)
        if str(name) in arrays and not np.array_equal(arrays[str(name)], array):
            raise InputError(f"keep has a {name!r}, and so has another argument. Give it another name.")
        arrays.setdefault(str(name), array)
    return list(map(str, keep))


def candidate_arrays(baseline: object, candidate: object) -> dict[str, object]:
    """Tell a list of models, each as long as the baseline, from one model's list of rows."""
    if isinstance(candidate, list | tuple) and candidate and hasattr(candidate[0], "__len__") and baseline is not None:
        rows = len(_array(baseline, "baseline"))
        if len(candidate) != rows and not isinstance(candidate[0], str):
            numbered = {f"candidate {number}": each for number, each in enumerate(candidate, 1)}
            if len(_array(candidate[0], "candidate")) == rows:
                return numbered if len(numbered) > 1 else {"candidate": candidate[0]}
    return {"candidate": candidate}


def _array(array: object, name: str) -> RawArray:
    if isinstance(array, str):
        raise InputError(
            f"{name}={array!r} names a column, but there is no source. Pass the data first, or pass arrays."
        )
    return stacked(array, name) if isinstance(array, Mapping) else as_array(array, name)


def row_axes(given: object, arrays: Mapping[str, Any], names: Mapping[str, Any], options: Mapping[str, object]) -> int:
    """How many of the labels' axes count rows: all of them, or all but the last if that holds several labels.

    `given` is the labels' argument as it was.
    """
    label, task = arrays[names["label"]], options.get("task")
    axes = getattr(label, "ndim", 1)
    model = "pred" if options.get("predictions") else "score"
    score, pred = (
        arrays.get(names.get("baseline" if role == model and "baseline" in names else role, ""))
        for role in ("score", "pred")
    )
    # The decoder then flattens, a few images at a time.
    if options.get("class_axis") is not None:
        return 1
    if axes < 2 or getattr(score, "ndim", 0) > axes:
        return axes
    if task == "multilabel":
        return axes - 1
    if task == "binary" or options.get("flatten") or "relevance" in names:
        return axes
    if task == "multiclass":
        return axes - 1 if score is not None or _is_one_hot(label, pred, options) else axes
    if axes == 2 and isinstance(given, list | tuple) and all(map(_is_set_of_names, label.tolist())):
        return 1
    if score is None and options.get("positive") is None:
        seen = {canonical(value) for value in set(label.ravel().tolist()) if value is not None and value == value}
        if not is_usual_pair(seen - _ignored(options)):
            return axes
    if axes > 2 and label.shape[-1] > 1:
        raise InputError(
            f"The labels have the shape {label.shape}, which may be masks or rows of {label.shape[-1]:,} labels each. "
            "For masks, pass flatten=True, and each element is a row. For the other, put the labels last and pass "
            "task='multilabel'."
        )
    return axes - 1


def _is_set_of_names(row: list[object]) -> bool:
    """Lists of tags may happen to be equally long. Those of tokens repeat their names."""
    return all(isinstance(cell, str) and isinstance(canonical(cell), str) for cell in row) and len({*row}) == len(row)


def _ignored(options: Mapping[str, object]) -> set[Label]:
    return set(map(canonical, several(options.get("ignore_label"))))


def without_unlabelled(
    label: object, arrays: dict[str, RawArray], names: Mapping[str, Any], options: Mapping[str, object]
) -> dict[str, RawArray]:
    """`label` is the argument as it was given, which may know that -1 is no label."""
    return arrays | {names["label"]: with_missing_labels(label, arrays[names["label"]], _ignored(options))}


def _is_one_hot(label: np.ndarray, pred: Any, options: Mapping[str, object]) -> bool:
    """Tell one-hot labels from a class for each token. Most rows decide, so that a faulty one is refused."""
    if getattr(pred, "ndim", 1) != label.ndim:
        return getattr(pred, "ndim", 1) < label.ndim
    width, classes = label.shape[-1], comma_separated(options.get("classes"))
    if width < 2 or len(classes) not in (0, width) or not label.size:
        return False
    rows = np.asarray(label).reshape(-1, width)
    try:
        hot, cold = rows == 1, rows == 0
    except TypeError:
        return False
    padding = [value for value in map(canonical, several(options.get("ignore_label"))) if value not in (0, 1)]
    real = ~np.isin(rows, padding).all(axis=1) if padding else np.ones(len(rows), bool)
    # A higher class number among the predictions or the labels shows tokens.
    if any(
        array.dtype.kind in "iuf" and (np.asarray(array).reshape(len(rows), -1)[real] > 1).any()
        for array in (label, pred)
        if array.shape == label.shape
    ):
        return False
    return bool(2 * np.count_nonzero((hot.sum(axis=1) == 1) & (hot | cold).all(axis=1)) > np.count_nonzero(real))


def by_name(
    roles: Mapping[str, object],
    arrays: Mapping[str, RawArray],
    names: Mapping[str, Any],
    options: Mapping[str, object],
    axes: int,
    earlier: Names | None = None,
) -> Matched:
    """Match the columns of any frames among the arrays by their names. `axes` is that of `row_axes`."""
    if not (frames := frame_names(roles)):
        return Matched({})
    by_role = {role: arrays[names[role]] for role in roles if role in names and role not in _MASSES}
    return matched(frames, by_role, options, axes < getattr(by_role["label"], "ndim", 1), earlier)


def flattened(arrays: dict[str, RawArray], names: Mapping[str, Any], axes: int) -> dict[str, RawArray]:
    """Make rows of the first `axes` axes. A weight or a key for each of the first axis alone covers all of its rows."""
    if axes < 2:
        return arrays
    from fastcm.sources.columns.flat_column import may_have_classes_first, misshapen

    shape = arrays[names["label"]].shape[:axes]
    per_row = [name for role, name in names.items() if role not in (*_MASSES, "by", "group", "classes")]
    flat = {}
    for name, array in arrays.items():
        array = np.asanyarray(array)
        if name not in per_row and array.shape == shape[: array.ndim]:
            array = np.repeat(array.ravel(), np.prod(shape[array.ndim :], dtype=int)).reshape(shape)
        if array.shape[:axes] != shape or array.ndim > axes + 1 or may_have_classes_first(array, shape):
            raise misshapen(name, array, shape)
        flat[name] = array.reshape(np.prod(shape), *array.shape[axes:])
    return flat


def with_order(label: object, options: Mapping[str, object]) -> dict[str, object]:
    """The classes of an ordered Categorical or a polars Enum. Scores may have another order, so not beside those."""
    kind: Any = getattr(label, "dtype", None)
    is_ordered = is_a(kind, "polars.Enum") or (is_a(kind, "pandas.CategoricalDtype") and kind.ordered)
    is_scored = options.get("score") is not None or (options.get("pred") is None and not options.get("predictions"))
    is_said = options.get("classes") is not None or options.get("positive") is not None
    return {} if not is_ordered or is_scored or is_said or len(kind.categories) < 3 else {"classes": [*kind.categories]}


def label_of(source: Any, options: Mapping[str, object]) -> object:
    """The column of labels, if the source is a frame that has it."""
    name = options.get("label") or "label"
    has_it = is_a(source, "pandas.DataFrame", "polars.DataFrame", "builtins.dict") and isinstance(name, str)
    return source[name] if has_it and name in source else None


def as_source(source: Any, roles: dict[str, Any], options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return a source, and the options with every column given by its name."""
    if source is not None:
        keywords = {**options, **roles}
        keywords |= with_order(label_of(source, keywords), keywords)
        return source, keywords | (class_options(source, keywords) if is_a(source, *HUGGING_FACE) else {})
    roles = with_stand_in_labels(roles) if options.get("no_label") else roles
    masses = {role: options.get(role) for role in _MASSES}
    arrays, names = named_arrays(roles | masses, options.get("by"), options.get("group"))
    if (keep := options.get("keep")) is not None:
        names["keep"] = _add_kept(arrays, keep)
    arrays = without_unlabelled(roles["label"], arrays, names, options)
    axes = row_axes(roles["label"], arrays, names, options)
    arrays, names = by_name(roles, arrays, names, options, axes).applied(arrays, names)
    names |= with_order(roles["label"], {**options, **roles})
    unread = {"label": None} if options.get("no_label") else {}
    return flattened(arrays, names, axes), {**options, **dict.fromkeys(roles), **names, **unread}
