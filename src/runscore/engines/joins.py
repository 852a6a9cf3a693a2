"""Joins predictions with their labels, where both are in one engine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from runscore.engines.dialects import CannotLower, Dialect, Kind
from runscore.engines.relations import Column, Relation
from runscore.engines.sql import Writer

LABELLED = object()
"""Names the column of a join that is null for a prediction without a label."""
_NUMBERS = {Kind.INTEGER, Kind.FLOAT, Kind.DECIMAL}


class Join:
    """`on` has each id's name in the predictions and in the labels."""

    def __init__(self, predictions: Relation, labels: Relation, on: Sequence[tuple[Any, Any]]):
        self._predictions, self._labels, self._engine = predictions, labels, labels.engine
        pairs = [(predictions.columns[own], labels.columns[theirs]) for own, theirs in on]
        ids = [comparable(*pair, self._engine.dialect) for pair in pairs]
        self._ids = [label for _, label in ids]
        self._condition = " AND ".join(f"{own.sql} = {label.sql}" for own, label in ids)

    def relation(self) -> Relation:
        """Each prediction, with its label's columns."""
        marker = Column(self._engine.dialect.fold("labelled"), Kind.INTEGER)
        return Relation(
            self._engine,
            f"SELECT p.*, l.* FROM ({self._predictions.sql}) AS p LEFT JOIN "
            f"(SELECT *, 1 AS labelled FROM ({self._labels.sql}) AS s) AS l ON {self._condition}",
            self._predictions.columns | self._labels.columns | {LABELLED: marker},
        )

    def repeat(self) -> list[Any]:
        """An id that several labels have, and then their number. Empty if there is none."""
        asked = [*self._ids, Column("COUNT(*)", Kind.INTEGER)]
        found = self._engine.fetch(
            f"SELECT {', '.join(f'{column.sql} AS o{i}' for i, column in enumerate(asked))} "
            f"FROM ({self._labels.sql}) AS l "
            f"WHERE {' AND '.join(f'{column.sql} IS NOT NULL' for column in self._ids)} "
            f"GROUP BY {', '.join(str(i) for i in range(1, len(asked)))} "
            "HAVING COUNT(*) > 1 LIMIT 1",
            asked,
        )
        return [value for column in found for value in column.to_pylist()]

    def count_unpredicted(self) -> int:
        (found,) = self._engine.fetch(
            f"SELECT COUNT(*) AS o0 FROM ({self._labels.sql}) AS l LEFT JOIN "
            f"(SELECT *, 1 AS predicted FROM ({self._predictions.sql}) AS s) AS p "
            f"ON {self._condition} WHERE predicted IS NULL",
            [Column("COUNT(*)", Kind.INTEGER)],
        )
        return int(found[0].as_py())


def comparable(own: Column, label: Column, dialect: Dialect) -> tuple[Column, Column]:
    """Two ids in forms that are equal whatever the engine's collation and its rules for casts."""
    kinds = {own.kind, label.kind}
    if Kind.TEXT in kinds and kinds <= {Kind.TEXT, Kind.INTEGER, Kind.DATE}:
        text = dialect.exact_text.format(f"CAST({{}} AS {dialect.string})")
        a, b = (Column(f"NULLIF(TRIM({text.format(c.sql)}), '')", Kind.TEXT) for c in (own, label))
        return a, b
    if len(kinds) > 1 and not kinds <= _NUMBERS:
        raise CannotLower(f"the ids are of different types, {own.type} and {label.type}")
    return _beside(own, label, dialect), _beside(label, own, dialect)


def _beside(column: Column, other: Column, dialect: Dialect) -> Column:
    """An engine would pair NaN with NaN, and round a long integer to meet a float."""
    sql, number = column.sql, Writer(dialect).number
    if column.kind is Kind.FLOAT and other.kind is Kind.INTEGER:
        is_whole = f"ABS({sql}) < {number(2**63)} AND {sql} = FLOOR({sql})"
        return Column(f"CASE WHEN {is_whole} THEN CAST({sql} AS BIGINT) END", Kind.INTEGER)
    if column.kind in (Kind.FLOAT, Kind.DECIMAL):
        return column._replace(sql=f"CASE WHEN {sql} <= {number(math.inf)} THEN {sql} END")
    return column
