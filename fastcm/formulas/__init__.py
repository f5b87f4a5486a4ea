"""Metrics as pure functions of a state. Importing the package fills the catalog."""

from fastcm.formulas import counts, points, probability, ranking, whole_rows

__all__ = ["counts", "points", "probability", "ranking", "whole_rows"]
