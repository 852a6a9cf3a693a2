"""Ibis's tables. Ibis connects, and writes the SQL of a user's table and its columns' names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from runscore.engines.dialects import BY_BACKEND, CannotLower, Kind
from runscore.engines.postgres import as_arrow, postgres_cursor
from runscore.engines.relations import Column, Relation
from runscore.support.extras import require_extra

BATCH_ROWS = 1 << 16
_KINDS = {
    "is_boolean": Kind.BOOLEAN,
    "is_integer": Kind.INTEGER,
    "is_floating": Kind.FLOAT,
    "is_decimal": Kind.DECIMAL,
    "is_string": Kind.TEXT,
    "is_uuid": Kind.TEXT,
    "is_date": Kind.DATE,
}
_TYPES = {Kind.INTEGER: "int64", Kind.FLOAT: "float64", Kind.TEXT: "string"}


def is_ibis(source: object) -> bool:
    return type(source).__module__.startswith("ibis.") and hasattr(type(source), "columns")


class Database:
    def __init__(self, table: Any) -> None:
        self.backend = table.get_backend()
        if self.backend.name not in BY_BACKEND:
            raise CannotLower(f"the arithmetic of {self.backend.name} is not known to be exact")
        self.dialect = BY_BACKEND[self.backend.name]

    def open(self, table: Any, names: Sequence[str], prefix: str) -> Relation:
        if table.get_backend() is not self.backend:
            raise CannotLower("the tables are in different databases")
        columns = {
            name: Column(self.dialect.fold(f"{prefix}{i}"), _kind_of(kind), kind)
            for i, name in enumerate(names)
            for kind in [table.schema()[name]]
        }
        renamed = table.select(**{column.sql: table[name] for name, column in columns.items()})
        return Relation(self, _as_sql(renamed), columns)

    def fetch(self, sql: str, columns: Sequence[Column]) -> list[Any]:
        if self.backend.name == "postgres":  # Ibis's cursor would keep the query to one core
            with postgres_cursor(self.backend) as cursor:
                return as_arrow(cursor.execute(sql, prepare=False).fetchall(), cursor.description)
        schema = {
            self.dialect.fold(f"o{i}"): _TYPES.get(column.kind) or column.type.copy(nullable=True)
            for i, column in enumerate(columns)
        }
        return list(self.backend.sql(sql, schema=schema).to_pyarrow().columns)

    def row_number(self, sql: str) -> str:
        return f"ROW_NUMBER() OVER ({self.dialect.any_order}) - 1"


def _kind_of(kind: Any) -> Kind:
    if not kind.is_timestamp():
        return next((own for test, own in _KINDS.items() if getattr(kind, test)()), Kind.OTHER)
    if (kind.scale or 0) > 6:
        return Kind.FINE_INSTANT if kind.timezone else Kind.FINE_NAIVE
    return Kind.INSTANT if kind.timezone else Kind.NAIVE


def batches_of(table: Any) -> Iterator[Any]:
    """All of a table's rows, as Arrow's batches. A transaction may be open until it is closed."""
    backend, arrow = table.get_backend(), require_extra("pyarrow", "sql")
    if backend.name == "duckdb":  # Ibis 12 cannot stream from DuckDB 2
        yield from arrow.RecordBatchReader.from_stream(backend.con.sql(_as_sql(table)))
    elif backend.name == "postgres":  # nor read a NUMERIC of any scale
        sql = _as_sql(table)
        with postgres_cursor(backend, "runscore") as cursor:
            cursor.execute(sql)
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield arrow.record_batch(as_arrow(rows, cursor.description), list(table.columns))
    else:
        yield from table.to_pyarrow_batches(chunk_size=BATCH_ROWS)


def _as_sql(table: Any) -> str:
    """A query that the table's database can run without Ibis."""
    backend, operations = table.get_backend(), require_extra("ibis.expr.operations", "sql")
    if backend.name == "postgres":  # Ibis calls money a decimal, but it comes as text like $1.50
        decimals = [name for name, kind in table.schema().items() if kind.is_decimal()]
        table = table.cast(dict.fromkeys(decimals, "decimal"))
    if table.op().find((operations.InMemoryTable, operations.ScalarUDF, operations.AggUDF)):
        backend.execute(table.limit(0).count())  # Ibis creates these when it first runs a query
    return str(backend.compile(table))
