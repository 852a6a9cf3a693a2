"""The lengths of time that a monitor's views work with, in nanoseconds."""

from datetime import timedelta
from typing import Any

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.inputs.times import microseconds
from runscore.stores.buckets import BUCKET

KEPT_BUCKETS = 10_000
"""Of a timeline's buckets that have rows, unless a retention is given."""
NEVER, AT_ONCE = 2**63 - 1, -(2**63)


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


def oldest_kept(timeline: Accumulator, now: int) -> int:
    """The start of the oldest among the last `KEPT_BUCKETS` buckets that have rows."""
    labels = np.unique(np.frombuffer(state_of(timeline).store.listing(), BUCKET)["label"])
    kept = labels[labels <= now // 1000][-KEPT_BUCKETS:]
    return 1000 * int(kept[0]) if len(kept) else now


def without_future(timeline: Accumulator, now: int, margin: int) -> Accumulator:
    """A copy in which the pairs of buckets more than a margin ahead count as now."""
    moved, state = timeline.fresh(), state_of(timeline.copy())
    latest, present = (now + margin) // 1000, bucket_at(timeline, now)[0] // 1000
    state_of(moved).merge(
        state, orders=state.orders, retime=lambda labels: np.where(labels > latest, present, labels)
    )
    return moved
