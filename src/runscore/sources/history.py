"""Works out each series' naive errors from its training rows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.kernels.naive import naive_errors
from runscore.sources.job import Job, Piece
from runscore.sources.scales import SCALES, Runs, Scales, ScalesByCutoff, find_series

_SAMPLES = 16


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


def read_scales(pieces: Iterable[Piece], job: Job, season: int, by_cutoff: bool) -> Scales:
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
    wanted = [name for name in SCALES if name in job.template.blueprint.schema.inputs]
    if by_cutoff:
        assert rows.times is not None
        tables = {
            name: np.stack([_running_errors(y, starts, season, name) for y in rows.targets], 1)
            for name in wanted
        }
        return ScalesByCutoff(places, tables, season, moments=rows.times, starts=starts)
    errors = np.stack([naive_errors(y, starts, season) for y in rows.targets], axis=1)
    tables = {name: errors[..., SCALES.index(name)].copy() for name in wanted}
    if rows.times is not None:
        return Scales(places, tables, season, ends=_last_times(rows.times, rows.targets, starts))
    some = range(0, len(places), len(places) // _SAMPLES + 1)
    samples = tuple((i, rows.targets[0][starts[i] : starts[i + 1]].copy()) for i in some)
    return Scales(places, tables, season, samples=samples)


def _running_errors(y: NDArray[Any], starts: NDArray[np.intp], season: int, name: str) -> Any:
    """For each row, the scale that its series has up to it. One more, at the end, is NaN."""
    errors, sizes = np.full(len(y) + 1, np.nan), np.diff(starts)
    order = sizes.argsort(kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        rows = starts[alike, None] + np.arange(sizes[alike[0]])  # series of one length, as a table
        values = y[rows].astype(float, copy=False)
        with np.errstate(all="ignore"):
            gaps = abs(values[:, season:] - values[:, :-season])
            is_known, terms = gaps == gaps, gaps**2 if name == "naive_rmse" else gaps
            means = np.where(is_known, terms, 0).cumsum(axis=1) / is_known.cumsum(axis=1)
        errors[rows[:, season:]] = np.sqrt(means) if name == "naive_rmse" else means
    return errors


def _last_times(times: NDArray[Any], targets: list[NDArray[Any]], starts: NDArray[np.intp]) -> Any:
    """The time of each series' last value, if any. Rows without a value can leak nothing."""
    lasts = starts[1:] - 1
    if any(np.isnan(y[lasts]).any() for y in targets):
        known = np.append(-1, np.flatnonzero(~np.isnan(targets).all(axis=0)))
        lasts = known[known.searchsorted(lasts, "right") - 1]
    # NaN would turn integers into floats, which join large steps.
    never = np.array(-(2**63)) if times.dtype.kind in "iu" else np.array(None, times.dtype)
    return np.where(lasts >= starts[:-1], times[lasts], never)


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
    return _Rows(
        Runs(*map(np.concatenate, zip(*series, strict=True))),
        np.concatenate(times) if times else None,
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
    order = job.in_order(name, piece)
    if (is_missing := order != order).any():
        cited = piece.cite(int(is_missing.argmax()), [name])
        raise ValueError(f"{cited}, but each row of the history needs its time")
    return order
