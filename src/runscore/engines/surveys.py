"""Gives each row some aggregates of its own cell, by a join within the query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runscore.engines.relations import Column
from runscore.engines.sql import Writer


class Source(NamedTuple):
    """A query of rows, its columns, and the SQL that some names stand for in it."""

    sql: str
    columns: list[str]
    given: dict[str, str]


def surveyed(
    writer: Writer, base: Source, by: Sequence[Column], survey: Mapping[str, str], over: Source
) -> Source:
    """`base`, where each name of the survey stands for its aggregate, or for 0 if that is null.

    The aggregates are taken `over` the same rows, which may have had a survey before.
    """
    keys, first = [column.sql for column in by], len(base.columns)
    added = {name: f"g{i}" for i, name in enumerate(survey, first)}
    rows = writer.select([*keys, *base.columns], base.sql, given=base.given)
    cells = writer.select([*keys, *survey.values()], over.sql, groups=len(keys), given=over.given)
    kept = [f"r.o{i} AS {name}" for i, name in enumerate(base.columns, len(keys))]
    kept += [f"COALESCE(g.o{i}, 0) AS {name}" for i, name in enumerate(added.values(), len(keys))]
    same = " AND ".join(writer.dialect.same.format(f"r.o{i}", f"g.o{i}") for i in range(len(keys)))
    join = f"LEFT JOIN ({cells}) AS g ON {same}" if keys else f"CROSS JOIN ({cells}) AS g"
    sql = f"SELECT {', '.join(kept)} FROM ({rows}) AS r {join}"
    return Source(sql, [*base.columns, *added.values()], base.given | added)
