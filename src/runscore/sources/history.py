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
from runscore.sources.scales import SCALES, Runs, Scales, find_series
from runscore.sources.times import is_written
from runscore.support.extras import require_extra


@dataclass
class _Rows:
    runs: Runs
    """As the rows came."""
    times: NDArray[Any] | None
    targets: list[NDArray[Any]]
    """One for each output."""

    def reorder(self, order: NDArray[Any]) -> None:
        self.targets = [each[order] for each in self.targets]
        self.times = None if self.times is None else self.times[order]

    def find_disorder(self, series_starts: NDArray[np.intp]) -> int | None:
        """The first series with a row that is no later than the one before it."""
        if self.times is None:
            return None
        is_early = self.times[1:] <= self.times[:-1]
        is_early[series_starts[1:] - 1] = False
        row = is_early.argmax() if is_early.any() else None
        return None if row is None else int(series_starts.searchsorted(row, "right")) - 1


def read_scales(pieces: Iterable[Piece], job: Job, season: int) -> Scales:
    """The errors of forecasting each value by the one `season` rows before it in its series."""
    places: dict[Hashable, int] = {}
    rows = _gather(pieces, job, places)
    # One series more, without rows, stands for all that the history lacks.
    sizes = np.bincount(*rows.runs, len(places) + 1).astype(np.intp)
    starts = np.append(0, sizes.cumsum())
    if (rows.runs.places[1:] < rows.runs.places[:-1]).any():
        # Sorting plain integers is many times faster than a stable argsort.
        keyed = (rows.runs.places.astype(np.int64) << 32).repeat(rows.runs.lengths)
        rows.reorder(np.sort(keyed | np.arange(len(keyed))) & 0xFFFF_FFFF)
    if rows.times is not None and rows.find_disorder(starts[:-2]) is not None:
        rows.reorder(np.lexsort([rows.times, np.arange(len(sizes)).repeat(sizes)]))
        if (place := rows.find_disorder(starts[:-2])) is not None:
            name = list(places)[place]
            series = f"series {name!r:.80}" if job.columns.of("series") else "its one series"
            raise ValueError(f"the history has two rows with the same time in {series}")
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
        targets.append(_targets_of(piece, job))
        times += [_order_of(name, piece, job) for name in job.columns.of("t")]
    if not series:
        raise ValueError("the history has no rows")
    if len({each.dtype.kind == "M" for each in times}) > 1:
        raise ValueError("the history's times are partly numbers and partly dates")
    order = np.concatenate(times) if times else None
    return _Rows(
        Runs(*map(np.concatenate, zip(*series, strict=True))),
        order.view(np.int64) if order is not None and order.dtype.kind == "M" else order,
        [np.concatenate(parts) for parts in zip(*targets, strict=True)],
    )


def _targets_of(piece: Piece, job: Job) -> tuple[Any, ...]:
    """A missing value is a gap, but an infinite one is a fault."""
    targets = job.columns_of("y_true", piece)
    for name, column in zip(job.columns.roles["y_true"], targets, strict=True):
        if (is_infinite := np.isinf(column)).any():
            cited = piece.cite(int(is_infinite.argmax()), [name])
            raise ValueError(f"{cited}, but the history's values must be finite or missing")
    return targets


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
