"""Exact ranking metrics and operating points, in bounded memory.

The first pass's bins cut the order of (unit, score) into ranges. A second pass partitions the rows by range, and each
is then sorted and taken from its highest score down through the ordinary formulas. The ranges, the stretches that the
formulas see and the order of the sums depend on the data alone, so neither threads nor memory change a bit.
"""
