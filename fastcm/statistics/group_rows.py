"""The rows as `--group` needs them, and the statistic with which an `Evaluator` holds them until a result is asked."""

from collections.abc import Callable, Sequence

import numpy as np

from fastcm.kernels.jit import frozen
from fastcm.kernels.member_sums import find_outcomes
from fastcm.options.settings import Settings
from fastcm.statistics.confusion import thresholds_for
from fastcm.statistics.contract import Axes, Part, Placed, Statistic, register, require
from fastcm.statistics.rows import Rows

# Their names in `Rows.extra` too. Two rows are of one group when both agree.
KEY, CHECK = "group_key", "group_check"
# Each model has a score and an outcome, the row's place among tp, fp, fn and tn. Each `--by` has a subset.
WEIGHT, SCORE, OUTCOME, SUBSET = "weight", "score_{}", "outcome_{}", "subset_{}"
AMOUNT, RELEVANCE = _EXTRAS = "amount", "relevance"


def record_types(settings: Settings, models: int = 1) -> dict[str, np.dtype]:
    types: dict[str, type] = {KEY: np.uint64, CHECK: np.uint32} | ({WEIGHT: np.float64} if settings.weighted else {})
    types |= {name: np.float64 for name in _EXTRAS if name in settings.extras}
    for model in range(models):
        types |= {SCORE.format(model): np.float64, OUTCOME.format(model): np.uint8}
    types |= {SUBSET.format(at): np.int32 for at in range(len(settings.by))}
    return {name: np.dtype(kind) for name, kind in types.items()}


def record_bytes(types: dict[str, np.dtype]) -> int:
    return sum(kind.itemsize for kind in types.values())


def records(rows: Rows, thresholds: Sequence[float | None]) -> dict[str, np.ndarray]:
    """`thresholds` has each model's. The scores keep their type."""
    found = {KEY: rows.extra[KEY], CHECK: rows.extra[CHECK]} | ({} if rows.weights is None else {WEIGHT: rows.weights})
    found |= {name: rows.extra[name] for name in _EXTRAS if name in rows.extra}
    for model, (scores, threshold) in enumerate(zip(rows.scores, thresholds, strict=True)):
        if rows.preds:
            flagged = rows.preds[model]
        else:
            flagged = (scores >= thresholds_for(threshold, rows.score_types[model], scores.dtype)[0]).view(np.uint8)
        find_outcomes(frozen(rows.label), frozen(flagged), outcomes := np.empty(len(rows), np.uint8))
        found |= {SCORE.format(model): scores, OUTCOME.format(model): outcomes}
    return found | {SUBSET.format(at): subsets for at, subsets in enumerate(rows.slices)}


@register
class GroupRows(Statistic):
    """Its part is the records themselves, in no order. It never reaches a result."""

    name = "group_rows"
    # A result that an Evaluator merges has its `Groups` instead.
    may_be_absent = True

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        subset_columns = [SUBSET.format(at) for at in range(len(axes.settings.by))]
        if len(parts) == 1 and not subset_columns:
            return dict(parts[0].part)
        return {
            name: np.concatenate(
                [subsets[part[name]] if name in subset_columns else part[name] for part, subsets, _ in parts],
                dtype=kind,
            )
            for name, kind in record_types(axes.settings).items()
        }

    def validate(self, part: Part, axes: Axes) -> Part:
        expected = {name: (kind, (len(part[KEY]),)) for name, kind in record_types(axes.settings).items()}
        require(expected == {name: (values.dtype, values.shape) for name, values in part.items()})
        for subsets in (part[SUBSET.format(at)] for at in range(len(axes.settings.by))):
            require(((subsets > 0) & (subsets < axes.subsets)).all())
        require((part[OUTCOME.format(0)] < 4).all())
        return part


class HoldingGroupRows(GroupRows):
    """What a scan is given, if it is to hold the rows."""

    def __init__(self, check_room: Callable[[int], None] | None = None) -> None:
        """`check_room` is told of all rows before they are held, and may refuse them."""
        self._check_room = check_room

    def enabled(self, settings: Settings) -> bool:
        return True

    def start(self, settings: Settings) -> "_Holder":
        return _Holder(settings, self._check_room)


class _Holder:
    def __init__(self, settings: Settings, check_room: Callable[[int], None] | None) -> None:
        self._types, self._check_room = record_types(settings), check_room
        self._chunks: dict[str, list[np.ndarray]] = {name: [] for name in self._types}

    def add(self, rows: Rows) -> None:
        if self._check_room:
            self._check_room(len(rows))
        for name, values in records(rows, [rows.settings.threshold]).items():
            self._chunks[name].append(values.astype(self._types[name]))

    def freeze(self, subsets: int) -> Part:
        for chunks in self._chunks.values():
            chunks[:] = [np.concatenate(chunks)] if len(chunks) > 1 else chunks
        return {name: whole for name, [whole] in self._chunks.items()}
