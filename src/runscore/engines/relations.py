"""Rows in an engine, and the way to run SQL on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from runscore.core.summaries import Floats, Integers
from runscore.engines.dialects import Dialect, Kind


class Column(NamedTuple):
    """A column by the name that we gave it, or any SQL that is to be fetched."""

    sql: str
    kind: Kind
    type: Any = None
    """As the engine's library has it, for a column of the user's."""


class Engine(Protocol):
    """One for each kind of table: `spark.py` and `databases.py`."""

    dialect: Dialect

    def open(self, table: Any, names: Sequence[str], prefix: str) -> Relation:
        """These columns of a table, under names that start with the prefix."""

    def fetch(self, sql: str, columns: Sequence[Column]) -> list[Any]:
        """The columns of a query's result, as Arrow's."""

    def row_number(self, sql: str) -> str:
        """An expression that numbers the rows of a query from 0, in their order, or gives null."""


@dataclass(frozen=True)
class Relation:
    engine: Engine
    sql: str
    columns: dict[Any, Column]


def opened(engine: Engine, table: Any, found: Mapping[Any, str], prefix: str) -> Relation:
    """`found` has each wanted name as the table spells it."""
    relation = engine.open(table, list(dict.fromkeys(found.values())), prefix)
    return replace(relation, columns={name: relation.columns[found[name]] for name in found})


def as_floats(column: Any) -> Floats:
    """With NaN for null."""
    return np.asarray(column.cast("float64"))


def as_integers(column: Any, missing: int = 0) -> Integers:
    return np.asarray(column.cast("int64").fill_null(missing))
