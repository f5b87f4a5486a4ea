"""Evaluate a classifier in one pass, in flat memory, with proven bounds."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from fastcm.version import VERSION as _VERSION

__version__ = _VERSION
__all__ = [
    "Comparison",
    "Evaluator",
    "InputError",
    "Leaderboard",
    "Result",
    "Trend",
    "compare",
    "evaluate",
    "load",
    "merge",
    "trend",
]

# Each loads when first used, so that `--help` waits for nothing.
_HOMES = {
    "Comparison": "results.comparison",
    "Evaluator": "api.evaluator",
    "InputError": "errors",
    "Leaderboard": "results.comparison",
    "Result": "results.result",
    "Trend": "results.comparison",
    "compare": "api.candidates",
    "evaluate": "api.evaluation",
    "load": "api.saved_results",
    "merge": "api.saved_results",
    "trend": "api.steps",
}

if _TYPE_CHECKING:
    from fastcm.api.candidates import compare
    from fastcm.api.evaluation import evaluate
    from fastcm.api.evaluator import Evaluator
    from fastcm.api.saved_results import load, merge
    from fastcm.api.steps import trend
    from fastcm.errors import InputError
    from fastcm.results.comparison import Comparison, Leaderboard, Trend
    from fastcm.results.result import Result
else:

    def __getattr__(name: str) -> object:
        if name == "metrics":
            return _import_module("fastcm.metrics")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastcm' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"fastcm.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "metrics"]
