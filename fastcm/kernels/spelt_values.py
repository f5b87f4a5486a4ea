"""Text that spells an integer, a bool or a time. The forms are those that `options.spellings.identity` joins.

Each function returns whether the text is such a value, and its word of 64 bits.
"""

import numpy as np

from fastcm.kernels.jit import helper, subroutine

_U = np.uint64
_SIGN, _ALL = _U(2**63), _U(2**64 - 1)
_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON, _T, _Z, _E = b" +-.09:TZe"
_LOWER_CASE = 0x20
_TRUE, _FALSE, _UTC = (int.from_bytes(word) for word in (b"true", b"false", b"utc"))
_DATE_LENGTH = len("2026-12-24")


@helper
def _digits_end(text: np.ndarray, at: int, stop: int) -> int:
    while at < stop and _ZERO <= text[at] <= _NINE:
        at += 1
    return at


@helper
def _number(text: np.ndarray, at: int, size: int, stop: int) -> int:
    """Read so many digits. -1 if they are not there."""
    if _digits_end(text, at, min(at + size, stop)) != at + size:
        return -1
    value = 0
    for place in range(at, at + size):
        value = 10 * value + text[place] - _ZERO
    return value


@helper
def _field(text: np.ndarray, at: int, stop: int, separator: int) -> int:
    """Read a separator and two digits."""
    return _number(text, at + 1, 2, stop) if at < stop and text[at] == separator else -1


@helper
def _letters(text: np.ndarray, start: int, stop: int) -> int:
    """Pack a short word, in lower case."""
    word = 0
    for at in range(start, stop if stop - start < 8 else start):
        word = word << 8 | text[at] | _LOWER_CASE
    return word


@helper
def _magnitude(text: np.ndarray, first: int, stop: int) -> tuple[bool, np.uint64]:
    """pandas writes 7.0 once a column has a null, and Spark 1.2345678E7. With a leading zero, it is a name."""
    point = _digits_end(text, first, stop)
    if point == first or (text[first] == _ZERO and point > first + 1):
        return False, _U(0)
    end, exponent = _digits_end(text, point + 1, stop) if point < stop and text[point] == _POINT else point, 0
    if end < stop:
        if point > first + 1 or end < point + 2 or text[end] | _LOWER_CASE != _E:
            return False, _U(0)
        digits = end + 1 + (end + 1 < stop and text[end + 1] == _PLUS)
        exponent = _number(text, digits, stop - digits, stop) if 0 < stop - digits < 3 else -1
        if exponent < 0:
            return False, _U(0)
    value = _U(0)
    for at in range(first, max(end, point + 1 + exponent)):
        digit = _U(text[at] - _ZERO) if at < end and at != point else _U(0)
        if at > point + exponent:
            if digit:
                return False, value
        elif at != point:
            if value >= _ALL // _U(10) and value > (_ALL - digit) // _U(10):
                return False, value
            value = value * _U(10) + digit
    return True, value


@helper
def _is_zone(text: np.ndarray, at: int, stop: int) -> bool:
    at += at < stop and text[at] == _SPACE
    if at == stop or (stop == at + 1 and text[at] == _Z) or _letters(text, at, stop) == _UTC:
        return True
    if max(_field(text, at, stop, _PLUS), _field(text, at, stop, _MINUS)) < 0:
        return False
    minutes = at + 3 + (stop == at + 6 and text[at + 3] == _COLON)
    return stop == at + 3 or (stop == minutes + 2 and _number(text, minutes, 2, stop) >= 0)


@subroutine
def _time(text: np.ndarray, start: int, stop: int) -> tuple[bool, np.uint64]:
    """The word counts nanoseconds on the clock as written, and wraps as NumPy's does."""
    year, month = _number(text, start, 4, stop), _field(text, start + 4, stop, _MINUS)
    day, at = _field(text, start + 7, stop, _MINUS), start + _DATE_LENGTH
    is_leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    last_day = 28 + is_leap if month == 2 else 30 + (month + month // 8) % 2
    if year < 0 or not 1 <= month <= 12 or not 1 <= day <= last_day:
        return False, _U(0)
    hour = minute = second = nanoseconds = 0
    if at < stop:
        hour = max(_field(text, at, stop, _T), _field(text, at, stop, _SPACE))
        minute, at = _field(text, at + 3, stop, _COLON), at + 6
        if at < stop and text[at] == _COLON:
            second, at = _field(text, at, stop, _COLON), at + 3
            if at < stop and text[at] == _POINT:
                size = _digits_end(text, at + 1, min(at + 10, stop)) - at - 1
                nanoseconds = _number(text, at + 1, size, stop) * 10 ** (9 - size) if size else -1
                at += 1 + size
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= second < 60 and nanoseconds >= 0):
            return False, _U(0)
    # Years that start in March put the leap day last.
    year -= month < 3
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day - 719_469
    return _is_zone(text, at, stop), _U(((days * 24 + hour) * 60 + minute) * 60 + second) * _U(10**9) + _U(nanoseconds)


@helper
def spelt_value(text: np.ndarray, start: int, stop: int) -> tuple[bool, np.uint64, bool]:
    """Also say whether it is an integer past int64."""
    if stop - start >= _DATE_LENGTH and text[start + 4] == _MINUS and text[start + 7] == _MINUS:
        is_time, word = _time(text, start, stop)
        return is_time, word, False
    while start < stop and text[start] == _SPACE:
        start += 1
    while start < stop and text[stop - 1] == _SPACE:
        stop -= 1
    if start == stop or text[start] > _NINE:
        letters = _letters(text, start, stop)
        return letters == _TRUE or letters == _FALSE, _U(letters == _TRUE), False  # noqa: SIM109
    is_negative = text[start] == _MINUS
    is_integer, value = _magnitude(text, start + (is_negative or text[start] == _PLUS), stop)
    if is_negative:
        return is_integer and bool(value <= _SIGN), _U(0) - value, False
    return is_integer, value, bool(value >= _SIGN)
