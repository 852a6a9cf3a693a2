"""A series of results from one call: a learning curve, or a rolling metric."""

from typing import Any

import numpy as np

from runscore.core.accumulator import Accumulator
from runscore.core.engine import read_batch, state_of, take_batch
from runscore.core.refusals import refusal
from runscore.core.settings import checked
from runscore.core.snapshot import unwrap
from runscore.inputs.kinds import Keys, Numbers
from runscore.stores.sliding import slide
from runscore.stores.stepping import screen, step
from runscore.wrappers.windows import Rolling
from runscore.wrappers.wrapper import require_within

LARGEST_TRACE_BYTES = 8e9
SPARSEST_SLIDE = 10  # sliding reads after every row, which a sparser trace would mostly waste


def trace(
    accumulator: Accumulator[Any],
    y_true: Numbers,
    y_pred: Numbers = None,
    every: int = 1,
    **arguments: Keys,
) -> Any:
    """Feed the rows, and return the result after each `every` of them, with arrays for numbers.

    Entry i is the result after (i + 1)·every of the rows given, skipped ones included. With
    groups, it is the result of that row's group. It takes the other arguments of `update` by name.

    >>> from runscore import MAE, Rolling
    >>> trace(Rolling(MAE(), 2), [1, 3, 5], [0, 0, 0])
    array([1., 2., 4.])
    """
    if not isinstance(accumulator, Accumulator):
        raise TypeError(f"trace takes an accumulator, such as MAE(), not {accumulator!r:.80}")
    blueprint = accumulator.blueprint
    every = checked("every", every, int)
    require_within("every", every, 1, 2**62)
    if blueprint.bucket_start:
        raise ValueError("a Timeline is a series already: update it, and read to_frame()")
    columns = (y_true,) if y_pred is None else (y_true, y_pred)
    batch, follower = read_batch(accumulator, columns, arguments), state_of(accumulator.copy())
    if batch is None:
        return unwrap(
            blueprint, blueprint.view.results(np.empty((0, follower.store.reading_width)))
        )
    kept = screen(batch)
    if batch.invalid and not blueprint.schema.skips:
        raise refusal(blueprint, batch, arguments.get("t"))
    shape = len(batch) // every, blueprint.reading_width(batch.kernel.outputs)
    if 8 * shape[0] * shape[1] > LARGEST_TRACE_BYTES:
        raise ValueError(f"the trace would take over {LARGEST_TRACE_BYTES / 1e9:g} GB: raise every")
    readings = None
    if (
        isinstance(accumulator, Rolling)
        and every <= SPARSEST_SLIDE
        and not blueprint.axes.per_output
    ):
        readings = _slide(follower, batch, accumulator.size, every, kept)
    if readings is None:
        step(follower, batch, every, readings := np.empty(shape))
    results = unwrap(blueprint, blueprint.view.results(readings))
    take_batch(accumulator, batch, None)
    return results


def _slide(follower: Any, batch: Any, size: int, every: int, kept: Any) -> Any:
    """The readings of a window of rows, found in bulk; None if that does not suit."""
    after, counted = slide(batch, size, kept)  # entry i: once i rows are in
    if after is None:
        return None
    after[0] = np.frombuffer(follower.read_all()[2][0])
    step(follower, counted, 1, after[1 : size + 1])
    return after[every::every] if kept is None else after[np.cumsum(kept)[every - 1 :: every]]
