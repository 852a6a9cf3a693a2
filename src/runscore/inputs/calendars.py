"""Where a timeline's buckets begin, in a time zone."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal, TypeAlias, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from runscore.inputs.clock import Calendar, Steps
from runscore.inputs.times import microseconds

CalendarUnit: TypeAlias = Literal[
    "day", "week", "month", "quarter", "year", "week-from-monday", "week-from-tuesday",
    "week-from-wednesday", "week-from-thursday", "week-from-friday", "week-from-saturday",
    "week-from-sunday",
]  # fmt: skip
CALENDAR_UNITS: tuple[CalendarUnit, ...] = get_args(CalendarUnit)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Stored buckets count from these, so they must stay.
_ORIGIN = datetime(2024, 1, 1)  # a Monday and the first of a year
_SEASONS = datetime(2025, 1, 15), datetime(2025, 7, 15)

_Unit: TypeAlias = tuple[timedelta, Callable[[int], datetime]]
"""A bucket's mean length, and the midnight at which each bucket starts."""


def _days(n: int, first: int = 0) -> _Unit:
    return timedelta(days=n), lambda i: _ORIGIN + timedelta(days=first + n * i)


def _months(n: int) -> _Unit:
    length = timedelta(days=365.2425 * n / 12)
    return length, lambda i: datetime(_ORIGIN.year + n * i // 12, n * i % 12 + 1, 1)


_WEEKS = [unit for unit in CALENDAR_UNITS if unit.startswith("week-")]
_UNITS: dict[str, _Unit] = {
    "day": _days(1),
    "week": _days(7),
    "month": _months(1),
    "quarter": _months(3),
    "year": _months(12),
    **{unit: _days(7, first) for first, unit in enumerate(_WEEKS)},
}


def find_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError):
        raise ValueError(f"tz must be a zone such as 'Europe/Paris', not {name!r:.80}") from None


def winter_offset(zone: tzinfo) -> timedelta:
    """The zone's offset without summer time. `dst()` cannot tell: in Ireland it marks winter."""
    return min(zone.utcoffset(season) or timedelta() for season in _SEASONS)


def format_1_offset(length: timedelta, zone: tzinfo) -> timedelta | None:
    """The offset that format 1 counted buckets from, where that gave them other edges."""
    offset = (zone.utcoffset(_ORIGIN) or timedelta()) - (zone.dst(_ORIGIN) or timedelta())
    return offset if (offset - winter_offset(zone)) % length else None


def even_grid(length: timedelta, clock: timezone) -> Steps:
    """Buckets of one length, counted from a midnight on a clock that never changes."""
    return Steps(microseconds(length), _instant(_ORIGIN, clock))


def calendar_grid(unit: CalendarUnit, zone: tzinfo) -> Steps:
    """Buckets that start at midnight through all the zone's clock changes."""
    length, midnight = _UNITS[unit]
    origin = _instant(midnight(0), zone)
    return Calendar(microseconds(length), origin, lambda i: _instant(midnight(i), zone))


def bucket_start(zone: tzinfo, label: int) -> datetime:
    start = (_EPOCH + timedelta(microseconds=label)).astimezone(zone)
    offset = start.utcoffset()
    if offset is None or start.replace(fold=1 - start.fold).utcoffset() == offset:
        return start
    # In one zone, the two times that a clock change gives the same name would be equal keys.
    return start.replace(tzinfo=timezone(offset, start.tzname() or ""), fold=0)


def _instant(wall: datetime, zone: tzinfo) -> int:
    return microseconds(wall.replace(tzinfo=zone) - _EPOCH)
