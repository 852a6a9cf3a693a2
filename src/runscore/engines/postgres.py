"""Reads PostgreSQL's rows through psycopg, with the values that its own SQL works on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

from runscore.support.extras import require_extra

# Python has no infinite times. These lie outside the valid years, so their rows are invalid too.
_ENDS = {
    "date": (date.min, date.max),
    "timestamp": (datetime.min, datetime.max),
    "timestamptz": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
}


@contextmanager
def postgres_cursor(backend: Any, name: str = "") -> Iterator[Any]:
    """A failure leaves the user's own transaction as it was. With a name, rows come bit by bit."""
    with backend.con.transaction(force_rollback=True), backend.con.cursor(name) as cursor:
        backend.con.execute("SET LOCAL extra_float_digits = 3; SET LOCAL DateStyle = ISO")
        for kind in _ENDS:
            cursor.adapters.register_loader(kind, _loader_with_ends(kind))
        yield cursor


@cache
def _loader_with_ends(kind: str) -> type:
    from psycopg import adapters, pq
    from psycopg.adapt import Loader

    usual: Any = adapters.get_loader(adapters.types[kind].oid, pq.Format.TEXT)
    ends = dict(zip((b"-infinity", b"infinity"), _ENDS[kind], strict=True))

    class WithEnds(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._load = usual(oid, context).load

        def load(self, data: Any) -> Any:
            return ends.get(bytes(data)) or self._load(data)

    return WithEnds


def as_arrow(rows: list[tuple[Any, ...]], description: Sequence[Any]) -> list[Any]:
    """The columns of a cursor's rows."""
    columns = zip(*rows, strict=True) if rows else [()] * len(description)
    kinds = (column.type_display.partition("(")[0] for column in description)
    return list(map(_as_array, columns, kinds))


def _as_array(values: Sequence[Any], kind: str) -> Any:
    arrow = require_extra("pyarrow", "sql")
    if kind == "bpchar":  # the padding of a CHAR(n) is no part of it
        return arrow.array([text and text.rstrip(" ") for text in values])
    if kind in ("inet", "cidr") or kind.endswith("range"):  # Arrow has no such types
        return arrow.array([None if value is None else str(value) for value in values])
    if kind == "numeric":
        values = [None if number is None or number.is_nan() else number for number in values]
        try:
            return arrow.array(values)
        except (arrow.ArrowInvalid, TypeError):  # Arrow has 76 digits, and no infinity
            return arrow.array([None if number is None else float(number) for number in values])
    return arrow.array(values, arrow.float32() if kind == "float4" else None)
