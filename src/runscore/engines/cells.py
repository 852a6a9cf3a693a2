"""Runs the queries that sum a relation's rows up in cells: one for each key, bucket and block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runscore.core.summaries import Bins, Floats, Integers, Summaries
from runscore.engines.dialects import CHANGED, CannotLower, Kind
from runscore.engines.relations import Column, as_floats, as_integers
from runscore.engines.rows import Rows
from runscore.engines.sketches import fetch_bins
from runscore.engines.spans import (
    SPANS_OF_ROWS,
    SPANS_OF_TIMES,
    TooFewSpans,
    cut_into_spans,
    require_spans,
)
from runscore.engines.statistics import LaneReader
from runscore.engines.sums import Sums
from runscore.engines.surveys import Source, surveyed
from runscore.engines.times import Times
from runscore.expressions.plan import Sketch, Statistic

SAMPLE_ROWS = 32
MOST_AGGREGATES = 800
MOST_BLOCKS = 1_000_000


class Outcome(NamedTuple):
    ways: list[Summaries]
    """Empty if an invalid row is to be an error."""
    invalid: int


class _Found(NamedTuple):
    """The cells that have rows."""

    labels: list[Any]
    """The columns that they were grouped by."""
    numbers: dict[str, Any]
    """By each aggregate's SQL, and by the names in the guide."""
    invalid: int


