"""Durations as they are typed on the command line."""

import re
from datetime import timedelta
from fractions import Fraction

from runscore.inputs.calendars import CALENDAR_UNITS
from runscore.wrappers.timeline import Every

_MICROSECONDS = {"ms": 10**3, "s": 10**6, "m": 60 * 10**6, "min": 60 * 10**6, "h": 3600 * 10**6}
_MICROSECONDS |= {"d": 86_400 * 10**6, "w": 604_800 * 10**6}
_PART = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?(ms|min|[smhdw]) ?")
_DURATION = re.compile(f"(?:{_PART.pattern}){{1,6}}")
_EXAMPLES = "such as 500ms, 90s, 15m, 1h30m, 7d or 2w"
_UNITS = "day, week, week-from-sunday, month, quarter, year"
LONGEST_DAYS = 100_000


def parse_duration(text: str) -> timedelta:
    """One or more numbers, each with its unit.

    >>> parse_duration("1h30m")
    datetime.timedelta(seconds=5400)
    """
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{text!r:.80} is not a duration {_EXAMPLES}")
    length = sum(Fraction(number) * _MICROSECONDS[unit] for number, unit in _PART.findall(text))
    if length.denominator != 1 or not 0 < length <= LONGEST_DAYS * _MICROSECONDS["d"]:
        raise ValueError(
            f"a duration is from 1 microsecond to {LONGEST_DAYS} days, in whole microseconds, "
            f"and {text!r} is not"
        )
    return timedelta(microseconds=int(length))


def parse_every(text: str) -> Every:
    """The length of a timeline's buckets: a duration, or a unit of the calendar."""
    if (word := text.strip().lower()) == "hour":
        return timedelta(hours=1)
    for unit in CALENDAR_UNITS:
        if word == unit:
            return unit
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{text!r:.80} is not {_UNITS} or a duration {_EXAMPLES}")
    return parse_duration(text)
