"""Turn the values of `--group` into keys: a word of 64 bits and a check of 32.

An integer is its own word, so two integers never share a key. Text, and a crossing of columns, is hashed into both.
"""

import numpy as np

from fastcm.kernels.jit import helper, kernel
from fastcm.kernels.spelt_values import spelt_value

_U = np.uint64
_GOLDEN, _FIRST, _SECOND = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)
_SPACE, _COMMA, _ZERO, _NINE, _TILDE = b" ,09~"
_LONGEST_NULL = len("NULL")


@helper
def _mixed(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser, which is one-to-one."""
    word = (word ^ (word >> _U(30))) * _FIRST
    word = (word ^ (word >> _U(27))) * _SECOND
    return word ^ (word >> _U(31))


@kernel
def mix_words(words: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(words)):
        out[row] = _mixed(words[row])


@kernel
def pick_partitions(keys: np.ndarray, first_bit: int, count: int, out: np.ndarray) -> None:
    """Share the keys out evenly, by 20 of their bits."""
    for row in range(len(keys)):
        out[row] = ((keys[row] >> _U(first_bit)) & _U(2**20 - 1)) * _U(count) >> _U(20)


@kernel
def cross_keys(keys: np.ndarray, checks: np.ndarray, words: np.ndarray, their_checks: np.ndarray) -> None:
    """Fold one more column into the keys."""
    for row in range(len(keys)):
        key, check, word, theirs = keys[row], _U(checks[row]), words[row], _U(their_checks[row])
        keys[row] = _mixed(_mixed(key + _GOLDEN * (check + _U(1))) + word + _GOLDEN * theirs)
        checks[row] = _mixed(_mixed((key ^ _FIRST) + check) + _mixed((word ^ _SECOND) + theirs) * _GOLDEN) >> _U(32)


@kernel
def hash_texts(text: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Text that spells a value of another type gets that value's key, since files may differ in type."""
    for row in range(len(out)):
        start, stop = offsets[row], offsets[row + 1]
        is_value, out[row, 0], out[row, 1] = spelt_value(text, start, stop)
        if is_value:
            continue
        one, other = _mixed(_U(stop - start) + _GOLDEN), _mixed(_U(stop - start) + _FIRST)
        for first in range(start, stop, 8):
            eight = _U(0)
            for at in range(first, min(first + 8, stop)):
                eight = eight << _U(8) | _U(text[at])
            one, other = _mixed(one ^ eight), _mixed(other + eight * _GOLDEN)
        # The checks 0 and 1 are the integers'.
        out[row, 0], out[row, 1] = one, max(other >> _U(32), _U(2))


@kernel
def find_unclean(text: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Mark the values that may be a word for null, or have spaces, a decimal comma or a letter to compose."""
    for row in range(len(out)):
        value, only_digits, plain = text[offsets[row] : offsets[row + 1]], True, True
        for byte in value:
            only_digits &= _ZERO <= byte <= _NINE
            plain &= _SPACE < byte <= _TILDE and byte != _COMMA
        out[row] = not plain or not len(value) or (len(value) <= _LONGEST_NULL and not only_digits)
