"""The door from statistics that were computed elsewhere to an ordinary accumulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.core.blueprint import Blueprint
from runscore.core.engine import state_of
from runscore.expressions.plan import Sketch, Statistic
from runscore.inputs.clock import END_SECOND, FIRST_SECOND
from runscore.inputs.keys import MOST_WAYS, as_key, block_number, fit_keys
from runscore.inputs.times import microseconds
from runscore.stores.fields import require
from runscore.stores.handover import parcels_of

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Template = TypeVar("Template", bound=Accumulator[Any])


class Bins(NamedTuple):
    """Weighted values for a sketch, in any order. One value may stand for all those of its bin."""

    lanes: Integers
    """Where each belongs: its cell times the lanes of a cell, plus its lane."""
    values: Floats
    weights: Floats


@dataclass(frozen=True)
class Summaries:
    """Cells of statistics. Each sums up some rows that share a key, a bucket and a block.

    A cell has a lane for each output, or with several models each one's lanes in turn. Cells that
    belong in one place are merged. Under decay, a row's weight is w·2^(t/half_life − epoch − 1),
    where the epoch is ⌊t/half_life⌋ of the cell's time.
    """

    rows: Integers
    """For each cell, the rows that count in any lane."""
    counts: Integers
    """Of the shape (cells, lanes), like `weights`."""
    weights: Floats
    statistics: Mapping[Statistic, Floats | Bins]
    """For each of the plan's: an array of the shape (cells, lanes, its width), or bins."""
    keys: Sequence[Any] | None = None
    times: Integers | None = None
    """That of each cell's latest row, in nanoseconds since 1970."""
    blocks: Sequence[Any] | None = None
    """The names of the cells' blocks."""
    durations: Integers | None = None
    """For blocks without names: the 2ⁿ nanoseconds of the aligned span that each cell covers."""
    positions: Integers | None = None
    """If given, the spans start at these rows and `durations` count rows. Each has one time."""


def from_summaries(template: Template, *ways: Summaries) -> Template:
    """A new accumulator like `template`. What no rows could have given raises `StateError`.

    Several columns of blocks are several `ways` to sum up the same rows.

    >>> from runscore import MAE
    >>> (errors,) = MAE().blueprint.plan.statistics
    >>> rows, total = np.array([4]), np.array([[[10.0, 0.0]]])
    >>> from_summaries(MAE(), Summaries(rows, rows[:, None], np.array([[4.0]]), {errors: total}))
    <MAE(): 2.5, count=4>
    """
    blueprint, filled = template.blueprint, template.fresh()
    schema = blueprint.schema
    require(not blueprint.ordered, f"{blueprint.spec} needs the order of rows")
    require(0 < len(ways) <= (MOST_WAYS if schema.has_blocks else 1), "the ways do not fit")
    require(len({int(each.rows.sum()) for each in ways}) == 1, "the ways hold different rows")
    for way, cells in enumerate(ways):
        outputs, rest = divmod(cells.counts.shape[-1], len(schema.models) or 1)
        is_fitting = outputs == 1 or (outputs and schema.per_output)
        require(is_fitting and not rest, "there must be a lane for each model and output")
        if len(cells.rows):
            parcels = parcels_of(
                blueprint.kernel(outputs),
                _fields(blueprint, cells),
                _keys(blueprint, cells),
                _places(blueprint, cells),
                way,
                0 if cells.blocks is None else len(ways),
            )
            state_of(filled).commit(parcels)
    return filled


def window_setting(blueprint: Blueprint, name: str) -> Any:
    """A setting of the window, such as its `half_life`. Durations are in nanoseconds."""
    spec = blueprint.spec
    while (value := dict(spec.settings).get(name)) is None:
        spec = spec.get("metric")
    return 1000 * microseconds(value) if isinstance(value, timedelta) else value


