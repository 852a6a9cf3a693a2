"""Spark's data frames, classic or through Connect."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from runscore.engines.dialects import SPARK, CannotLower, Kind
from runscore.engines.relations import Column, Relation
from runscore.support.extras import require_extra

_IDS_IN_A_PARTITION = 2**33
_KINDS = {
    **dict.fromkeys(["byte", "short", "integer", "long"], Kind.INTEGER),
    **dict.fromkeys(["float", "double"], Kind.FLOAT),
    **dict.fromkeys(["string", "char", "varchar"], Kind.TEXT),
    "decimal": Kind.DECIMAL,
    "boolean": Kind.BOOLEAN,
    "date": Kind.DATE,
    "timestamp": Kind.INSTANT,
    "timestamp_ntz": Kind.NAIVE,
}


def is_spark(source: object) -> bool:
    return hasattr(type(source), "mapInArrow")


def is_stream(source: Any) -> bool:
    return is_spark(source) and source.isStreaming


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


class Spark:
    dialect = SPARK

    def __init__(self, frame: Any) -> None:
        self._session = frame.sparkSession
        self._frames: dict[str, Any] = {}

    def open(self, table: Any, names: Sequence[str], prefix: str) -> Relation:
        from pyspark.sql.functions import lit

        columns = {
            name: Column(f"{prefix}{i}", _KINDS.get(kind.typeName(), Kind.OTHER), kind)
            for i, name in enumerate(names)
            for kind in [table.schema[name].dataType]
        }
        renamed = (table[_quoted(name)].alias(column.sql) for name, column in columns.items())
        # Spark uncaches a frame that equals a query's parameter. The constant tells them apart.
        self._frames[prefix] = table.select(*renamed, lit(0).alias(f"{prefix}_"))
        return Relation(self, f"SELECT * FROM {{{prefix}}}", columns)

    def frame(self, sql: str) -> Any:
        return self._session.sql(sql, **self._frames)

    def row_number(self, sql: str) -> str:
        """ROW_NUMBER would bring all the rows to one task, so each partition counts its own.

        Spark may cut the partitions anew for the next query. Rows that then do not fit get null.
        """
        if " JOIN " in sql:
            raise CannotLower("an interval without block= needs an order, which Spark's join lacks")
        parts = f"SELECT SPARK_PARTITION_ID() AS part FROM ({sql})"
        sizes = dict(self.frame(parts).groupBy("part").count().collect())
        edges = accumulate((sizes.get(i, 0) for i in range(max(sizes, default=0) + 1)), initial=0)
        edge = f"GET(ARRAY({', '.join(map(str, edges))}), SPARK_PARTITION_ID() + {{}})"
        number = f"{edge.format(0)} + MOD(MONOTONICALLY_INCREASING_ID(), {_IDS_IN_A_PARTITION})"
        return f"TRANSFORM(ARRAY({number}), n -> IF(n < {edge.format(1)}, n, NULL))[0]"

    def fetch(self, sql: str, columns: Sequence[Column]) -> list[Any]:
        frame = self.frame(sql)
        if "GROUP BY" in sql or any(column.type is not None for column in columns):
            return list(frame.toArrow().columns)
        # A few rows of our own numbers come sooner without Arrow.
        arrow, rows = require_extra("pyarrow", "spark"), frame.collect()
        return [arrow.array([row[i] for row in rows]) for i in range(len(columns))]