class Cells:
    def __init__(self, rows: Rows, times: Times | None, sums: type[Sums] = Sums) -> None:
        self._rows, self._writer, self._times = rows, rows.writer, times
        self._keys, self._slot, fading = rows.labels("key"), [], None
        self._counts = [_count(lane.counts) for lane in rows.lanes]
        if times:
            self._span = times.survey(rows)
            self._slot = [Column(times.slot(self._span), Kind.INTEGER)]
            self._latest = f"MAX(CASE WHEN {rows.counts} THEN {times.sql} END)"
            fading = times.fading(self._slot[0].sql) if times.fade else None
        self._sums = sums(rows, fading)
        self._aggregates = list(dict.fromkeys(self._sums.aggregates()))
        if len(self._aggregates) > MOST_AGGREGATES:
            raise CannotLower(f"the query would need more than {MOST_AGGREGATES} aggregates")
        sample = rows.fetch([Column(sql, Kind.FLOAT) for sql in rows.numbers], limit=SAMPLE_ROWS)
        self._guess = self._sums.guess(dict(zip(rows.numbers, map(as_floats, sample), strict=True)))

    def compute(self) -> Outcome:
        """Each column of blocks is a way to share the rows out, and has its own queries."""
        relation, writer, named = self._rows.relation, self._writer, self._rows.labels("block")
        guide = {name: writer.number(value) for name, value in self._guess.items()}
        columns = list(dict.fromkeys(column.sql for column in relation.columns.values()))
        source = Source(relation.sql, columns, guide)
        if self._rows.blueprint.schema.has_blocks and not named:
            return self._compute_in_spans(source)
        ways = [self._compute(source, block) for block in [[each] for each in named] or [[]]]
        if len({(way.invalid, *(int(each.rows.sum()) for each in way.ways)) for way in ways}) > 1:
            raise CannotLower(CHANGED)
        return Outcome([each for way in ways for each in way.ways], ways[0].invalid)

    def _compute_in_spans(self, source: Source) -> Outcome:
        """Blocks follow the times. Where those are too few, they follow the order of rows too."""
        rows, owners, moment = self._rows, [*self._keys, *self._slot], []
        if self._times:
            with suppress(TooFewSpans):
                spans = cut_into_spans(rows, source, owners, self._times.sql, SPANS_OF_TIMES)
                return self._compute(*spans)
            moment = [Column(self._times.sql, Kind.INTEGER)]
        number = rows.relation.engine.row_number(source.sql)
        numbered = f"SELECT *, {number} AS place FROM ({source.sql}) AS s"
        source = Source(numbered, [*source.columns, "place"], source.given)
        source, span = cut_into_spans(rows, source, owners, "place", SPANS_OF_ROWS)
        return self._compute(source, [*moment, *span])

    def _compute(self, source: Source, block: list[Column]) -> Outcome:
        by = [*self._keys, *self._slot, *block]
        for guided in self._guided(source, by):
            found = self._fetch(guided, by, guided is source, MOST_BLOCKS if block else 0)
            if found.invalid and not self._rows.blueprint.schema.skips:
                return Outcome([], found.invalid)
            if summaries := self._summaries(source, by, found):
                return Outcome([summaries], found.invalid)
        raise CannotLower("the engine's sums cannot be shown to be exact for these values")

    def _guided(self, source: Source, by: list[Column]) -> Iterator[Source]:
        """The rows with ever better guides."""
        yield (guided := source)
        for _ in range(self._sums.most_surveys):
            yield (guided := surveyed(self._writer, source, by, self._sums.survey(), guided))

    def _fetch(self, source: Source, by: list[Column], is_guessed: bool, most: int) -> _Found:
        rows = self._rows
        counted, weighty = _count(rows.counts), _count(rows.has_weight)
        whole = dict.fromkeys([counted, weighty, *self._counts])
        whole |= {self._latest: None} if self._times else {}
        real = {sql: sql for sql in self._aggregates}
        real |= {} if is_guessed else {name: f"MAX({name})" for name in self._guess}
        asked = [*by, *(Column(sql, Kind.INTEGER) for sql in whole)]
        asked += [Column(sql, Kind.FLOAT) for sql in real.values()]
        columns = rows.fetch(
            asked, source.sql, most and most + 1, groups=len(by), given=source.given
        )
        if most and len(columns[0]) > most:
            raise CannotLower(f"there are more than {most:,} blocks")
        numbers: dict[str, Any] = dict(
            zip(whole, map(as_integers, columns[len(by) :]), strict=False)
        )
        numbers |= zip(real, map(as_floats, columns[len(by) + len(whole) :]), strict=True)
        valid = sum(numbers[sql].sum() for sql in self._counts[: rows.outputs])
        invalid = int(rows.outputs * numbers[weighty].sum() - valid)
        used = np.flatnonzero(numbers[counted])
        # A store expects its buckets in order. Sorted keys give each run's table the same order.
        keys, owners = len(self._keys), len(self._keys) + len(self._slot)
        order = [*columns[keys:owners], *columns[:keys], *columns[owners : len(by)]]
        used = used[_sorting([column.take(used) for column in order], len(used))]
        numbers = {sql: values[used] for sql, values in numbers.items()}
        labels = [column.take(used) for column in columns[: len(by)]]
        return _Found(labels, self._guess | numbers, invalid)

    def _summaries(self, source: Source, by: list[Column], found: _Found) -> Summaries | None:
        """None if the guide fell short."""
        rows, numbers, wanted = self._rows, found.numbers, self._rows.blueprint.plan.statistics
        counts = np.stack([numbers[sql] for sql in self._counts], 1)
        places = self._places(found)
        scales = self._scales(found)
        with np.errstate(all="ignore"):
            readers = [
                LaneReader(self._sums, lane, numbers, count, scales)
                for lane, count in zip(rows.lanes, counts.T, strict=True)
            ]
            statistics: dict[Statistic, Floats | Bins] = {
                each: np.stack([reader.read(each) for reader in readers], 1)
                for each in wanted
                if not isinstance(each, Sketch)
            }
        if not all(reader.is_exact.all() for reader in readers):
            return None
        for sketch in (each for each in wanted if isinstance(each, Sketch)):
            bins = fetch_bins(sketch, rows, self._sums, source, by, found.labels, counts)
            weights = bins.weights * scales[bins.lanes // len(rows.lanes)]
            statistics[sketch] = bins._replace(weights=weights)
        weights = np.where(counts > 0, np.stack([reader.weight for reader in readers], 1), 0)
        return Summaries(numbers[_count(rows.counts)], counts, weights, statistics, **places)

    def _places(self, found: _Found) -> dict[str, Any]:
        """The cells' keys, times and blocks."""
        keys, owners = len(self._keys), len(self._keys) + len(self._slot)
        places: dict[str, Any] = {"keys": _keys(found.labels[:keys])}
        if self._times:
            places["times"] = self._times.instants(self._span, found.numbers[self._latest])
        match found.labels[owners:]:
            case [names]:
                places["blocks"] = names.to_pylist()
            case [*moments, starts, lengths]:
                if starts.null_count:
                    raise CannotLower(CHANGED)
                rows = found.numbers[_count(self._rows.counts)]
                require_spans(_keys(found.labels[:owners]) or [None] * len(rows), rows)
                places["durations"] = as_integers(lengths, 1).clip(1)
                if moments or not self._times:
                    places["positions"] = as_integers(starts)
        return places

    def _scales(self, found: _Found) -> Floats:
        """What brings each cell's weights to the epoch of its own latest row."""
        ones = np.ones(len(found.numbers[self._counts[0]]))
        if not (self._times and self._times.fade):
            return ones
        slots = as_integers(found.labels[len(self._keys)])
        return np.ldexp(ones, self._times.halvings(slots, found.numbers[self._latest]))


def _count(condition: str) -> str:
    return "COUNT(*)" if condition == "TRUE" else f"COUNT(CASE WHEN {condition} THEN 1 END)"


def _sorting(columns: Sequence[Any], rows: int) -> Integers:
    """The order of rows by these columns, apart from any that Arrow cannot sort."""
    ranks = [np.zeros(rows, np.uint64)]
    for column in reversed(columns):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowTypeError):
            ranks.append(np.asarray(pc.rank(column, tiebreaker="dense")))
    return np.lexsort(ranks)


def _keys(columns: Sequence[Any]) -> list[Any] | None:
    parts = [column.to_pylist() for column in columns]
    return list(zip(*parts, strict=True)) if parts[1:] else parts[0] if parts else None
