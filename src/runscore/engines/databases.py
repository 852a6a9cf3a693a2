"""Ibis's tables. Ibis connects, and writes the SQL of a user's table and its columns' names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from runscore.engines.dialects import BY_BACKEND, CannotLower, Kind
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
        narrow = table.select(**{column.sql: table[name] for name, column in columns.items()})
        # Only this makes the tables that Ibis holds in memory, and its functions, known to SQL.
        self.backend._run_pre_execute_hooks(narrow)  # noqa: SLF001
        return Relation(self, self.backend.compile(narrow), columns)

    def fetch(self, sql: str, columns: Sequence[Column]) -> list[Any]:
        if self.backend.name == "postgres":  # Ibis's cursor would keep the query to one core
            with postgres_cursor(self.backend) as cursor:
                return _as_arrow(cursor.execute(sql, prepare=False).fetchall(), cursor.description)
        schema = {
            self.dialect.fold(f"o{i}"): _TYPES.get(column.kind) or column.type.copy(nullable=True)
            for i, column in enumerate(columns)
        }
        return list(self.backend.sql(sql, schema=schema).to_pyarrow().columns)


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
        backend._run_pre_execute_hooks(table)  # noqa: SLF001
        yield from arrow.RecordBatchReader.from_stream(backend.con.sql(backend.compile(table)))
    elif backend.name == "postgres":  # nor read a NUMERIC of any scale
        with postgres_cursor(backend, "runscore") as cursor:
            cursor.execute(backend.compile(table))
            while rows := cursor.fetchmany(BATCH_ROWS):
                yield arrow.record_batch(_as_arrow(rows, cursor.description), list(table.columns))
    else:
        yield from table.to_pyarrow_batches(chunk_size=BATCH_ROWS)


@contextmanager
def postgres_cursor(backend: Any, name: str = "") -> Iterator[Any]:
    """A failure leaves the user's own transaction as it was. With a name, rows come bit by bit."""
    with backend.con.transaction(force_rollback=True), backend.con.cursor(name) as cursor:
        backend.con.execute("SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO")
        yield cursor


def _as_arrow(rows: list[tuple[Any, ...]], description: Sequence[Any]) -> list[Any]:
    columns = zip(*rows, strict=True) if rows else [()] * len(description)
    kinds = (column.type_display.partition("(")[0] for column in description)
    return list(map(_as_array, columns, kinds))


def _as_array(values: Sequence[Any], kind: str) -> Any:
    """A column of PostgreSQL's, with the values that its own SQL works on."""
    arrow = require_extra("pyarrow", "sql")
    if kind == "bpchar":  # the padding of a CHAR(n) is no part of it
        return arrow.array([text and text.rstrip(" ") for text in values])
    if kind == "numeric":
        values = [None if number is None or number.is_nan() else number for number in values]
        try:
            return arrow.array(values)
        except (arrow.ArrowInvalid, TypeError):  # Arrow has 76 digits, and no infinity
            return arrow.array([None if number is None else float(number) for number in values])
    return arrow.array(values, arrow.float32() if kind == "float4" else None)
