"""Metrics as pure functions of a state. Importing the package fills the catalog."""

from fastcm.formulas import (  # noqa: F401
    amount_metrics,
    counts,
    disparities,
    drift,
    group_metrics,
    points,
    probability,
    ranking,
    whole_rows,
)
