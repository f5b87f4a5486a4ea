"""The sums of a comparison's second pass: one row of `WIDTH` numbers for each group."""

from typing import NamedTuple

import numpy as np

from fastcm.errors import InputError

WIDTH = 18


class PairedSums(NamedTuple):
    # Of the candidate's loss less the baseline's, x: the sums of w·x, w²·x and w²·x².
    log_loss: np.ndarray
    brier: np.ndarray
    # The sum of w² × (the difference of a row's influences)²: on ROC AUC, over the negatives and over the positives,
    # and on average precision.
    roc_auc: np.ndarray
    average_precision: np.ndarray
    # The sums of w, and of w², over the rows that one model alone flags: the positives that the baseline does, those
    # that the candidate does, and the negatives likewise.
    discordant: np.ndarray
    discordant2: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray) -> "PairedSums":
        return cls(
            sums[:, :3], sums[:, 3:6], sums[:, 6:8].T, sums[:, 8], sums[:, 9:13].T, sums[:, 13:17].T, sums[:, 17]
        )


def changed(origin: str) -> InputError:
    return InputError(f"{origin} gave other rows when it was read again. Evaluate data that holds still.")
