"""The records of a mean over groups: the mean, and then what it would be without each block.

Each column of names is a way of sharing the rows out, and the groups are one more.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.view import Readings, Units, View, weighted_mean

_FEWEST_GROUPS = 3


class _Way(NamedTuple):
    """By block and lane: its part in each member's error, its weight, and how many groups it is."""

    parts: Readings
    weights: Readings
    sizes: Readings


def records_of_mean(view: View, units: Units) -> Readings:
    """As `stores.records` has them, but that a count is one of groups."""
    values, weights = view.values(units.totals), units.weights[:, None, None]
    mean, whole = weighted_mean(values, units.weights), weights.sum()
    groups, lanes, members = values.shape
    ways, has_groups = [], False
    with np.errstate(all="ignore"):
        numbers = units.blocks[:, 0].astype(np.intp)
        for number in np.unique(numbers) if groups >= _FEWEST_GROUPS else ():
            blocks, owners = units.blocks[numbers == number], units.owners[numbers == number]
            way = _named_way(view, units._replace(blocks=blocks, owners=owners), values, mean)
            ways.append(way)
            # Blocks of whole groups already show how the groups differ.
            has_groups |= len(blocks) == groups and len(way.parts) > 1
        if not has_groups:
            ways.append(_Way(weights * (values - mean), weights, np.ones_like(weights)))
        records = np.zeros(
            (1 + sum(len(way.parts) for way in ways), 1 + lanes * len(view.formulas))
        )
        own, start = view.by_lane(records), 1
        own[0, :, :members], own[0, :, -2:] = mean, (whole, groups)
        for number, way in enumerate(ways, 1):
            rows = slice(start, start := start + len(way.parts))
            records[rows, 0] = number
            own[rows, :, :members] = mean - way.parts / (whole - way.weights)
            own[rows, :, -2:-1], own[rows, :, -1:] = whole - way.weights, groups - way.sizes
    return records


def _named_way(view: View, units: Units, values: Readings, mean: Readings) -> _Way:
    """A block takes its share of each group with it, and moves the value of the rest."""
    without, owners = view.by_lane(units.blocks), units.owners
    shares = 1 - without[..., -2:-1] / view.by_lane(units.totals)[owners, :, -2:-1]
    own = values.take(owners, 0)
    parts = own - mean
    if (has_rest := without[..., -1:] > 0).any():  # mostly a block holds whole groups
        moves = (1 - shares) * (own - view.values(units.blocks))
        parts = shares * parts + np.where(has_rest, moves, 0)
    weights, places = units.weights[owners, None, None], _places(units.blocks[:, 0])
    order = np.argsort(places, kind="stable")
    starts = np.flatnonzero(np.diff(places[order], prepend=-1))
    terms = weights * parts, weights * shares, shares
    return _Way(*(np.add.reduceat(each.take(order, 0), starts) for each in terms))


def _places(marks: Readings) -> NDArray[np.int64]:
    """Each block's span of hashes, made as long as any. A middle's lowest bit is half its span."""
    middles = np.ldexp(marks % 1, 33).astype(np.int64)
    places: NDArray[np.int64] = middles // (2 * (middles & -middles).max())
    return places
