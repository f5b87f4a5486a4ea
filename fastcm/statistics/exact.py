"""What `--exact` found, in a pass of its own. The units are the last axis of each array."""

from collections.abc import Iterable

import numpy as np

from fastcm.errors import listing
from fastcm.options.point_rules import PointRule
from fastcm.statistics.contract import Axes, Part, Statistic, register, require

# Marks the units whose rows were sorted. The bins of the others are all true ties, and so are exact already.
SORTED = "sorted"
RANKING = ("roc_auc", "average_precision", "pr_auc", "ks", "eer")
POINT_FIELDS = 10
_POINT, _PARTIAL = "point_", "partial_auc_raw_"


@register
class ExactValues(Statistic):
    name = "exact"
    merges = False
    loss = (
        "exact_dropped",
        "Exact values do not merge, so these come from the bins, with their bounds. For exact values, evaluate all of "
        "the data at once with --exact.",
    )

    def validate(self, part: Part, axes: Axes) -> Part:
        # Earlier releases had no eer, which then comes from the bins.
        require(axes.settings.scored and {SORTED, *RANKING} <= {*part, "eer"})
        for name, values in part.items():
            fields = (POINT_FIELDS,) if name.startswith(_POINT) else ()
            require(name in (SORTED, *RANKING) or name.startswith((_POINT, _PARTIAL)))
            require(values.shape == (*fields, axes.units) and values.dtype == (bool if name == SORTED else float))
        return part


def ranking_names(max_fpr: float | None) -> dict[str, str]:
    """The array of each ranking metric that the others follow from."""
    names = {name: name for name in RANKING}
    return names if max_fpr is None else names | {"partial_auc_raw": f"{_PARTIAL}{max_fpr!r}"}


def point_name(rule: PointRule) -> str:
    return _POINT + "_".join([rule.kind, *(repr(value + 0.0) for value in rule.values)])


def overlaid(exact: Part, name: str, binned: np.ndarray) -> np.ndarray:
    """Put the exact values, if the run found them, in place of those from the bins."""
    return np.where(exact[SORTED], exact[name], binned) if name in exact else binned


def inexact_notes(exact: Part, rules: Iterable[PointRule], max_fpr: float | None, run: str) -> list[tuple[str, str]]:
    """Return a warning if an exact run has left some of these to bins that are not exact."""
    texts = [rule.name for rule in rules if point_name(rule) not in exact]
    if max_fpr is not None and ranking_names(max_fpr)["partial_auc_raw"] not in exact:
        texts.append(f"--max-fpr {max_fpr}")
    if not (exact and texts and exact[SORTED].any()):
        return []
    return [("not_exact", f"{run} was not asked for {listing(texts)}, so the answer comes from its bins.")]
