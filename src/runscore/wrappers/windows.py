"""How it has gone lately: windows of rows and of time, and decay."""

from __future__ import annotations

from dataclasses import KW_ONLY
from datetime import timedelta
from time import time_ns
from typing import Any

from runscore.core.accumulator import Accumulator, Result_co
from runscore.core.blueprint import Blueprint, Level
from runscore.core.engine import state_of
from runscore.core.refusals import TOO_FAR_AHEAD
from runscore.inputs.clock import Slices
from runscore.inputs.times import as_time, microseconds
from runscore.stores.buckets import NewestBuckets
from runscore.stores.decay import Fading
from runscore.stores.rings import LastRows
from runscore.wrappers.wrapper import Wrapper, require_within

SHORTEST, LONGEST = timedelta(microseconds=1), timedelta(days=100_000)
LARGEST_WINDOW = 10**9
MOST_BUCKETS = 100_000
USUAL_AHEAD = timedelta(days=1)


def _checked_ahead(max_ahead: timedelta | None) -> timedelta | None:
    if max_ahead is not None:
        require_within("max_ahead", max_ahead, timedelta(0), LONGEST)
    return max_ahead


def _refuse_intervals(wrapper: Wrapper[Any], inner: Blueprint, reason: str) -> None:
    if inner.axes.has_blocks:
        raise ValueError(
            f"{type(wrapper).__name__} cannot hold {inner.spec}: {reason}. "
            "Use TimeRolling or Timeline"
        )


class Rolling(Wrapper[Result_co]):
    """The metric over exactly the last `size` rows. `a.merge(b)` puts b's rows after a's.

    >>> from runscore import MAE
    >>> Rolling(MAE(), size=3)([9, 9, 1, 2, 3], [0, 0, 0, 0, 0])
    2.0
    """

    metric: Accumulator[Result_co]
    size: int
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        _refuse_intervals(self, inner, "an interval's blocks cannot lose one row at a time")
        size = self.size
        require_within("size", size, 1, LARGEST_WINDOW)
        return {"make_store": lambda scratch: LastRows(scratch, size), "ordered": True}


class Clocked(Wrapper[Result_co]):
    """The clock of a `TimeRolling`, which a `GroupBy` around one has too."""

    def _window(self) -> Any:
        if not isinstance(store := state_of(self).store, NewestBuckets):
            raise AttributeError(f"{self._spec} has no clock: only TimeRolling has one")
        return store

    @property
    def late(self) -> int:
        """The number of rows that were already older than the window when they came."""
        return int(self._window().late)

    def advance(self, t: Any) -> None:
        """Move the clock on to `t` without a row, so that old rows leave the window."""
        schema, _, time = self.blueprint.schema, self._window(), as_time(t)
        if schema.max_ahead is not None and time > time_ns() + 1000 * microseconds(
            schema.max_ahead
        ):
            raise ValueError(f"t is {t!r:.80}: {TOO_FAR_AHEAD.format(schema.max_ahead)}")
        self._window().advance(schema.grid.bucket(time))
        state_of(self).forget_idle()


class TimeRolling(Clocked[Result_co]):
    """The metric over the last `period`, to the nearest of its `buckets`.

    `update` takes `t=`, in any order. The window ends at the latest time seen. A time more than
    `max_ahead` past the machine's clock is invalid; None allows any, for a simulation.

    >>> from runscore import MAE
    >>> TimeRolling(MAE(), timedelta(seconds=10))([9, 1, 3], [0, 0, 0], t=[50, 100, 100])
    2.0
    """

    metric: Accumulator[Result_co]
    period: timedelta
    buckets: int = 60
    _: KW_ONLY
    max_ahead: timedelta | None = USUAL_AHEAD
    lenient_settings = ("max_ahead",)
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        buckets = self.buckets
        require_within("buckets", buckets, 1, MOST_BUCKETS)
        require_within("period", self.period, SHORTEST * buckets, LONGEST)
        return {
            "make_store": lambda scratch: NewestBuckets(inner.make_store(scratch), buckets),
            "grid": Slices(1000 * microseconds(self.period), buckets),
            "timed": True,
            "max_ahead": _checked_ahead(self.max_ahead),
        }


class Decayed(Wrapper[Result_co]):
    """The metric with each row's weight halved for every `half_life` of its age.

    A whole number counts rows, and `a.merge(b)` ages a by b's rows. With a `timedelta`,
    `update` takes `t=`, in any order, and `max_ahead` is as for `TimeRolling`.

    >>> from runscore import MAE
    >>> Decayed(MAE(), half_life=1)([9, 3], [0, 0])
    5.0
    """

    metric: Accumulator[Result_co]
    half_life: int | timedelta
    _: KW_ONLY
    max_ahead: timedelta | None = USUAL_AHEAD
    lenient_settings = ("max_ahead",)
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        _refuse_intervals(self, inner, "an interval's blocks cannot fade")
        for member in inner.view.members.values():
            if member.uses("largest", "count"):
                needs = "an extreme value" if member.uses("largest") else "the number of rows"
                raise ValueError(
                    f"Decayed cannot hold {member.spec}: it needs {needs}, which weights do not "
                    "fade. Use Rolling or TimeRolling"
                )
        half_life, by_rows = self.half_life, isinstance(self.half_life, int)
        require_within("half_life", half_life, *((1, 2**53) if by_rows else (SHORTEST, LONGEST)))
        length = half_life if isinstance(half_life, int) else 1000 * microseconds(half_life)
        return {
            "make_store": lambda scratch: Fading(scratch, length, by_rows),
            "ordered": by_rows,
            "timed": not by_rows,
            "max_ahead": _checked_ahead(self.max_ahead),
        }
