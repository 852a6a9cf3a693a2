"""A database's table by its URL. Nothing is written there, and no message shows a password."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

from runscore.engines.databases import postgres_cursor
from runscore.sources.errors import reading
from runscore.support.extras import require_extra

_USER_AND_PASSWORD = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
_SECRET_OPTION = re.compile(r"[?&][^=&]*(?:pass|pwd|secret|token|key|sig)[^=&]*=([^&]*)", re.I)


def is_url(source: str) -> bool:
    return "://" in source


def without_secrets(text: str, url: str) -> str:
    """A password that lacks its escapes may come back in pieces, as a host or a port."""
    found = _USER_AND_PASSWORD.findall(url) + _SECRET_OPTION.findall(url)
    forms = {form for each in found for form in (each, unquote(each), unquote_plus(each))}
    forms |= {piece for each in found for piece in re.split("[@/?#:]", each)}
    for secret in sorted(filter(None, forms), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text, flags=re.IGNORECASE)
    return text


@contextmanager
def connected(url: str) -> Iterator[Any]:
    """Ibis's backend for a URL."""
    ibis = require_extra("ibis", "sql")
    try:
        with reading("the database"):
            backend = ibis.connect(url, **_harmless_options(url))
        try:
            if backend.name == "postgres":
                backend.con.read_only = True
            yield backend
        finally:
            with suppress(Exception):  # the server may have gone
                backend.disconnect()
    except (ValueError, TypeError) as error:
        raise ValueError(without_secrets(str(error), url)) from None


def _harmless_options(url: str) -> dict[str, Any]:
    scheme, _, place = url.partition("://")
    path = place.partition("?")[0]
    if scheme == "sqlite" and not os.path.isfile(path):  # it would be created
        raise ValueError(f"there is no database at {path}")
    if scheme == "duckdb" and path not in ("", ":memory:"):
        return {"read_only": True}
    return {"create_object_udfs": False} if scheme == "snowflake" else {}


def table_named(backend: Any, name: str) -> Any:
    """`name` may start with a schema, and that with a catalog."""
    *place, own = name.split(".")
    database = tuple(place) if place[1:] else "".join(place) or None
    try:
        with reading(f"the table {name!r}"):
            return backend.table(own, database=database)
    except ValueError as error:
        if type(error.__cause__).__name__ == "TableNotFound":
            raise ValueError(f"the database has no table {name!r}") from None
        raise


def table_of_query(backend: Any, query: str) -> Any:
    query = query.strip().removesuffix(";")
    with reading("the query"):
        types = _describe(backend, f"SELECT * FROM (\n{query}\n) AS query LIMIT 0")
        if types is None:
            return backend.sql(query)
        if len(dict(types)) < len(types):
            raise ValueError("the query has several columns of one name")
        as_type = backend.compiler.type_mapper.from_string
        return backend.sql(query, schema={name: as_type(kind) for name, kind in types})


def _describe(backend: Any, query: str) -> list[tuple[str, str]] | None:
    """Each column's name and type, where Ibis would create a view to learn them, or fail."""
    if backend.name == "postgres":
        with postgres_cursor(backend) as cursor:
            columns = cursor.execute(query, prepare=True).description
            # The types that a database has defined for itself, such as enums, come as text.
            return [
                (c.name, "text" if c.type_display.isdigit() else c.type_display) for c in columns
            ]
    if backend.name == "duckdb":
        relation = backend.con.sql(query)
        return list(zip(relation.columns, map(str, relation.types), strict=True))
    if backend.name == "clickhouse":
        return [row[:2] for row in backend.con.query(f"DESCRIBE ({query})").result_rows]
    return None
