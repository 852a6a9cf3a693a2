"""Works out each series' naive errors from its training rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.inputs.clock import INVALID
from runscore.inputs.times import as_time_array, as_times
from runscore.kernels.naive import naive_errors
from runscore.sources.job import Job, Piece
from runscore.sources.notation import PLAIN
from runscore.sources.scales import SCALES, Scales, find_series
from runscore.sources.times import is_written
from runscore.support.extras import require_extra


@dataclass
class _Rows:
    series: NDArray[np.intc]
    times: NDArray[Any] | None
    targets: list[NDArray[Any]]
    """One for each output."""

    def reorder(self, order: NDArray[Any]) -> None:
        self.series, self.targets = self.series[order], [each[order] for each in self.targets]
        self.times = None if self.times is None else self.times[order]

    def find_disorder(self) -> int | None:
        """The first row that is no later than the one before it in its series."""
        if self.times is None:
            return None
        is_early = (self.times[1:] <= self.times[:-1]) & (self.series[1:] == self.series[:-1])
        return int(is_early.argmax()) + 1 if is_early.any() else None


def read_scales(pieces: Iterable[Piece], job: Job, season: int) -> Scales:
    """The errors of forecasting each value by the one `season` rows before it in its series."""
    places: dict[Hashable, int] = {}
    rows = _gather(pieces, job, places)
    if (rows.series[1:] < rows.series[:-1]).any():
        # Sorting plain integers is many times faster than a stable argsort.
        keyed = rows.series.astype(np.int64) << 32 | np.arange(len(rows.series))
        rows.reorder(np.sort(keyed) & 0xFFFF_FFFF)
    if rows.times is not None and rows.find_disorder() is not None:
        rows.reorder(np.lexsort([rows.times, rows.series]))
        if (row := rows.find_disorder()) is not None:
            name = list(places)[rows.series[row]]
            advice = f"series {name!r:.80}" if job.columns.of("series") else "its one series"
            raise ValueError(f"the history has two rows with the same time in {advice}")
    # One series more, without rows, stands for all that the history lacks.
    starts = rows.series.searchsorted(np.arange(len(places) + 2, dtype=np.intc))
    errors = np.stack([naive_errors(y, starts, season) for y in rows.targets], axis=1)
    wanted = job.template.blueprint.schema.inputs
    tables = {name: errors[..., i].copy() for i, name in enumerate(SCALES) if name in wanted}
    return Scales(places, tables, season)


def _gather(pieces: Iterable[Piece], job: Job, places: dict[Hashable, int]) -> _Rows:
    def place_of(names: list[Hashable]) -> list[int]:
        return [places.setdefault(name, len(places)) for name in names]

    series, times, targets = [], [], []
    for piece in (piece for piece in pieces if piece.numbers):
        if piece.flaws:  # even if invalid rows are skipped, since all that follow would shift
            raise ValueError(piece.cite_flaw(min(piece.flaws)))
        series.append(find_series(job.columns_of("series", piece), len(piece.numbers), place_of))
        targets.append(job.columns_of("y_true", piece))
        times += [_order_of(name, piece, job) for name in job.columns.of("t")]
    if not series:
        raise ValueError("the history has no rows")
    if len({each.dtype.kind == "M" for each in times}) > 1:
        raise ValueError("the history's times are partly numbers and partly dates")
    order = np.concatenate(times) if times else None
    return _Rows(
        np.concatenate(series),
        order.view(np.int64) if order is not None and order.dtype.kind == "M" else order,
        [np.concatenate(parts) for parts in zip(*targets, strict=True)],
    )


def _order_of(name: Any, piece: Piece, job: Job) -> NDArray[Any]:
    """Times only have to sort, so numbers may count anything, such as steps."""
    column, order = piece.columns[name], None
    if job.notation.time_format is None and not is_written(column, None):
        order = as_time_array(column)
    elif job.notation.time_format is None:
        with suppress(ValueError):  # a date may look like a number in another notation
            steps = np.asarray(
                require_extra("runscore.sources.cells", "files").numbers(column, PLAIN)
            )
            order = None if np.isnan(steps).all() else steps
    if order is None or order.dtype.kind not in "iufM":
        order = as_times(*job.columns_of("t", piece)).view("M8[ns]")
    is_missing = order.view(np.int64) == INVALID if order.dtype.kind == "M" else order != order
    if is_missing.any():
        cited = piece.cite(int(is_missing.argmax()), [name])
        raise ValueError(f"{cited}, but each row of the history needs its time")
    return order
