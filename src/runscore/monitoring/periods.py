"""The lengths of time that a monitor's views work with, in nanoseconds."""

from datetime import timedelta
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.inputs.times import microseconds

KEPT_BUCKETS = 10_000
"""Of a timeline, unless a retention is given."""


def nanoseconds(duration: timedelta) -> int:
    return 1000 * microseconds(duration)


def window_of(view: Any) -> int | None:
    """The period of a `TimeRolling`, or the half-life of what decays with time."""
    inner = view.metric if view.blueprint.schema.grouped else view
    length = getattr(inner, "period", None) or getattr(inner, "half_life", None)
    return nanoseconds(length) if isinstance(length, timedelta) else None


def bucket_at(timeline: Accumulator, time: int) -> tuple[int, int]:
    """The start and the end of a timeline's bucket."""
    start, end = timeline.blueprint.schema.grid.span(time // 1000)
    return 1000 * start, 1000 * end
