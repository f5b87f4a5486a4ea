"""What a scan collects. Each statistic lives in one module and keeps the contract; importing it here registers it."""

from fastcm.statistics import confusion, exact, histogram, losses, row_means
from fastcm.statistics.contract import STATISTICS

__all__ = ["STATISTICS", "confusion", "exact", "histogram", "losses", "row_means"]
