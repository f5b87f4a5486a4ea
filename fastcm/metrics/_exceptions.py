"""The warning and error classes: scikit-learn's where the user has imported it, else ours of the same names."""

import sys
import warnings
from types import FrameType
from typing import TypeVar

E = TypeVar("E", bound=Exception)


class UndefinedMetricWarning(UserWarning):
    """A metric is undefined for this input, and a stand-in value is returned."""


class InvalidParameterError(ValueError, TypeError):
    """An argument has the wrong type or value."""


_HOMES = {"UndefinedMetricWarning": "sklearn.exceptions", "InvalidParameterError": "sklearn.utils._param_validation"}


def in_use(ours: type[E]) -> type[E]:
    return getattr(sys.modules.get(_HOMES[ours.__name__]), ours.__name__, ours)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the line that called the metric."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_undefined(message: str) -> None:
    warn(message, in_use(UndefinedMetricWarning))
