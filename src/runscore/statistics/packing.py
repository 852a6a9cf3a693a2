"""Cells as stored state: an array for each statistic, under the statistic's name."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.statistics.compiler import Statistic
from runscore.statistics.fields import Fields, require, require_rising

Words = NDArray[np.float64]
Buckets = tuple[list[int], list[int], list[list[float]]]
_WEIGHT = Statistic("weight", "sum", at=1)


def _lanes(layout: Any, words: Words) -> Words:
    return words[:, 1:].reshape(len(words), layout.lanes, layout.compilation.lane_width)


def pack(layout: Any, words: Words, list_sketches: Callable[[Words], Any]) -> dict[str, Any]:
    """Name the columns of some cells."""
    lanes = _lanes(layout, words)
    state: dict[str, Any] = {
        "rows": words[:, 0].astype(np.int64),
        "count": lanes[:, :, 0].astype(np.int64).ravel(),
    }
    for kept in (_WEIGHT, *layout.compilation.statistics.values()):
        state[kept.label] = lanes[:, :, kept.at : kept.at + kept.width].flatten()
        if kept.kind == "sketch":
            lengths, codes, weights = list_sketches(state[kept.label])
            state[kept.label] = {
                "lengths": np.array(lengths, np.int64),
                "codes": np.array(codes, np.int64),
                "weights": np.array(weights, np.float64),
            }
    return state


def unpack(layout: Any, state: Any, cells: int) -> tuple[Words, list[Buckets]]:
    """The cells of a state, and for each sketch its buckets' word offsets, codes and weights."""
    statistics = [_WEIGHT, *layout.compilation.statistics.values()]
    fields = Fields(state, "rows", "count", *(kept.label for kept in statistics))
    rows = fields.integers("rows", cells)
    counts = fields.integers("count", cells * layout.lanes).reshape(cells, layout.lanes)
    require((counts <= rows[:, None]).all(), "a count exceeds the number of rows")
    lane_width = layout.compilation.lane_width
    words = np.zeros((cells, 1 + layout.lanes * lane_width))
    lanes = _lanes(layout, words)
    words[:, 0], lanes[:, :, 0] = rows, counts
    sketches = []
    for kept in statistics:
        if kept.kind == "sketch":
            starts = _lanes(layout, np.arange(words.size).reshape(words.shape))  # type: ignore[arg-type]
            sketches.append(
                _buckets(fields[kept.label], kept, starts[:, :, kept.at].ravel(), counts)
            )
            continue
        values = fields.floats(kept.label, counts.size * kept.width)
        lanes[:, :, kept.at : kept.at + kept.width] = values.reshape(*counts.shape, kept.width)
    # One pass for all the statistics, since a small state's time goes on calls to NumPy.
    pairs = [(kept.label, kept.at + i) for kept in statistics for i in range(0, kept.width - 1, 2)]
    places = np.array([at for _, at in pairs])
    untidy = _untidy(lanes[:, :, places], lanes[:, :, places + 1])
    _refuse_any(untidy, pairs, "has a low part too large for its high part")
    signless = [(kept.label, kept.at) for kept in statistics if kept is _WEIGHT or kept.signless]
    _refuse_any(lanes[:, :, [at for _, at in signless]] < 0, signless, "is negative")
    require(((lanes[:, :, 1] > 0) == (counts > 0)).all(), "rows and weights do not go together")
    require(not lanes[counts == 0].any(), "a state without rows has sums")
    return words, sketches


def _untidy(high: Words, low: Words) -> NDArray[np.bool_]:
    with np.errstate(all="ignore"):
        untidy: NDArray[np.bool_] = (high + low != high) & np.isfinite(high)
    return untidy


def _refuse_any(faults: NDArray[np.bool_], columns: list[tuple[str, int]], fault: str) -> None:
    if faults.any():
        require(False, f"{columns[faults.any(axis=(0, 1)).argmax()][0]!r} {fault}")


def _buckets(state: Any, kept: Statistic, offsets: Any, counts: NDArray[np.int64]) -> Buckets:
    fields = Fields(state, "lengths", "codes", "weights")
    lengths = fields.integers("lengths", counts.size, high=2**31)
    require(((lengths > 0) == (counts.ravel() > 0)).all(), "rows and sketches do not go together")
    largest = 2 ** (64 - kept.first) - 1
    codes = fields.integers("codes", int(lengths.sum()), 0 if kept.signless else -largest, largest)
    require_rising(codes, lengths, "codes")
    weights = fields.floats("weights", 2 * len(codes))
    require((weights[::2] >= 0).all(), "a sketch has a negative weight")
    require(not _untidy(weights[::2], weights[1::2]).any(), "a sketch's weight is no pair")
    return np.repeat(offsets, lengths).tolist(), codes.tolist(), weights.reshape(-1, 2).tolist()
