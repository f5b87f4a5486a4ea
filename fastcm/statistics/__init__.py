"""What a scan collects. Each statistic lives in one module and keeps the contract; importing it here registers it."""

from fastcm.statistics import (
    amounts,
    confusion,
    exact,
    group_rows,
    groups,
    histogram,
    losses,
    row_means,
    ties,
    worst_rows,
)
from fastcm.statistics.contract import STATISTICS

__all__ = [
    "STATISTICS",
    "amounts",
    "confusion",
    "exact",
    "group_rows",
    "groups",
    "histogram",
    "losses",
    "row_means",
    "ties",
    "worst_rows",
]
