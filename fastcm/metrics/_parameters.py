"""What each parameter accepts. A name means the same in every function, unless the function says otherwise."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fastcm.metrics._arrays import is_sparse
from fastcm.metrics._exceptions import InvalidParameterError, in_use, warn

F = TypeVar("F", bound=Callable[..., object])


class Accepts(NamedTuple):
    description: str
    test: Callable[[Any], bool]


def either(*choices: Accepts) -> Accepts:
    tests = [choice.test for choice in choices]

    def test(value: Any) -> bool:
        return tests[0](value) or any(other(value) for other in tests[1:])

    return Accepts(f"{', '.join(choice.description for choice in choices[:-1])} or {choices[-1].description}", test)


def instance(*types: type) -> Accepts:
    names = " or ".join(f"an instance of {kind.__name__!r}" for kind in types)
    return Accepts(names, lambda value: isinstance(value, types))


def word(*words: str) -> Accepts:
    return Accepts(
        f"a str among {{{repr(list(words))[1:-1]}}}", lambda value: isinstance(value, str) and value in words
    )


def real(which: str, test: Callable[[Any], bool]) -> Accepts:
    return Accepts(f"a float {which}", lambda value: isinstance(value, Real) and test(value))


def integer(least: int) -> Accepts:
    return Accepts(
        f"an int in the range [{least}, inf)", lambda value: isinstance(value, Integral) and int(value) >= least
    )


def _is_array(value: object) -> bool:
    if type(value) is np.ndarray:
        return True
    sized = hasattr(value, "__len__") or hasattr(value, "shape") or hasattr(value, "__array__")
    return sized and not np.isscalar(value) and not is_sparse(value)


NONE = Accepts("None", lambda value: value is None)
NAN = Accepts("numpy.nan", lambda value: isinstance(value, Real) and value != value)
ARRAY = Accepts("an array-like", _is_array)
ARRAY_OR_SPARSE = either(ARRAY, Accepts("a sparse array or matrix", is_sparse))
ZERO_OR_ONE = real("among {0.0, 1.0}", lambda value: value in (0, 1))
AVERAGES = ("micro", "macro", "samples", "weighted")
_FLAG = Accepts(
    "an instance of 'bool' or an instance of 'numpy.bool'", lambda value: isinstance(value, bool | np.bool_)
)
LABEL = either(Accepts("an instance of 'float'", lambda value: isinstance(value, Real)), instance(str), _FLAG)

_USUAL = {
    **dict.fromkeys(["y_true", "y_pred", "y_score", "y_proba", "pred_decision", "y1", "y2", "x", "y"], ARRAY),
    **dict.fromkeys(["labels", "sample_weight", "target_names"], either(ARRAY, NONE)),
    **dict.fromkeys(["adjusted", "drop_intermediate", "ignore_ties", "normalize", "output_dict", "samplewise"], _FLAG),
    "average": either(word(*AVERAGES, "binary"), NONE),
    "beta": real("in the range [0.0, inf]", lambda value: value >= 0),
    "digits": integer(0),
    "k": integer(1),
    "log_base": real("in the range (0.0, inf)", lambda value: 0 < value < np.inf),
    "max_fpr": either(real("in the range (0.0, 1.0]", lambda value: 0 < value <= 1), NONE),
    "metric_func": Accepts("a callable", callable),
    "metric_params": either(instance(dict), NONE),
    "multi_class": word("raise", "ovr", "ovo"),
    "pos_label": either(LABEL, NONE),
    "scale_by_half": either(_FLAG, word("auto")),
    "warn_for": instance(list, tuple, set),
    "weights": either(word("linear", "quadratic"), NONE),
    "zero_division": either(ZERO_OR_ONE, NAN, word("warn")),
}


def public(*, sparse: bool = False, once_positional: bool = False, **special: Accepts) -> Callable[[F], F]:
    """Make a function check its arguments, and pickle under its public name. `sparse` admits sparse targets.

    With `once_positional`, keywords may still be passed by position, with a warning.
    """
    rules = _USUAL | special
    if sparse:
        rules |= {"y_true": ARRAY_OR_SPARSE, "y_pred": ARRAY_OR_SPARSE}

    def decorate(function: F) -> F:
        accepted = {name: rules[name] for name in inspect.signature(function).parameters}
        positional = list(accepted)[: function.__code__.co_argcount]

        @functools.wraps(function)
        def checked(*args: object, **keywords: object) -> object:
            if once_positional and len(positional) < len(args) <= len(accepted):
                late = dict(zip(list(accepted)[len(positional) :], args[len(positional) :], strict=False))
                passed = ", ".join(f"{name}={value}" for name, value in late.items())
                warn(f"Pass {passed} as keyword args. From version 1.11 their positions are an error.", FutureWarning)
                return checked(*args[: len(positional)], **late, **keywords)
            for name, value in (*zip(positional, args, strict=False), *keywords.items()):
                if name in accepted and not accepted[name].test(value):
                    raise in_use(InvalidParameterError)(
                        f"The {name!r} parameter of {function.__name__} must be {accepted[name].description}. "
                        f"Got {value!r} instead."
                    )
            return function(*args, **keywords)

        checked.__module__ = "fastcm.metrics"
        return cast(F, checked)

    return decorate
