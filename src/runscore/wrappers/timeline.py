"""A result for each hour, day, week or month."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Any, Literal, Self, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from runscore.inputs.clock import Calendar, Steps
from runscore.inputs.times import microseconds
from runscore.metrics.blueprint import Blueprint, Level
from runscore.wrappers.stores.buckets import AllBuckets
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import Wrapper, require_within

Every: TypeAlias = timedelta | Literal["day", "week", "month"]
MOST_SLOTS = 2**31 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A Monday and the first of a month. Stored buckets count from it, so it must stay.
_ORIGIN = datetime(2024, 1, 1)
_CALENDAR: dict[str, tuple[timedelta, Callable[[int], datetime]]] = {
    "day": (timedelta(days=1), lambda i: _ORIGIN + timedelta(days=i)),
    "week": (timedelta(weeks=1), lambda i: _ORIGIN + timedelta(weeks=i)),
    "month": (
        timedelta(days=365.2425 / 12),
        lambda i: datetime(_ORIGIN.year + i // 12, i % 12 + 1, 1),
    ),
}


class Timeline(Wrapper):
    """The metric for each bucket of time: `result()` is `{bucket start: result}`, in order.

    `update` takes `t=`, in any order. "day", "week" (from Monday) and "month" follow the zone
    `tz` through its clock changes. A `timedelta` gives buckets of exactly that length, counted
    from midnight in the zone's standard time. `max_buckets` defaults to about 4 GB of state.

    >>> from runscore import MAE
    >>> Timeline(MAE(), "day")([1, 3], [0, 0], t=[0, 60])
    {datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc): 2.0}
    """

    every: Every
    tz: str = "UTC"
    max_buckets: int | None = None
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        zone, max_buckets = _zone(self.tz), self.max_buckets
        if max_buckets is not None:
            require_within("max_buckets", max_buckets, 1, MOST_SLOTS)
        grid = _grid(self.every, zone)
        return {
            "make_store": lambda layout: AllBuckets(inner.make_store(layout), grid, max_buckets),
            "grid": grid,
            "timed": True,
            "bucket_start": partial(_bucket_start, zone),
            "zone": self.tz,
        }

    def total(self) -> Any:
        """All the buckets, merged into one accumulator."""
        total = self._template()
        total._gather_buckets(self.copy())
        return total

    def resample(self, every: Every) -> Self:
        """A new timeline with longer buckets, each made of whole buckets of this one."""
        coarser = type(self)(self._template(), every, self.tz, self.max_buckets)
        coarser._coarsen(self.copy())
        return coarser


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError, RecursionError):
        raise ValueError(f"tz must be a zone such as 'Europe/Paris', not {name!r:.80}") from None


def _instant(wall: datetime, zone: tzinfo) -> int:
    return microseconds(wall.replace(tzinfo=zone) - _EPOCH)


def _grid(every: Every, zone: tzinfo) -> Steps:
    origin = _instant(_ORIGIN, zone)
    if isinstance(every, timedelta):
        require_within("every", every, SHORTEST, LONGEST)
        return Steps(microseconds(every), origin + microseconds(zone.dst(_ORIGIN) or timedelta()))
    length, midnight = _CALENDAR[every]
    return Calendar(microseconds(length), origin, lambda i: _instant(midnight(i), zone))


def _bucket_start(zone: tzinfo, label: int) -> datetime:
    start = (_EPOCH + timedelta(microseconds=label)).astimezone(zone)
    offset = start.utcoffset()
    if offset is None or start.replace(fold=1 - start.fold).utcoffset() == offset:
        return start
    # In one zone, the two times that a clock change gives the same name would be equal keys.
    return start.replace(tzinfo=timezone(offset, start.tzname() or ""), fold=0)
