"""A series of results from one call: a learning curve, or a rolling metric."""

from typing import Any

import numpy as np

from runscore.metrics.accumulator import Accumulator
from runscore.metrics.intake import Rows
from runscore.metrics.settings import checked
from runscore.metrics.snapshot import unwrap
from runscore.wrappers.stores.sliding import slide
from runscore.wrappers.stores.stepping import step
from runscore.wrappers.windows import Rolling
from runscore.wrappers.wrapper import require_within

LARGEST_TRACE_BYTES = 8e9
SPARSEST_SLIDE = 10  # sliding reads after every row, which a sparser trace would mostly waste


def trace(
    accumulator: Accumulator,
    y_true: Any,
    y_pred: Any,
    every: int = 1,
    *,
    y_pred_b: Any = None,
    w: Any = None,
    t: Any = None,
    key: Any = ...,
    block: Any = None,
) -> Any:
    """Feed the rows, and return the result after each `every` of them, with arrays for numbers.

    Entry i is the result after (i + 1)·every of the rows given, skipped ones included. With
    groups, it is the result of that row's group.

    >>> from runscore import MAE, Rolling
    >>> trace(Rolling(MAE(), 2), [1, 3, 5], [0, 0, 0])
    array([1., 2., 4.])
    """
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"trace takes an accumulator, such as MAE(), not {accumulator!r:.80}")
    blueprint = accumulator._blueprint
    every = checked("every", every, int)
    require_within("every", every, 1, 2**62)
    if blueprint.bucket_start:
        raise ValueError("a Timeline is a series already: update it, and read to_frame()")
    rows = Rows.read(blueprint, y_true, y_pred, y_pred_b, w, t, key, block)
    follower = accumulator.copy()
    if not len(rows):
        return unwrap(
            blueprint, blueprint.view.results(np.empty((0, follower._store.reading_width)))
        )
    batch, labels, skipped, kept = rows.check()
    width = blueprint.make_store(rows.layout).reading_width
    if 8 * width * (len(rows) // every) > LARGEST_TRACE_BYTES:
        raise ValueError(f"the trace would take over {LARGEST_TRACE_BYTES / 1e9:g} GB: raise every")

    readings = _slide(follower, batch, every, kept) if isinstance(follower, Rolling) else None
    if readings is None:
        readings = np.empty((len(rows) // every, width))
        slots = follower._open_slots(batch.layout, labels or [])
        step(follower._store, batch, slots, every, kept, readings)
    results = unwrap(blueprint, blueprint.view.results(readings))
    accumulator._take_checked(batch, labels, skipped)
    return results


def _slide(follower: Any, batch: Any, every: int, kept: Any) -> Any:
    """The readings of a window of rows, found in bulk; None if that does not suit."""
    if every > SPARSEST_SLIDE or follower._blueprint.per_output:
        return None
    after = np.empty((batch.rows + 1, follower._store.reading_width))  # entry i: once i rows are in
    if not slide(batch, follower.size, after[1:]):
        return None
    after[0] = np.frombuffer(follower._read_all()[2][0])
    step(follower._store, batch, np.zeros(1, np.intc), 1, None, after[1 : follower.size + 1])
    return after[every::every] if kept is None else after[np.cumsum(kept)[every - 1 :: every]]