def _keys(blueprint: Blueprint, cells: Summaries) -> list[Any] | None:
    _require_each(cells, "keys", blueprint.schema.grouped)
    if cells.keys is None:
        return None
    return fit_keys(list(map(as_key, cells.keys)), blueprint.schema.key_names)


def _places(blueprint: Blueprint, cells: Summaries) -> list[tuple[int, int, int, int]]:
    """For each cell: its bucket's label or epoch, and its block's moment, position and shift."""
    schema, zeros = blueprint.schema, [0] * len(cells.rows)
    has_spans = schema.has_blocks and cells.blocks is None
    is_by_row = has_spans and (cells.positions is not None or not schema.timed)
    _require_each(cells, "durations", has_spans)
    _require_each(cells, "positions", is_by_row)
    _require_each(cells, "times", schema.timed)
    _require_each(cells, "blocks", schema.has_blocks and not has_spans)
    labels = times = zeros if cells.times is None else cells.times.tolist()
    require(FIRST_SECOND * 10**9 <= min(times) <= max(times) < END_SECOND * 10**9, "a time is bad")
    if schema.grid is not None:
        labels = list(map(schema.grid.bucket, times))
    elif schema.timed:
        half_life = window_setting(blueprint, "half_life")
        labels = [time // half_life for time in times]
    if cells.durations is None:
        names = zeros if cells.blocks is None else [block_number(as_key(b)) for b in cells.blocks]
        return list(zip(labels, zeros, names, zeros, strict=True))
    durations = cells.durations.tolist()
    require(all(n > 0 and n.bit_count() == 1 for n in durations), "a duration is no power of two")
    if cells.positions is not None:
        starts, shifts = cells.positions.tolist(), [n.bit_length() - 1 for n in durations]
        require(min(starts) >= 0 and max(starts + durations) < 2**53, "a position is bad")
        return list(zip(labels, times, starts, shifts, strict=True))
    return [
        (label, time - time % duration, 0, 63 + duration.bit_length())
        for label, time, duration in zip(labels, times, durations, strict=True)
    ]


def _require_each(cells: Summaries, name: str, is_needed: bool) -> None:
    given = getattr(cells, name)
    if is_needed:
        require(given is not None and len(given) == len(cells.rows), f"each cell needs its {name}")
    else:
        require(given is None, f"this accumulator takes no {name}")


def _fields(blueprint: Blueprint, cells: Summaries) -> dict[str, Any]:
    """As stored state has them, so that loading checks them."""
    require(cells.statistics.keys() == {*blueprint.plan.statistics}, "the statistics do not fit")
    require(cells.rows.all(), "a cell has no rows")
    fields: dict[str, Any] = {"rows": cells.rows, "count": cells.counts.ravel()}
    fields["weight"] = as_pairs(cells.weights).ravel()
    for statistic, given in cells.statistics.items():
        if isinstance(statistic, Sketch) and isinstance(given, Bins):
            fields[statistic.label] = _sketches(given, statistic.dropped_bits, cells.counts.size)
        else:
            fields[statistic.label] = np.ravel(given)
    return fields


def as_pairs(values: Floats) -> Floats:
    """Sums whose rounding is not known."""
    return np.stack([values, np.zeros_like(values)], -1)


def _sketches(bins: Bins, dropped_bits: int, lanes: int) -> dict[str, Any]:
    require(((bins.lanes >= 0) & (bins.lanes < lanes)).all(), "a bin lies in no lane")
    bits = np.abs(np.asarray(bins.values, float)).view(np.int64)
    codes = ((bits >> dropped_bits) - (-bits >> dropped_bits)) * np.where(bins.values < 0, -1, 1)
    # A code has 32 bits, so one number sorts by lane and then by code.
    distinct, places = np.unique((bins.lanes << 32) + codes + 2**31, return_inverse=True)
    return {
        "lengths": np.bincount(distinct >> 32, minlength=lanes),
        "codes": distinct % 2**32 - 2**31,
        "weights": as_pairs(np.bincount(places, bins.weights).astype(float)).ravel(),
    }
