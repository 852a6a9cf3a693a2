"""The blocks of an interval without `block=`: aligned spans of the rows' times or positions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from runscore.core.summaries import Integers
from runscore.engines.dialects import CannotLower, Kind
from runscore.engines.relations import Column
from runscore.engines.rows import Rows
from runscore.engines.surveys import Source, surveyed

SPANS_OF_TIMES = 256  # finer than the blocks, as times come in bursts
SPANS_OF_ROWS = 128
FEWEST_SPANS = 8


class TooFewSpans(CannotLower):
    """Some group or bucket has most of its rows in one place."""


def cut_into_spans(
    rows: Rows, source: Source, by: Sequence[Column], place: str, most: int
) -> tuple[Source, list[Column]]:
    """Cuts the range of `place` in each group. The columns are a span's start and its length."""
    writer = rows.writer
    two, length = writer.number(2), writer.let("the length of a span")
    counted = f"CASE WHEN {rows.counts} THEN CAST({place} AS {writer.dialect.double}) END"
    least = f"GREATEST((MAX({counted}) - MIN({counted})) / {writer.number(most)}, 1)"
    power_of_two = f"CAST(POWER({two}, CEIL(LN({least}) / LN({two}))) AS BIGINT)"
    step = f"NULLIF({length}, 0)"
    start = f"{place} - MOD(MOD({place}, {step}) + {step}, {step})"
    columns = [Column(start, Kind.INTEGER), Column(length, Kind.INTEGER)]
    return surveyed(writer, source, by, {length: power_of_two}, source), columns


def require_spans(owners: Sequence[Any], rows: Integers) -> None:
    """Each cell is a span of its owner, which is a group and a bucket, and has so many rows."""
    spans, totals = Counter(owners), Counter[Any]()
    for owner, count in zip(owners, rows.tolist(), strict=True):
        totals[owner] += count
    if any(spans[owner] < min(FEWEST_SPANS, count / 2) for owner, count in totals.items()):
        raise TooFewSpans("a group's rows lie in too few places for an interval without block=")
