"""Metrics as pure functions of a state. Importing the package fills the catalog."""

from fastcm.formulas import counts

__all__ = ["counts"]
