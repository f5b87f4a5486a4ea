"""The metrics of `--group`, and standard errors that take the group as the unit."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations_with_replacement
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from fastcm.formulas.catalog import declare
from fastcm.formulas.intervals import pairs_of, slopes

# A variance this small beside its own terms is rounding.
_NEGLIGIBLE = 1e-13

_declare = partial(declare, family="groups", needs=("--group",), interval="Wilson")
_declare_auc = partial(_declare, undefined="no group has both classes")
# The means over the groups with a positive: of all places, and of the K highest.
_declare_of_places = partial(_declare, undefined="no row is positive", needs=("--group", "no weights"))
_declare_at_k = partial(_declare_of_places, needs=("--top-k", "no weights"))

_declare_auc(
    "gauc",
    formula="the exact ROC AUC within each group that has both classes, averaged by the group's rows (or weight)",
    aliases=("group_auc",),
    is_main=True,
    prefer="When each user or query gets a list of its own: ROC AUC also rewards telling the users apart.",
    misleads="It leaves out the groups of one class, which may be most, and a few large groups can decide it.",
)
_declare_auc(
    "gauc_macro",
    formula="the plain mean of the exact ROC AUC within each group that has both classes",
    aliases=("uauc",),
    prefer="When every user counts the same, however active.",
    misleads="A group of two rows scores 0, 0.5 or 1, and counts as much as one of thousands.",
)
_declare(
    "groups",
    formula="the number of groups",
    prefer="To check the key, and to see how many independent units the intervals rest on.",
    misleads="After a merge, a group that has rows in two states counts twice.",
    better=None,
    is_total=True,
)
_declare(
    "ranked_groups",
    formula="the number of groups that have both classes",
    prefer="To see how many of the groups gauc speaks for.",
    misleads="It falls with the prevalence and with the size of the groups, whatever the model.",
    better=None,
    is_total=True,
)
_declare_at_k(
    "precision_at_K",
    formula="the positives in a group's K highest places / K, averaged over the groups with a positive",
    prefer="When K items are shown, and each place that a negative takes is wasted.",
    misleads="A group with fewer than K positives cannot reach 1.",
)
_declare_at_k(
    "recall_at_K",
    formula="the share of a group's positives in its K highest places, averaged over the groups with a positive",
    prefer="For a stage that picks K candidates, which must not lose what is relevant.",
    misleads="A group of at most K rows scores 1, whatever the model.",
)
_declare_at_k(
    "ndcg_at_K",
    is_main=True,
    formula="Σ gain / log2(1 + place) over a group's K highest places, as a share of the most that it could be; "
    "averaged over the groups with a positive. A positive's gain is 1, or its --relevance",
    prefer="When the order within the top K matters, as in a list that is read from the top.",
    misleads="It is high for short lists whatever the model, and tools that count a group with no positive differ.",
)
_declare_at_k(
    "hit_rate_at_K",
    formula="the share of the groups with a positive that have one in their K highest places",
    prefer="When one relevant item among K is enough.",
    misleads="It ignores the order within the top K, and all further positives.",
)
_declare_of_places(
    "mrr",
    formula="1 / the place of a group's first positive, averaged over the groups with a positive",
    prefer="When the reader stops at the first relevant item.",
    misleads="It has no cut-off, so it is a little above a tool's MRR@10.",
)
_declare_of_places(
    "map",
    formula="the mean precision at the places of a group's positives, averaged over the groups with a positive",
    prefer="When every relevant item should come early.",
    misleads="A relevant item that has no row is not missed, as it is in trec_eval.",
)


class Moments(NamedTuple):
    """For each subset, the sums over its groups of some quantities' products, as the rows of an upper triangle.

    The first quantity is 1, so the first row has the number of groups and then the total of each other quantity.
    """

    products: np.ndarray

    @property
    def groups(self) -> np.ndarray:
        return self.products[:, 0]

    @property
    def totals(self) -> np.ndarray:
        return self.products[:, 1 : isqrt(2 * self.products.shape[1])].T

    def error(self, formula: Callable[..., np.ndarray]) -> np.ndarray:
        """The sandwich standard error of a function of the totals."""
        with np.errstate(all="ignore"):
            by_total = slopes(formula, list(self.totals))
            squares, size = self._squares(by_total)
            spread = squares - _weighted(by_total, self.totals) ** 2 / self.groups
            variance = np.where(spread <= _NEGLIGIBLE * size, 0, spread) * self.groups / (self.groups - 1)
            return np.sqrt(np.where(self.groups > 1, variance, np.nan))

    def effective_groups(self, places: Sequence[int]) -> np.ndarray:
        """(Σx)² / Σx² for the sum x of some quantities. NaN unless two groups have any."""
        chosen = [float(place in places) for place in range(len(self.totals))]
        with np.errstate(all="ignore"):
            total, (squares, _) = _weighted(chosen, self.totals), self._squares(chosen)
            return 1 + pairs_of(total, squares) / squares

    def _squares(self, factors: Sequence[np.ndarray | float]) -> tuple[np.ndarray, np.ndarray]:
        """Σ over the groups of (Σ factor × quantity)², and the same with no term negative."""
        squares = size = np.zeros(len(self.products))
        used = [False, *map(np.any, factors)]
        pairs = combinations_with_replacement(range(len(used)), 2)
        for products, (one, other) in zip(self.products.T, pairs, strict=True):
            if used[one] and used[other]:
                term = (1 + (one < other)) * (factors[one - 1] * products) * factors[other - 1]
                squares, size = squares + term, size + np.abs(term)
        return squares, size


def _weighted(factors: Sequence[np.ndarray | float], totals: np.ndarray) -> Any:
    # A total that a formula does not use may be infinite.
    return sum(factor * total for factor, total in zip(factors, totals, strict=True) if np.any(factor))


def triangle(quantities: int) -> int:
    """The length of the `Moments` of so many quantities, besides the 1."""
    return (quantities + 1) * (quantities + 2) // 2


def change(formula: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A candidate's value less the baseline's, from the baseline's totals and then what the candidate adds to each."""

    def of_totals(*totals: np.ndarray) -> np.ndarray:
        old, added = totals[: len(totals) // 2], totals[len(totals) // 2 :]
        return formula(*(one + other for one, other in zip(old, added, strict=True))) - formula(*old)

    return of_totals
