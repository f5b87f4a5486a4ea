"""Times that are not ISO 8601: with the day or the month first, with a month's name, or in Java's zones."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import lru_cache

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: number for number, name in enumerate(_NAMES.split(), 1) for cut in (3, 4, None)}
_PART = r"(\d{1,4}(?!\d)|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?{_PART}([-/., ]*){_PART}[-/., ]*(\d{{1,4}})")
_CLOCK = re.compile(
    r"[ ,t:]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? *([ap]m)? *(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?$"
)
_NUMBERED = re.compile(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})(?!\d)")
_OFFSET = re.compile(r"(?:Etc/UTC|Z|(?:GMT|UTC?)?(?:([+-])(\d\d?)(?::?(\d\d)(?::?00)?)?)?)")
# The short names of java.time.ZoneId that the time zone database lacks.
_JAVA_ZONES = {
    "ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires",
    "ART": "Africa/Cairo", "AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka",
    "CAT": "Africa/Harare", "CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai",
    "EAT": "Africa/Addis_Ababa", "ECT": "Europe/Paris", "IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata",
    "JST": "Asia/Tokyo", "MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland",
    "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico", "PST": "America/Los_Angeles",
    "SST": "Pacific/Guadalcanal", "VST": "Asia/Ho_Chi_Minh",
}  # fmt: skip


class AmbiguousDate(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"is not a time that can be read one way: {reason}. Write the year first, as in 2026-12-24.")


def is_day_first(words: Iterable[object]) -> bool | None:
    """A number over 12 shows the order. Without one, dots show that the day is first."""
    dotted = None
    for found in (_NUMBERED.match(word) for word in words if isinstance(word, str)):
        if found and max(int(found[1]), int(found[3])) > 12:
            return int(found[1]) > 12
        dotted = dotted or (found and found[2] == ".") or None
    return dotted


def is_written_date(text: str) -> bool:
    return bool((found := _NUMBERED.match(text)) and len(found[4]) == 4) or bool(
        (found := _DATE.match(text.lower())) and _MONTHS.keys() & {found[1], found[3]}
    )


def written_time(text: str, day_first: bool | None) -> datetime:
    text, clock = text.lower(), time()
    if found := _CLOCK.search(text):
        hour, half = int(found[1]), found[5]
        if half and hour > 12:
            raise ValueError(text)
        hour = hour % 12 + 12 * (half == "pm") if half else hour
        clock = time(hour, int(found[2]), int(found[3] or 0), int((found[4] or "").ljust(6, "0")[:6]))
        text = text[: found.start()]
    return datetime.combine(_date(text, day_first), clock)


@lru_cache(maxsize=4096)
def _date(text: str, day_first: bool | None) -> date:
    if not (found := _DATE.fullmatch(text)):
        raise ValueError(text)
    first, separator, second, last = found.groups()
    if first.isdigit() and len(first) == 4:
        return date(int(first), _MONTHS.get(second) or int(second), int(last))
    if len(last) not in (2, 4):
        raise ValueError(text)
    # Two digits mean what they do to strptime.
    year = int(last) + (0 if len(last) == 4 else 2000 if int(last) < 69 else 1900)
    if first in _MONTHS or second in _MONTHS:
        return date(year, _MONTHS[first], int(second)) if first in _MONTHS else date(year, _MONTHS[second], int(first))
    one, other = int(first), int(second)
    shown = is_day_first([text])
    if len(last) == 2 and "." not in separator and not (day_first is False or shown is False):
        raise AmbiguousDate("the year may be first or last")
    if day_first is None and shown is None and one != other:
        raise AmbiguousDate("no day over 12 shows whether the day or the month is first")
    if day_first is not None and max(one, other) > 12 and shown != day_first:
        raise AmbiguousDate(f"other rows have the {'day' if day_first else 'month'} first")
    return date(year, other, one) if (shown if day_first is None else day_first) else date(year, one, other)


def zone_offset(zone: str) -> int | None:
    """Return the minutes east of UTC, if the zone is an offset. Java writes one as GMT+08:00, UTC+8 or Z."""
    if not (found := _OFFSET.fullmatch(zone)):
        return None
    return (60 * int(found[2]) + int(found[3] or 0)) * (-1 if found[1] == "-" else 1) if found[1] else 0


def zone_name(zone: str) -> str:
    """Spell a zone as pyarrow takes it."""
    if (minutes := zone_offset(zone)) is None:
        return _JAVA_ZONES.get(zone, zone)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
