"""Metrics as pure functions of a state. Importing the package fills the catalog."""

from fastcm.formulas import counts, groups, points, probability, ranking, whole_rows

__all__ = ["counts", "groups", "points", "probability", "ranking", "whole_rows"]
