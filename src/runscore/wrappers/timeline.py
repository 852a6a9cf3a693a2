"""A result for each hour, day, week, month, quarter or year."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator, Result_co
from runscore.core.blueprint import Blueprint, Level
from runscore.core.engine import state_of
from runscore.inputs import calendars
from runscore.inputs.clock import Steps
from runscore.inputs.times import as_time
from runscore.stores.buckets import LARGEST_LABEL, AllBuckets
from runscore.stores.groups import MOST_SLOTS
from runscore.wrappers.windows import LONGEST, SHORTEST
from runscore.wrappers.wrapper import Wrapper, require_within

if TYPE_CHECKING:
    from runscore.inputs.kinds import Times

Every: TypeAlias = timedelta | calendars.CalendarUnit
Timed = TypeVar("Timed", bound=Accumulator[Any])


class Timeline(Wrapper[dict[datetime, Result_co]]):
    """The metric for each bucket of time: `result()` is `{bucket start: result}`, in order.

    `update` takes `t=`, in any order. "day", "week", "month", "quarter" and "year" follow the
    zone `tz` through its clock changes. Weeks start on Monday, or as in "week-from-sunday".
    A `timedelta` gives buckets of exactly that length, counted from midnight in the zone's winter
    time, or at `utc_offset` if that is given. A date is that day in the zone. Without
    `max_buckets`, the limit on buckets is 4 GB of state.

    >>> from runscore import MAE
    >>> Timeline(MAE(), "day")([1, 3], [0, 0], t=[0, 60])
    {datetime.datetime(1970, 1, 1, 0, 0, tzinfo=datetime.timezone.utc): 2.0}
    """

    metric: Accumulator[Result_co]
    every: Every
    tz: str = "UTC"
    max_buckets: int | None = None
    utc_offset: timedelta | None = None
    lenient_settings = ("max_buckets",)
    _level = Level.WINDOW

    @classmethod
    def _settle(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        settings = super()._settle(args, kwargs)
        return settings | {"every": "week"} if settings["every"] == "week-from-monday" else settings

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        zone, max_buckets = calendars.find_zone(self.tz), self.max_buckets
        if max_buckets is not None:
            require_within("max_buckets", max_buckets, 1, MOST_SLOTS)
        grid, date_zone = self._grid_in(zone)
        return {
            "make_store": lambda scratch: AllBuckets(inner.make_store(scratch), grid, max_buckets),
            "grid": grid,
            "timed": True,
            "bucket_start": partial(calendars.bucket_start, zone),
            "zone": self.tz,
            "is_limited": max_buckets is None,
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

    def total(self) -> Accumulator[Result_co]:
        """All the buckets, merged into one accumulator."""
        total: Accumulator[Result_co] = self._template()
        pool(self, total)
        return total

    def resample(self, every: Every) -> Self:
        """A new timeline with longer buckets, each made of whole buckets of this one."""
        offset = self.utc_offset if isinstance(every, timedelta) else None
        coarser = type(self)(self._template(), every, self.tz, self.max_buckets, offset)
        coarsen(self, coarser)
        return coarser

    def between(self, start: Times = None, end: Times = None) -> Self:
        """A new timeline with the buckets from `start` up to, but not including, `end`.

        Each is where a bucket starts, or None for no limit. A date is that day in the zone.

        >>> from runscore import MAE
        >>> days = Timeline(MAE(), "day")
        >>> days.update([1, 2, 6], [0, 0, 0], t=["2026-03-01", "2026-03-02", "2026-03-03"])
        >>> days.between("2026-03-02").total().result()
        4.0
        """
        return cut(self, start, end)

    def restated(self, recomputed: Self) -> Self:
        """A new timeline, in which the buckets of another take the place of this one's."""
        return restate(self, recomputed, drop_missing=False)


