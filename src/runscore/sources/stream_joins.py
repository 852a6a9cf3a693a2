"""Pairs a stream of predictions with a stream of labels, by Spark's own join."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, NamedTuple

from pyspark.sql.functions import expr, lit

from runscore.engines.dialects import SPARK, CannotLower
from runscore.engines.joins import comparable
from runscore.engines.relations import Column, Relation, opened
from runscore.engines.spark import Spark
from runscore.engines.sql import Writer
from runscore.engines.times import nanoseconds
from runscore.inputs.clock import END_SECOND
from runscore.inputs.times import microseconds
from runscore.sources.columns import Columns
from runscore.sources.job import Job
from runscore.sources.joins import OfLabels, with_labels
from runscore.sources.times import UNITS
from runscore.wrappers.windows import USUAL_AHEAD

_CLOCK = object()  # names the column of times, which the job may not use


class Joined(NamedTuple):
    """A stream of pairs, of halves that have waited in vain, and of tallies of other rows."""

    rows: Any
    names: dict[Any, str]
    """What the stream calls each of the job's columns."""
    job: Job


def join_streams(predictions: Any, labels: Any, job: Job, t: Any, max_wait: timedelta) -> Joined:
    """Waiting is measured by the column `t` of both streams."""
    if t is None:
        raise TypeError(
            "max_wait= needs t=, a column of times in both streams, such as Kafka's timestamp"
        )
    on, spark, clock = job.columns.roles["on"], Spark(predictions), Columns({"t": (t,)})
    job, own, theirs = with_labels(job, predictions.columns, labels.columns)
    own[_CLOCK] = clock.find(predictions.columns, "the stream of predictions")[t]
    theirs[_CLOCK] = clock.find(labels.columns, "the stream of labels")[t]
    sides = opened(spark, predictions, own, "c"), opened(spark, labels, theirs, "d")
    try:
        ids = [
            comparable(sides[0].columns[name], sides[1].columns[OfLabels("on", name)], SPARK)
            for name in on
        ]
        left, right = (
            _side(spark, side, name, own_ids, job)
            for side, name, own_ids in zip(sides, "pl", zip(*ids, strict=True), strict=True)
        )
    except CannotLower as reason:
        raise TypeError(f"cannot join the labels: {reason}. Cast them") from None
    wait = f"{microseconds(max_wait)} microseconds"
    same = " AND ".join(f"p_id{i} = l_id{i}" for i in range(len(on)))
    timely = f"l_time BETWEEN p_time - INTERVAL {wait} AND p_time + INTERVAL {wait}"
    waiting = left.where("p_fit").withWatermark("p_time", wait)
    answers = right.where("l_fit").withWatermark("l_time", wait)
    firsts = answers.dropDuplicatesWithinWatermark([f"l_id{i}" for i in range(len(on))])
    rows = waiting.join(firsts, expr(f"{same} AND {timely}"), "full").drop("p_time", "l_time")
    rows = rows.unionByName(_kept_out(left, right, waiting, answers), allowMissingColumns=True)
    columns = sides[0].columns | sides[1].columns
    return Joined(rows, {name: columns[name].sql for name in job.columns.of()}, job)


def _kept_out(predictions: Any, labels: Any, *watermarked: Any) -> Any:
    """Tallies whose sums count the rows of each stream that never enter the join.

    Those are the unfit rows, and the late ones that Spark drops without a trace. So every row adds
    one, and takes it back if it gets through a step that drops late rows and nothing else.
    """
    marked = [
        rows.selectExpr(f"{side}_time AS time", f"'{side}' AS side", "UUID() AS token")
        for side, rows in zip("pl", watermarked, strict=True)
    ]
    timely = marked[0].union(marked[1]).dropDuplicatesWithinWatermark(["token"])
    tallies = timely.selectExpr("side", "-1 AS tally")
    for side, rows in ("p", predictions), ("l", labels):
        tallies = tallies.union(rows.select(lit(side), lit(1)))
    return tallies


def _side(spark: Spark, side: Relation, name: str, ids: tuple[Column, ...], job: Job) -> Any:
    """With its ids and time. A row is unfit to join without them, and must not move the clock."""
    writer, unit = Writer(SPARK), UNITS.get(job.notation.time_format or "s")
    if unit is None:
        raise CannotLower("the times are not timestamps, dates or plain counts")
    since_1970 = writer.let(nanoseconds(side.columns[_CLOCK], unit, END_SECOND * 10**9, writer))
    moment = f"TIMESTAMP_MICROS({since_1970} DIV 1000)"
    ahead = microseconds(job.template.blueprint.schema.max_ahead or USUAL_AHEAD)
    fit = [f"{moment} <= CURRENT_TIMESTAMP() + INTERVAL {ahead} MICROSECONDS"]
    fit += [f"{id.sql} IS NOT NULL" for id in ids]
    outputs = {column.sql: column.sql for column in side.columns.values()}
    outputs |= {f"{name}_id{i}": id.sql for i, id in enumerate(ids)}
    outputs |= {f"{name}_time": moment, f"{name}_fit": f"COALESCE({' AND '.join(fit)}, FALSE)"}
    return spark.frame(writer.select(list(outputs.values()), side.sql)).toDF(*outputs)


def split_pairs(rows: Any) -> tuple[Any, int, int]:
    """A micro-batch's pairs, and how many predictions and labels are without their other half."""
    alone = [
        f"COUNT_IF({own}_fit AND {other}_fit IS NULL) + "
        f"COALESCE(SUM(IF(side = '{own}', tally, 0)), 0)"
        for own, other in ("pl", "lp")
    ]
    unlabelled, unpredicted = rows.selectExpr(*alone).first()
    return rows.where("p_fit AND l_fit"), unlabelled, unpredicted
