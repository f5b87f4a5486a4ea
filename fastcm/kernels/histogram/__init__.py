"""Put rows into the bins that `formulas.histograms` defines.

An entry is a bin in the making: [-lowest, highest, negatives, positives]. With weights it goes on: the two sums of w²,
and the two sums of the weights' low bits, which are added apart so that millions of equal weights do not drift.

Most rows go straight to an entry of a dense window. To make bins, the `gather` kernels lay a unit's entries end to end,
from windows, rows and earlier bins alike, and `make_bins` sorts and joins them.
"""
