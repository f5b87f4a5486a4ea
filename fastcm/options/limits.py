"""The stated limits. Input past one is refused as soon as it is seen."""

import re

from fastcm.errors import InputError

SLICES = 200_000
CLASSES = 16_384
# With more, the bins are too large to keep on the chance that a result is saved.
ALWAYS_BINNED = 100
SCORED_CLASSES = 4_096
# With more, nothing is kept by class, which leaves the metrics that are a mean over the rows.
ROW_SCORES = 2**20
ROW_MEANS = "accuracy, top_K_accuracy, log_loss and brier"
# Every declared class has its own counts in every slice.
SLICES_TIMES_CLASSES = 2_000_000
BINS = 2**26
CALIBRATION_BINS = 1_000
PINS = 64
BANDS = 1_000
WORST_ROWS = 10_000
# The K of a metric within groups.
PLACES = 100_000
# The different values of a joined column of text.
JOINED_VALUES = 2_000_000
SEARCHED_COLUMNS = 12
THREADS = 1024
# Of a weight, or of a number in any other extra column. Their sums of squares must stay finite.
WEIGHT = 1e100


def is_row_mean(metric: str) -> bool:
    return bool(re.fullmatch(r"(top_\d+_)?accuracy|log_loss|brier", metric))


def check_slices(slices: int, classes: int, by: str) -> None:
    if slices > SLICES:
        raise InputError(
            f"--by {by} makes more than {SLICES:,} slices, which is the limit. Is it a row id? Cut numbers into "
            "ranges (COL:10:100), group times (COL:day), or keep fewer rows with --where."
        )
    if slices * classes > SLICES_TIMES_CLASSES:
        raise InputError(
            f"--by {by} makes {slices:,} slices of {classes:,} classes, and the limit is {SLICES_TIMES_CLASSES:,} "
            "in all. Is it a row id? Slice more coarsely, or keep fewer rows with --where."
        )


def classes_fault(classes: int) -> str | None:
    if classes > CLASSES:
        return f"There are more than {CLASSES:,} classes, which is the limit. Is the column a row id or a score?"
    return None
