"""The JSON of an outcome, built by columns: each key holds its value for every result of a selection."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from fastcm.estimates.selection import Selection
from fastcm.findings.summary import weak_slices
from fastcm.formulas.estimate import Block, Estimate, Listing
from fastcm.outputs.json_columns import Batches, Coded, Column, Columns, Ragged, Sparse, records, strict
from fastcm.outputs.outcome import Outcome

SCHEMA = 1
# A batch has at most so many slices, and so many of their classes.
_BATCH_SLICES, _BATCH_CLASSES = 1000, 10_000
# Strict JSON, but for `Batches` in place of long lists.
Summary = dict[str, Any]


def summary_of(outcome: Outcome) -> Summary:
    first, found = outcome.parts[0], Summary()
    if outcome.kind == "trend":
        found = {"steps": [{"name": step.main.name} | _result(step) for step in outcome.each()]}
    elif outcome.kind == "result":
        found = ({} if first.model.has_bins else {"name": first.name}) | _result(outcome)
    elif outcome.kind == "comparison":
        found = _comparison(first) | ({"confidence": first.model.options.confidence} if first.is_whole else {})
    else:
        entries = [{"name": part.name} | _comparison(part) for part in outcome.parts]
        baseline = [entry.pop("baseline") for entry in entries][0]  # noqa: RUF015 (it is taken from every entry)
        found = {"baseline": baseline, "candidates": entries, "confidence": first.model.options.confidence}
    if not first.is_whole:
        return found
    head: Summary = {"schema": SCHEMA} | ({} if outcome.kind == "trend" else _about(first))
    found = head | found | {"findings": strict(outcome.findings.listed)}
    found |= {"checks": strict(outcome.checks)} if outcome.checks or outcome.is_paired else {}
    return found | {"warnings": warnings(outcome)}


def warnings(outcome: Outcome) -> list[dict[str, str]]:
    return [{"code": code, "message": message} for code, message in outcome.warnings]


def joins(part: Selection) -> list[dict[str, str | int]]:
    return [join._asdict() for join in part.joins]


def _about(part: Selection) -> Summary:
    found = {"tags": dict(part.model.options.tag), "joins": joins(part)}
    return {key: value for key, value in found.items() if value}


def _result(outcome: Outcome, with_slices: bool = True) -> Summary:
    part = outcome.main
    [found] = records(results(part))
    if not part.is_whole:
        return dict(found)
    if (worst := part.worst_rows()) is not None:
        found["worst_rows"] = strict(worst)
    if part.model.settings.by or outcome.searched:
        found["weak_slices"] = strict(weak_slices(part, outcome.findings))
    if part.model.settings.by:
        found["disparities"] = strict(disparities(part))
        found |= {"slices": _in_batches(part.slices(), results)} if with_slices else {}
    return {"schema": SCHEMA, "task": part.task.name} | _about(part) | found | {"warnings": warnings(outcome)}


def _comparison(part: Selection) -> Summary:
    [found] = records(_comparisons(part))
    if part.is_whole:
        for name, side in part.sides().items():
            found[name] = _result(Outcome("result", (side,)), with_slices=False)
        found["slices"] = _in_batches(part.slices(), _comparisons)
    return dict(found)


def disparities(part: Selection) -> list[Summary]:
    found, gaps = list[Summary](), part.gaps
    for at, keys in enumerate(part.model.slices.keys if part.is_whole else ()):
        found.append({"by": keys, "gap": {}, "ratio": {}})
        for name, own in gaps.items():
            found[-1][name.partition(".")[0]][name.partition(".")[2]] = own.value(at)
    return found


def _in_batches(slices: Selection, columns: Callable[[Selection], Columns]) -> Batches:
    classes = int(np.diff(slices.model.reading.cells.offsets).max(initial=1))
    size = max(1, min(_BATCH_SLICES, _BATCH_CLASSES // classes))
    return Batches(lambda span: columns(slices.cut(span)), len(slices.items), size)


def results(part: Selection) -> Columns:
    """The keys that the whole, slices, classes and operating points share."""
    block, options = part.chosen(part.block), part.model.options
    found: Columns = _identity(part) | {"rows": dict(part.rows())}
    if (thresholds := part.thresholds()) is not None:
        found["threshold"] = thresholds
        if not part.point and (rule := part.model.threshold_rule):
            found["threshold_rule"] = _constant(rule, part)
    found |= {"metrics": _values(block) or _constant({}, part), "undefined": undefined_reasons(block, part)}
    if ends := bounds(block):
        found["bounds"] = ends
    if options.ci:
        found["confidence"] = _constant(options.confidence, part)
        if options.simultaneous and not part.is_whole and part.subsets.all():
            found["simultaneous"] = _constant(True, part)
        found |= {"ci": intervals(block) or _constant({}, part), "no_ci": no_ci_reasons(block, part)}
    if part.deltas:
        found["delta"] = deltas(part)
    found |= distances(part) | {listing.name: listed(listing) for listing in part.listings()}
    if points := part.operating_points():
        found["operating_points"] = tuple(map(results, points))
    if part.has_matrix:
        found["confusion_matrix"] = matrices(part)
    if part.has_classes:
        classes, offsets = part.classes()
        found["classes"] = Ragged(results(classes), offsets)
    return found


def _comparisons(part: Selection) -> Columns:
    found: Columns = _identity(part) | {name: results(side) for name, side in part.sides().items()}
    found |= {"delta": deltas(part), "only_right": dict(part.only_right())}
    if part.has_classes:
        classes, offsets = part.classes()
        found["classes"] = Ragged(_comparisons(classes), offsets)
        if part.task.exclusive_classes:
            found["changed_confusions"] = [each.changed_confusions() for each in part.each()]
    return found


def deltas(part: Selection) -> Column:
    block = part.chosen(part.deltas)
    found: dict[str, Columns] = {name: {"value": values} for name, values in _values(block).items()}
    for key, ranges in (("bounds", bounds(block)), ("ci", intervals(block))):
        for name, ends in ranges.items():
            found[name][key] = ends
    for name, own in block.items():
        tests = {"p_value": own.p_value, "p_holm": own.p_holm}
        found[name] |= {key: _where_defined(values) for key, values in tests.items() if values is not None}
    return dict(found) or _constant({}, part)


def distances(part: Selection) -> Columns:
    """They stand under the first part of their names."""
    if not part.distances:
        return {}
    block = {name.partition(".")[2]: own.cut(part.items) for name, own in part.distances.items()}
    found = _values(block) | {"bounds": bounds(block), "undefined": undefined_reasons(block, part)}
    ci = intervals(block)
    return {next(iter(part.distances)).partition(".")[0]: found | {"ci": ci} if ci else found}


def listed(listing: Listing) -> Column:
    ci = dict(zip(["ci"], intervals(listing.block).values(), strict=False))
    return Ragged(_values(listing.block) | ci, listing.offsets)


def matrices(part: Selection) -> Column:
    model, block = part.model, part.block
    if part.task.has_classes:
        return [model.matrix(subset) for subset in part.subsets.tolist()]
    cells = np.array([block[cell].values[part.items] for cell in ("tp", "fn", "fp", "tn")]).T.reshape(-1, 2, 2)
    reached = ~np.isnan(cells[:, 0, 0])
    cells[~reached] = 0
    sides = list(map(model.sides, part.items)) if part.of_classes else _constant(model.sides(0), part)
    matrix: Columns = {"classes": sides, "counts": cells.astype(np.int64) if block["tp"].is_count else cells}
    return matrix if reached.all() else Sparse(matrix, reached)


def undefined_reasons(block: Block, part: Selection) -> Column:
    def reasons(item: int) -> dict[str, str]:
        return {name: own.reason(item) for name, own in block.items() if np.isnan(own.values[item])}

    masks = [marked for own in block.values() for marked, _ in own.reasons]
    return _by_pattern(reasons, part, chain((np.isnan(own.values) for own in block.values()), masks))


def no_ci_reasons(block: Block, part: Selection) -> Column:
    """Why each defined metric has no interval."""
    lacks = {name: np.isnan(own.interval()[0]) & ~np.isnan(own.values) for name, own in block.items() if own.no_ci}
    return _by_pattern(lambda at: {name: block[name].no_ci for name in lacks if lacks[name][at]}, part, lacks.values())


def _by_pattern(of_item: Callable[[int], dict[str, str]], part: Selection, marks: Iterable[np.ndarray]) -> Column:
    """Items that agree in all of the marks have the same reasons."""
    if len(part.items) == 1:
        return [of_item(0)]
    packed = np.ascontiguousarray(np.packbits([np.ones(len(part.items), bool), *marks], axis=0).T)
    _, firsts, codes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return Coded(list(map(of_item, firsts.tolist())), codes)


def _identity(part: Selection) -> Columns:
    if part.point:
        return {"rule": _constant(part.point.name, part)}
    return {"class": part.class_names()} if part.of_classes else {} if part.is_whole else {"by": part.by()}


def _constant(value: object, part: Selection) -> Coded:
    return Coded([value], np.zeros(len(part.items), np.int8))


def _values(block: Block) -> Columns:
    return {name: _counts(own) if own.is_count else own.values for name, own in block.items()}


def _counts(own: Estimate) -> Column:
    if np.isnan(own.values).any():
        return [None if count != count else int(count) for count in own.values.tolist()]
    return own.values.astype(np.int64)


def bounds(block: Block) -> Columns:
    return {name: _where_defined(own.bounds.T) for name, own in block.items() if own.bounds is not None}


def intervals(block: Block) -> Columns:
    return {name: _where_defined(own.interval().T) for name, own in block.items() if own.ci is not None}


def _where_defined(values: np.ndarray) -> Column:
    undefined = np.isnan(values if values.ndim == 1 else values[:, 0])
    return Sparse(np.where(np.isnan(values), 0, values), ~undefined) if undefined.any() else values
