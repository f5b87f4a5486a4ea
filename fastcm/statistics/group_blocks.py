"""The blocks of quantities that each group gives. A state has the `Moments` of each block.

A metric is a function of one block's totals, so its standard error follows from that block alone.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastcm.formulas.counts import ratio
from fastcm.formulas.group_metrics import triangle
from fastcm.options.settings import Settings

# The four cells, and the sums of log loss, squared error and probability.
CELLS = "cells"
# The positives, and their mass times the group's influence on ROC AUC and on average precision.
RANKING = "ranking"
# If the group has both classes: 1, its mass, its ROC AUC, and the product of those two.
WITHIN = "within"
# For each K, if the group has a positive: 1, its precision, its recall and its NDCG.
TOP = "top_"
# If it has a positive: 1, its reciprocal rank and its average precision; and for each K, 1 and whether it has a hit.
# States of earlier releases lack both.
PLACES, HIT = "places", "hit_"
# With `--amount`: what the rows of the four cells are worth.
AMOUNTS = "amounts"
# As RANKING, for the partial area at one `--max-fpr`; and the four cells at one operating point.
PARTIAL, POINT = "partial_auc_raw_", "point_"
_QUANTITIES = {CELLS: 7, RANKING: 3, WITHIN: 4, TOP: 4, PLACES: 3, HIT: 2, AMOUNTS: 4, PARTIAL: 2, POINT: 4}
# Leads the name of a block's totals, each kept as three parts that add exactly, so that no order changes a bit.
TOTALS, DIGITS = "totals_", 3
AT_K = ("precision", "recall", "ndcg")


class GroupMean(NamedTuple):
    """A metric that is one total of a block over another."""

    block: str
    top: int
    bottom: int

    def formula(self, *totals: np.ndarray) -> np.ndarray:
        return ratio(totals[self.top], totals[self.bottom])


def group_means(settings: Settings) -> dict[str, GroupMean]:
    means = {"gauc": GroupMean(WITHIN, 3, 1), "gauc_macro": GroupMean(WITHIN, 2, 0)}
    if not settings.weighted:
        means |= {"mrr": GroupMean(PLACES, 1, 0), "map": GroupMean(PLACES, 2, 0)}
    for k in ranked_places(settings):
        means |= {f"{name}_at_{k}": GroupMean(f"{TOP}{k}", at, 0) for at, name in enumerate(AT_K, 1)}
        means[f"hit_rate_at_{k}"] = GroupMean(f"{HIT}{k}", 1, 0)
    return means


def ranked_places(settings: Settings) -> tuple[int, ...]:
    """A weighted row has no one place in a list."""
    return () if settings.weighted else settings.top_k


def partial_block(max_fpr: float) -> str:
    return f"{PARTIAL}{max_fpr!r}"


def quantities_of(block: str) -> int:
    return _QUANTITIES[next((kind for kind in _QUANTITIES if block.startswith(kind)), block)]


def shapes(settings: Settings, asked: Sequence[str] = ()) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each array's shape for one subset. `asked` has the blocks of `--at` and `--max-fpr`."""
    exact = dict.fromkeys(mean.block for mean in group_means(settings).values())
    blocks = CELLS, RANKING, *exact, *[AMOUNTS] * ("amount" in settings.extras), *asked
    yield from ((block, (triangle(quantities_of(block)),)) for block in blocks)
    yield from ((TOTALS + block, (quantities_of(block), DIGITS)) for block in exact)
