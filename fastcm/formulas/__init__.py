"""Metrics as pure functions of a state. Importing the package fills the catalog."""

from fastcm.formulas import amounts, counts, disparities, drift, groups, points, probability, ranking, whole_rows

__all__ = ["amounts", "counts", "disparities", "drift", "groups", "points", "probability", "ranking", "whole_rows"]
