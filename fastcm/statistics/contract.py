"""The contract of a statistic, and the registry that the scan, the merge, the file and the results all read.

The laws, which the tests run over every registered statistic:

- Order: neither the order of the rows nor how they are cut into batches changes the merged part.
- Merge: it is commutative and associative, and the parts of any split of the rows merge to the part of them all.
- Empty: a part with no rows changes nothing.
- Saving: a part is its named arrays, and `validate` gives it back as it was.

Counts and bins obey them bit for bit, and float sums to 1e-12.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from fastcm.errors import InputError
from fastcm.formulas.catalog import Metric
from fastcm.formulas.estimate import Block, Listing
from fastcm.options.point_rules import PointRule
from fastcm.options.refusals import Note
from fastcm.options.settings import Settings
from fastcm.options.table import Options
from fastcm.statistics.rows import Rows

if TYPE_CHECKING:
    from fastcm.statistics.reading import Reading

Part = Mapping[str, np.ndarray]
# A part that is still being added to.
Arrays = dict[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]


class Axes(NamedTuple):
    """What fixes the shapes of a state's parts."""

    settings: Settings
    subsets: int
    labels: int

    @property
    def units(self) -> int:
        return self.subsets * self.settings.width


class Placed(NamedTuple):
    """A part, with the number that each of its subsets and labels has in the merged state. Numbers may repeat."""

    part: Any
    subsets: np.ndarray
    labels: np.ndarray


class OtherRows(Exception):
    """A second pass has met a row that the first did not."""

    @staticmethod
    def of(origin: str) -> InputError:
        return InputError(f"{origin} gave other rows when it was read again. Evaluate data that holds still.")


class Accumulator(Protocol):
    """The mutable side of a statistic. One thread uses it at a time."""

    def add(self, rows: Rows) -> None: ...

    def freeze(self, subsets: int) -> Any:
        """Return what `merge` takes, which is valid until more rows are added."""


class Statistic:
    # Its key in the state and in the file.
    name: str
    # The part that it reads out, if it collects none of its own.
    source = ""
    merges = True
    # The code and the message of the warning that a merge gives when it has to leave the part out.
    loss: Note | None = None
    # The same, when it adds up several parts.
    caveat: Note | None = None
    # Whether the part is still right if some of the merged states have none.
    may_be_absent = False
    # Otherwise the part belongs to one result, and is left out of the state that users save and merge.
    is_saved = True
    # Whether every saved state has it, if its settings enable it. One that came with a later release is not.
    is_required = True

    def for_options(self, options: Options) -> "Statistic":
        """Itself, unless it depends on options that the settings do not keep."""
        return self

    def enabled(self, settings: Settings) -> bool:
        """Whether the scan collects it. Otherwise a later pass may."""
        return False

    def serves(self, metric: Metric, settings: Settings, options: Options) -> bool:
        """Whether the metric needs it. A scan for a few metrics may leave out what none of them needs."""
        return True

    def for_checks(self) -> "Statistic | None":
        """What is left of it when no metric needs it: as much as it takes to refuse a mix-up."""
        return None

    def start(self, settings: Settings) -> Accumulator:
        """Give either an accumulator of your own, or `empty` and `add`."""
        return _Running(self, self.empty(settings))

    def empty(self, settings: Settings) -> Arrays:
        raise NotImplementedError

    def add(self, part: Arrays, rows: Rows) -> None:
        raise NotImplementedError

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        """Add up parts, and what accumulators froze."""
        raise NotImplementedError

    def validate(self, part: Part, axes: Axes) -> Part:
        """Take the arrays of a file. Raise ValueError unless they fit the axes."""
        raise NotImplementedError

    def compute(self, part: Part, reading: "Reading") -> Block:
        """Its metrics of each subset."""
        return {}

    def compute_problems(self, part: Part, reading: "Reading") -> Block:
        """Its metrics of each binary problem: each subset of a binary task, or else each class in each subset."""
        return {}

    def revise(self, part: Part, reading: "Reading", block: Block, point: PointRule | None) -> Block:
        """What it knows better of other statistics' metrics, at the threshold or at an operating point."""
        return block

    def listings(self, part: Part, reading: "Reading") -> Sequence[Listing]:
        """Its tables with several rows for each subset or binary problem."""
        return ()


class _Running(NamedTuple):
    statistic: Statistic
    part: Arrays

    def add(self, rows: Rows) -> None:
        self.statistic.add(self.part, rows)

    def freeze(self, subsets: int) -> Part:
        return self.part


STATISTICS: dict[str, Statistic] = {}


def register(statistic: type[Statistic]) -> type[Statistic]:
    STATISTICS[statistic.name] = statistic()
    return statistic


def require(fits: object) -> None:
    if not fits:
        raise ValueError("its arrays do not fit its settings")


def require_sums(part: Part, shapes: Shapes, subsets: int) -> Part:
    expected = {name: ((subsets, *shape), "f8") for name, shape in shapes.items()}
    require(expected == {name: (values.shape, values.dtype) for name, values in part.items()})
    return part


class Summed(Statistic):
    """A statistic whose arrays merge by addition, with the subsets as their first axis."""

    def shapes(self, settings: Settings) -> Shapes:
        """The shape of each array, for one subset."""
        raise NotImplementedError

    def sums(self, rows: Rows) -> Mapping[str, np.ndarray]:
        """What some rows add to each array. Give either this or an accumulator of your own."""
        raise NotImplementedError

    def empty(self, settings: Settings) -> Arrays:
        return {name: np.zeros((1, *shape)) for name, shape in self.shapes(settings).items()}

    def add(self, part: Arrays, rows: Rows) -> None:
        for name, sums in self.sums(rows).items():
            part[name] = grown(part[name], rows.subsets)
            part[name] += sums

    def merge(self, parts: Sequence[Placed], axes: Axes, threads: int) -> Part:
        """Of the arrays that all of the parts have. An accumulator's may end before the last subset."""
        shared = [name for name in parts[0].part if all(name in part for part, _, _ in parts)]
        totals = {name: np.zeros((axes.subsets, *parts[0].part[name].shape[1:])) for name in shared}
        for part, subsets, _ in parts:
            for name, total in totals.items():
                add_at(total, subsets[: len(part[name])], part[name])
        return totals

    def validate(self, part: Part, axes: Axes) -> Part:
        return require_sums(part, self.shapes(axes.settings), axes.subsets)


def grown(array: np.ndarray, length: int) -> np.ndarray:
    """Add zeros along the first axis, up to a length."""
    if len(array) >= length:
        return array
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


def add_at(total: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    if len(places) == 1:
        total[places[0]] += values[0]
    elif np.bincount(places).max() == 1:
        total[places] += values
    else:
        np.add.at(total, places, values)


def with_whole(by_slice: np.ndarray, settings: Settings) -> np.ndarray:
    """Fill in subset 0 from the slices, among which each `--by` shares out every row."""
    # Along a contiguous axis NumPy sums pairwise, so that many slices add little rounding.
    by_slice[0] = np.ascontiguousarray(np.moveaxis(by_slice[1:], 0, -1)).sum(axis=-1) / len(settings.by)
    return by_slice
