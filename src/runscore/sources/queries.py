"""Scores a Spark frame or an Ibis table in its own engine, so that only sums travel."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from runscore.core.engine import state_of
from runscore.core.summaries import from_summaries
from runscore.engines.cells import Cells, Outcome
from runscore.engines.databases import Database
from runscore.engines.dialects import CHANGED, CannotLower
from runscore.engines.integers import IntegerSums
from runscore.engines.joins import LABELLED, Join
from runscore.engines.relations import Engine, Relation, opened
from runscore.engines.rows import Rows
from runscore.engines.spark import Spark, is_spark
from runscore.engines.sql import Writer
from runscore.engines.times import Reading, Times
from runscore.sources.clusters import score_spark_columns
from runscore.sources.errors import reading
from runscore.sources.job import NO_LABEL, Job, Piece
from runscore.sources.joins import OfLabels, repeated_labels, with_labels
from runscore.sources.progress import Progress
from runscore.sources.times import SURE_SECONDS, UNITS

_ROWS_FOR_REASONS = 10_000
_log = logging.getLogger("runscore")
# What IEEE 754 takes in its stride, and the limits on a query's size.
_BEYOND_THE_ENGINE = re.compile(
    r"overflow|underflow|out of range|target lists can have|stack depth|expression depth|"
    r"too (complex|deep|large)|max query size|resources exceeded",
    re.IGNORECASE,
)


def score_in_engine(table: Any, labels: Any, job: Job) -> Progress | None:
    """None if the rows of an Ibis table must be read here instead."""
    origin = "the data frame" if is_spark(table) else "the table"
    with reading(origin):
        try:
            engine: Engine = Spark(table) if is_spark(table) else Database(table)
            if labels is None:
                found = job.columns.find(table.columns, origin)
                return score_relation(opened(engine, table, found, "c"), job, origin)
            relation, job, unpredicted = _join(engine, table, labels, job)
            progress = score_relation(relation, job, origin)
        except CannotLower as reason:
            if is_spark(table):
                raise TypeError(f"cannot join the labels: {reason}. Cast them") from None
            log_reason(origin, reason)
            return None
    state_of(progress.accumulator).unpredicted = unpredicted
    return progress


def log_reason(origin: str, reason: CannotLower) -> None:
    _log.warning("Every row of %s passes through Python, since %s", origin, reason)


def score_relation(
    relation: Relation, job: Job, origin: str, log: Callable[[str, CannotLower], None] = log_reason
) -> Progress:
    """What Spark's SQL cannot do is done in Python on its workers."""
    try:
        return _lower(relation, job, origin)
    except CannotLower as reason:
        if not isinstance(relation.engine, Spark):
            raise
        log(origin, reason)
        names = {name: relation.columns[name].sql for name in job.columns.of()}
        return score_spark_columns(relation.engine.frame(relation.sql), names, job)


def _join(engine: Engine, table: Any, labels: Any, job: Job) -> tuple[Relation, Job, int]:
    on = job.columns.roles["on"]
    job, own, theirs = with_labels(job, table.columns, labels.columns)
    pairs = [(name, OfLabels("on", name)) for name in on]
    join = Join(opened(engine, table, own, "c"), opened(engine, labels, theirs, "d"), pairs)
    if repeat := join.repeat():
        raise repeated_labels(on, repeat[:-1], repeat[-1])
    return join.relation(), job, join.count_unpredicted()


def _lower(relation: Relation, job: Job, origin: str) -> Progress:
    blueprint, progress = job.template.blueprint, Progress(job.template)
    with _within_the_engine():
        rows, times = _rows(relation, job)
        ways, invalid = _summarise(rows, times)
        if ways:
            progress.accumulator = from_summaries(job.template, *ways)
            progress.has_scored = bool(len(ways[0].rows))
            state_of(progress.accumulator).skipped = invalid
        if invalid and not progress.has_scored:
            examples = _invalid_rows(rows, job, origin)
            if not blueprint.schema.skips:
                job.feed(job.template.fresh(), examples)
                raise CannotLower(CHANGED)
            progress.find_reasons(examples, job)
    return progress


def _summarise(rows: Rows, times: Times | None) -> Outcome:
    schema = rows.blueprint.schema
    is_one_cell = not (schema.grouped or schema.timed or schema.has_blocks)
    if rows.writer.dialect.prefers_integers and is_one_cell and not rows.weight:
        with suppress(CannotLower), _within_the_engine():
            return Cells(rows, times, IntegerSums).compute()
    return Cells(rows, times).compute()


def _rows(relation: Relation, job: Job) -> tuple[Rows, Times | None]:
    blueprint, roles = job.template.blueprint, job.columns.roles
    time_format = job.notation.time_format
    if blueprint.ordered:
        raise CannotLower("the result depends on the order of rows")
    if job.scales:
        raise CannotLower("the scales of a history are looked up here")
    writer, times = Writer(relation.engine.dialect), None
    if blueprint.schema.timed:
        if time_format and time_format not in UNITS:
            raise CannotLower("the time_format is read here")
        reading = Reading(UNITS.get(time_format or ""), SURE_SECONDS)
        times = Times(relation.columns[roles["t"][0]], reading, blueprint, writer)
    is_timely = f"{times.sql} IS NOT NULL" if times else None
    return Rows(relation, blueprint, roles, writer, is_timely), times


def _invalid_rows(rows: Rows, job: Job, origin: str) -> Piece:
    """Some of them, which the usual checks can then find fault with."""
    columns = rows.relation.columns
    names = job.columns.of() + [LABELLED] * (LABELLED in columns)
    limit = _ROWS_FOR_REASONS if job.template.blueprint.schema.skips else 1
    found = rows.fetch([columns[name] for name in names], limit=limit, where=rows.is_invalid)
    cells = dict(zip(names, found, strict=True))
    labelled = cells.pop(LABELLED).to_pylist() if LABELLED in cells else []
    flaws = {row: NO_LABEL for row, marker in enumerate(labelled) if marker is None}
    return Piece(cells, f"a row of {origin}", range(len(found[0])), flaws=flaws, is_numbered=False)


@contextmanager
def _within_the_engine() -> Iterator[None]:
    """Any other failure, such as a timeout, is no reason to read all the rows."""
    try:
        yield
    except RecursionError:
        raise CannotLower("the formulas are nested too deeply") from None
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, ValueError | CannotLower) or not _BEYOND_THE_ENGINE.search(cause):
            raise
        raise CannotLower(f"the engine reports {cause!r:.200}") from error
