"""Reads sources as `score` does, but keeps their rows, with a column of codes for each feature."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runscore.core.accumulator import Accumulator
from runscore.explaining.ranges import binned
from runscore.explaining.segments import Column, Floats, Numbers, column_of
from runscore.inputs.keys import key_columns
from runscore.inputs.numbering import number_rows
from runscore.sources.job import Job, Piece
from runscore.sources.keys import spelled_alike
from runscore.sources.notation import Notation
from runscore.sources.running import Sources, is_on_cluster
from runscore.stores.state import memory_limit
from runscore.wrappers.timeline import Timeline
from runscore.wrappers.windows import Rolling

MOST_LEVELS, RARE = 1000, "(rare values)"
_ROW_BYTES, _FEATURE_BYTES = 300, 20  # about what the search holds for each row
_NUMBER_TYPES = "int", "uint", "float", "double", "halffloat", "decimal"
_MISSING = {"na", "nan", "n/a", "null", "none"}


@dataclass(frozen=True)
class Batch:
    """A piece of a source, its arguments of `update`, and which of its rows count."""

    job: Job
    piece: Piece
    arguments: dict[str, Any]
    kept: slice | Numbers

    def counted(self) -> Batch:
        """Without the rows that weigh nothing, or are invalid for any model."""
        template, kept = self.job.template, np.arange(len(self.piece.numbers))
        times = kept.astype("M8[us]")
        for model in range(len(template.blueprint.schema.models) or 1):
            numbered = Timeline(_plain(template), timedelta(microseconds=1), max_buckets=len(times))
            numbered.update(**self._of(model), t=times)
            kept = np.intersect1d(kept, numbered.to_columns()["time"].astype(np.intp), True)
        return replace(self, kept=kept)

    def window(self, model: int) -> Accumulator:
        """One model's rows, each still apart."""
        window = Rolling(_plain(self.job.template), len(self.piece.numbers))
        window.update(**self._of(model))
        return window

    def _of(self, model: int) -> dict[str, Any]:
        inputs = {
            each.name: each.input for each in self.job.template.blueprint.schema.values_of(model)
        }
        inputs |= {"w": "w"} if "w" in self.arguments else {}
        return {own: self.arguments[name][self.kept] for name, own in inputs.items()}

    def numbers(self, place: int) -> Floats | None:
        """One of the features as numbers, unless it holds something else."""
        name = self.job.columns.roles["features"][place]
        column = self.piece.columns[name]
        kind = str(getattr(column, "type", None) or getattr(column, "dtype", "")).lower()
        if kind.startswith(_NUMBER_TYPES) and not kind.startswith("interval"):
            return np.asarray(self.job.numbers(name, self.piece), float)[self.kept]
        if self.piece.is_text or name in self.piece.partitions:
            with suppress(TypeError, ValueError):
                values = np.asarray(self.job.numbers(name, self.piece), float)[self.kept]
                if not np.isnan(values).any():
                    return values
                codes, levels = self.labels(place)
                words = (levels[code] for code in np.unique(codes[np.isnan(values)]))
                if all(str(word).lower() in _MISSING for word in words):
                    return values
        return None

    def labels(self, place: int) -> tuple[NDArray[np.intc], list[Any]]:
        """Each row's code, and the key that each code stands for."""
        name, rows = self.job.columns.roles["features"][place], len(self.piece.numbers)
        column: Any = key_columns(self.job.column("features", name, self.piece), rows, repr(name))
        codes, (levels,) = number_rows([column], rows)
        return codes[self.kept], levels


def _plain(template: Any) -> Any:
    """Without intervals, and for one model."""
    if not template.blueprint.schema.has_blocks:
        return template
    return template.metric.blueprint.spec.having(on_invalid=template.on_invalid).blank()


class Reader:
    """Keeps the rows of one source after another. `names` are the further columns to keep."""

    def __init__(self, template: Accumulator, names: Sequence[Any]) -> None:
        self.names, self.batches, self.total = names, list[Batch](), template.fresh()
        self._rows = 0

    def read(self, sources: Sources, roles: dict[str, Any], notation: Notation) -> list[Batch]:
        if is_on_cluster(sources.rows):
            raise TypeError(
                "explain holds its rows in this process: take a sample from the cluster, or "
                "explain the states that score gives with key="
            )
        batches, rows = list[Batch](), self._rows

        def keep(job: Job, piece: Piece, arguments: dict[str, Any]) -> None:
            self._make_room(len(piece.numbers))
            batches.append(Batch(job, piece, arguments, slice(None)))

        job = sources.job(self.total.fresh(), roles, notation)
        columns = job.columns.having(features=tuple(self.names))
        scored = sources.score_here(replace(job, columns=columns, on_piece=keep))
        if scored.count < self._rows - rows:
            batches = [batch.counted() for batch in batches]
        self.total.merge(scored)
        self.batches += batches
        return batches

    def _make_room(self, rows: int) -> None:
        self._rows += rows
        most = memory_limit() / (_ROW_BYTES + _FEATURE_BYTES * len(self.names))
        if self._rows > most:
            raise ValueError(
                f"explain holds its rows in memory, and more than {most:,.0f} would pass the limit "
                f"of {memory_limit() / 1e9:g} GB: take a sample, explain states with groups, or "
                "set the environment variable RUNSCORE_MAX_GB higher"
            )

    def column(self, place: int, as_labels: bool, rows: int) -> Column:
        """`rows` are those of the smaller side."""
        name, parts = str(self.names[place]), []
        for batch in () if as_labels else self.batches:
            if (numbers := batch.numbers(place)) is None:
                break
            parts.append(numbers)
        if len(parts) == len(self.batches):
            column = binned(name, np.concatenate(parts), rows)
            is_text = any(batch.piece.is_text for batch in self.batches)
            if not is_text or column.fine is not None:  # "007" and "true" stay as they are written
                return column
        return _commonest(self.labels(place))

    def labels(self, place: int) -> Column:
        name = str(self.names[place])
        parts, levels = [], list[Any]()
        for batch in self.batches:
            codes, own = batch.labels(place)
            parts.append(codes + len(levels))
            levels += own
        joined = column_of(name, spelled_alike(levels))
        return replace(joined, codes=joined.codes[np.concatenate(parts)])


def _commonest(column: Column) -> Column:
    if len(column.levels) <= MOST_LEVELS:
        return column
    common = np.argsort(-np.bincount(column.codes), kind="stable")[:MOST_LEVELS]
    numbers = np.full(len(column.levels), MOST_LEVELS, np.intc)
    numbers[common] = np.arange(len(common))
    return Column(column.name, numbers[column.codes], [*(column.levels[i] for i in common), RARE])
