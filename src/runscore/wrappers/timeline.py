"""A result for each hour, day, week or month."""

from __future__ import annotations

from datetime import timedelta, timezone, tzinfo
from functools import partial
from typing import Any, Self, TypeAlias

from runscore.inputs import calendars
from runscore.inputs.clock import Steps
from runscore.metrics.blueprint import Blueprint, Level
from runscore.wrappers.stores.buckets import AllBuckets
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import Wrapper, require_within

Every: TypeAlias = timedelta | calendars.CalendarUnit
MOST_SLOTS = 2**31 - 1


class Timeline(Wrapper):
    """The metric for each bucket of time: `result()` is `{bucket start: result}`, in order.

    `update` takes `t=`, in any order. "day", "week" (from Monday) and "month" follow the zone
    `tz` through its clock changes. A `timedelta` gives buckets of exactly that length, counted
    from midnight in the zone's winter time, or at `utc_offset` if that is given. A date is that
    day in the zone. `max_buckets` defaults to about 4 GB of state.

    >>> from runscore import MAE
    >>> Timeline(MAE(), "day")([1, 3], [0, 0], t=[0, 60])
    {datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc): 2.0}
    """

    every: Every
    tz: str = "UTC"
    max_buckets: int | None = None
    utc_offset: timedelta | None = None
    _level = Level.WINDOW

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Self:
        timeline = cls(**settings)
        if "utc_offset" in settings or not isinstance(timeline.every, timedelta):
            return timeline
        # State from before this setting keeps the edges that its rows were sorted by.
        offset = calendars.format_1_offset(timeline.every, calendars.find_zone(timeline.tz))
        return cls(**settings, utc_offset=offset)

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        zone, max_buckets = calendars.find_zone(self.tz), self.max_buckets
        if max_buckets is not None:
            require_within("max_buckets", max_buckets, 1, MOST_SLOTS)
        grid, date_zone = self._grid_in(zone)
        return {
            "make_store": lambda layout: AllBuckets(inner.make_store(layout), grid, max_buckets),
            "grid": grid,
            "timed": True,
            "bucket_start": partial(calendars.bucket_start, zone),
            "zone": self.tz,
            "date_zone": date_zone,
        }

    def _grid_in(self, zone: tzinfo) -> tuple[Steps, tzinfo]:
        """The buckets, and the zone in which a date begins."""
        every, offset = self.every, self.utc_offset
        if not isinstance(every, timedelta):
            if offset is not None:
                raise ValueError(f"utc_offset is for a timedelta, since {every!r} follows tz")
            return calendars.calendar_grid(every, zone), zone
        require_within("every", every, SHORTEST, LONGEST)
        clock = timezone(calendars.winter_offset(zone) if offset is None else offset)
        # In summer the zone's own midnight lies in a long bucket of the day before.
        return calendars.even_grid(every, clock), clock if every > timedelta(hours=1) else zone

    def total(self) -> Any:
        """All the buckets, merged into one accumulator."""
        total = self._template()
        total._gather_buckets(self.copy())
        return total

    def resample(self, every: Every) -> Self:
        """A new timeline with longer buckets, each made of whole buckets of this one."""
        offset = self.utc_offset if isinstance(every, timedelta) else None
        coarser = type(self)(self._template(), every, self.tz, self.max_buckets, offset)
        coarser._coarsen(self.copy())
        return coarser