def bucket_edge(timeline: Accumulator[Any], time: Any, name: str) -> int:
    """A time at which a bucket starts, in microseconds. A date is that day in the zone."""
    blueprint = timeline.blueprint
    try:
        moment = as_time(time, blueprint.schema.date_zone)
    except TypeError:
        raise TypeError(
            f"{name} must be a date or a time, such as 2026-03-01 or 2026-03-01T09:00+01:00, "
            f"not {time!r:.80}"
        ) from None
    except ValueError as error:
        raise ValueError(name + str(error).removeprefix("t")) from None
    edges = blueprint.schema.grid.span(moment // 1000)
    if edges[0] * 1000 != moment and blueprint.bucket_start:
        start, end = (blueprint.bucket_start(edge).isoformat() for edge in edges)
        raise ValueError(
            f"{name} lies within a bucket, which cannot be split: use {start} or {end}"
        )
    return int(edges[0])


def cut(timeline: Timed, start: Any, end: Any, names: tuple[str, str] = ("start", "end")) -> Timed:
    """Some of a timeline's buckets; or of groups', without the groups that have none."""
    first = -LARGEST_LABEL if start is None else bucket_edge(timeline, start, names[0])
    stop = LARGEST_LABEL if end is None else bucket_edge(timeline, end, names[1])
    if stop < first:
        raise ValueError(f"{names[1]} is before {names[0]}")
    part, state = timeline.fresh(), state_of(timeline)
    state_of(part).merge(state, orders=state.orders, within=(first, stop))
    return part


def restate(timeline: Timed, recomputed: Timed, drop_missing: bool) -> Timed:
    """A bucket is replaced in all the groups at once."""
    new = timeline.fresh().merge(recomputed)
    labels = bucket_labels(new)
    if timeline.blueprint.schema.grouped and not drop_missing:
        _require_groups(_keeping(timeline, lambda own: np.isin(own, labels)).result(), new.result())
    restated = _keeping(timeline, lambda own: ~np.isin(own, labels))
    state, added = state_of(restated), state_of(new)
    if state.saves and added.saves:  # its rows are gone from the state, so they cannot count twice
        if added.saves <= state.saves:
            added.skipped = added.unpredicted = 0
        state.saves -= added.saves
    return restated.merge(new)


def _require_groups(old: dict[Any, Any], new: dict[Any, Any]) -> None:
    """A group that is absent may have lost its rows, or may just not have been recomputed."""
    for key, buckets in old.items():
        if missing := buckets.keys() - new.get(key, {}).keys():
            raise ValueError(
                f"the group {key!r:.80} has rows at {min(missing).isoformat()} that would be lost, "
                "since the recomputed state has none: recompute every group, or drop those rows "
                "with --drop-missing (drop_missing=True)"
            )


def bucket_labels(timeline: Accumulator[Any]) -> NDArray[np.int64]:
    """The start of each bucket that has rows, in microseconds."""
    return np.unique(state_of(timeline).unload().times())


def _keeping(timeline: Timed, keeps: Callable[[NDArray[np.int64]], NDArray[np.bool_]]) -> Timed:
    kept, state = timeline.fresh(), state_of(timeline.copy())
    state_of(kept).merge(state, orders=state.orders, keeps=keeps)
    return kept


def pool(timeline: Accumulator[Any], empty: Accumulator[Any]) -> None:
    """Fill an accumulator from a timeline's buckets, oldest first; or groups from groups."""
    state = state_of(timeline.copy())
    state_of(empty).merge(state, orders=state.orders, retime=np.zeros_like)


def coarsen(timeline: Accumulator[Any], empty: Accumulator[Any]) -> None:
    """Fill a timeline from one with shorter buckets; or groups from groups of them."""
    finer, coarser = timeline.blueprint.schema.grid, empty.blueprint.schema.grid

    def start_around(label: int) -> int:
        start, end = coarser.span(label)
        if finer.span(label)[1] > end:
            raise ValueError(
                f"the bucket from {np.datetime64(label, 'us')} UTC would have to be split: "
                "each old bucket must lie within a new one"
            )
        return int(start)

    def retime(labels: NDArray[np.int64]) -> NDArray[np.int64]:
        distinct, places = np.unique(labels, return_inverse=True)
        return np.array(list(map(start_around, distinct.tolist())), np.int64)[places]

    state = state_of(timeline.copy())
    state_of(empty).merge(state, orders=state.orders, retime=retime)
