"""How it has gone lately: windows of rows and of time, and decay."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from runscore.inputs.clock import Slices
from runscore.inputs.times import as_time, microseconds
from runscore.metrics.blueprint import Blueprint, Level
from runscore.wrappers.stores.buckets import NewestBuckets
from runscore.wrappers.stores.decay import Fading
from runscore.wrappers.stores.windows import LastRows
from runscore.wrappers.wrapper import Wrapper, require_within

SHORTEST, LONGEST = timedelta(microseconds=1), timedelta(days=100_000)
LARGEST_WINDOW = 10**9
MOST_BUCKETS = 100_000


def _refuse_intervals(wrapper: Wrapper, inner: Blueprint, reason: str) -> None:
    if inner.has_blocks:
        raise ValueError(
            f"{type(wrapper).__name__} cannot hold {inner.spec}: {reason}. "
            "Use TimeRolling or Timeline"
        )


class Rolling(Wrapper):
    """The metric over exactly the last `size` rows. `a.merge(b)` puts b's rows after a's.

    >>> from runscore import MAE
    >>> Rolling(MAE(), size=3)([9, 9, 1, 2, 3], [0, 0, 0, 0, 0])
    2.0
    """

    size: int
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        _refuse_intervals(self, inner, "an interval's blocks cannot lose one row at a time")
        size = self.size
        require_within("size", size, 1, LARGEST_WINDOW)
        return {"make_store": lambda layout: LastRows(layout, size), "ordered": True}


class Clocked(Wrapper):
    """The clock of a `TimeRolling`, which a `GroupBy` around one has too."""

    def _window(self) -> Any:
        if not isinstance(self._store, NewestBuckets):
            raise AttributeError(f"{self._spec} has no clock: only TimeRolling has one")
        return self._store

    @property
    def late(self) -> int:
        """The number of rows that were already older than the window when they came."""
        return int(self._window().late)

    def advance(self, t: Any) -> None:
        """Move the clock on to `t` without a row, so that old rows leave the window."""
        self._window()
        self._advance(self._blueprint.grid.bucket(as_time(t)))


class TimeRolling(Clocked):
    """The metric over the last `period`, to the nearest of its `buckets`.

    `update` takes `t=`, in any order. The window ends at the latest time seen.

    >>> from runscore import MAE
    >>> TimeRolling(MAE(), timedelta(seconds=10))([9, 1, 3], [0, 0, 0], t=[50, 100, 100])
    2.0
    """

    period: timedelta
    buckets: int = 60
    _level = Level.WINDOW

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        buckets = self.buckets
        require_within("buckets", buckets, 1, MOST_BUCKETS)
        require_within("period", self.period, SHORTEST * buckets, LONGEST)
        return {
            "make_store": lambda layout: NewestBuckets(inner.make_store(layout), buckets),
            "grid": Slices(1000 * microseconds(self.period), buckets),
            "timed": True,
        }


class Decayed(Wrapper):
    """The metric with each row's weight halved for every `half_life` of its age.

    A whole number counts rows, and `a.merge(b)` ages a by b's rows. With a `timedelta`,
    `update` takes `t=`, in any order.

    >>> from runscore import MAE
    >>> Decayed(MAE(), half_life=1)([9, 3], [0, 0])
    5.0
    """

    half_life: int | timedelta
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
            "make_store": lambda layout: Fading(layout, length, by_rows),
            "ordered": by_rows,
            "timed": not by_rows,
        }
