"""Exact ranking metrics and operating points, in bounded memory.

The first pass's bins cut the order of (unit, score) into buckets. A second pass deals the rows into them, and each is
then sorted and swept from its highest score down through the ordinary formulas. The buckets, the stretches that the
formulas see and the order of the sums depend on the data alone, so neither threads nor memory change a bit.
"""
