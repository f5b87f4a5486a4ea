"""What the renderers are given."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastcm.render.timeline import Timeline


class Asked(NamedTuple):
    """How a result is to be shown. Its summary has this under `asked`, and every metric."""

    # Those to show, or none for the usual ones.
    metrics: tuple[str, ...] = ()
    sort: str | None = None
    min_rows: int = 1
    # The keys whose slices are times or ranges.
    ordered_keys: frozenset[str] = frozenset()


class Confused(NamedTuple):
    """A cell off the diagonal of a multiclass matrix."""

    truth: Any
    predicted: Any
    weight: float
    # That of the mistake the other way round.
    reverse: float


@dataclass(frozen=True)
class View:
    # The JSON of a result, a comparison, a leaderboard or a trend. Its slices have no classes and no matrix.
    summary: dict[str, Any]
    # The bins of the whole (see `formulas.histograms`): one histogram, one for each class, or one for each model.
    histograms: dict[str, np.ndarray] = field(default_factory=dict)
    # Whether the bins hold logits.
    logits: bool = False
    # The heaviest mistakes, heaviest first.
    confused: list[Confused] = field(default_factory=list)
    # The files or objects that were read.
    sources: list[str] = field(default_factory=list)
    # Columns and settings, as captions and their text.
    about: dict[str, str] = field(default_factory=dict)
    # What to add to the title of the confusion matrix, or of each model's.
    matrix_notes: tuple[str, ...] = ()
    # Where models of a task with classes are compared, in place of `histograms`: each model's, one a class.
    class_histograms: dict[str, list[np.ndarray]] = field(default_factory=dict)
    # Whether the bins hold negated scores, since a lower one is more positive.
    negated: bool = False
    # The bins of the baseline and of this result: the whole's, which has no name, and those of the most drifted slices.
    drifted: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    # The steps of a trend, or the periods of each key of time.
    timelines: tuple[Timeline, ...] = ()
    # The earlier state that changes are from.
    baseline_name: str = ""
