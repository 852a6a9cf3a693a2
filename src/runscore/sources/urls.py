"""A database's table by its URL. Nothing is written there, and no message shows a password."""

from __future__ import annotations

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

from runscore.engines.postgres import postgres_cursor
from runscore.sources.errors import reading
from runscore.support.extras import require_extra

_USER_AND_PASSWORD = re.compile(r"://[^:/]*:(.*)@", re.DOTALL)
_SECRET_OPTION = re.compile(r"[?&][^=&]*(?:pass|pwd|secret|token|key|sig)[^=&]*=([^&]*)", re.I)
_SCHEMA_ON_THE_PATH = """
    SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = to_regclass(quote_ident(%s))"""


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
    """`name` may start with a schema, and that with a catalog. Each may be in double quotes.

    As in SQL, a query in brackets may stand for a table.
    """
    if name.startswith("("):
        return table_of_query(backend, f"SELECT * FROM {name} AS named")
    try:
        with reading(f"the table {name!r}"):
            *place, own = next(csv.reader([name], delimiter=".")) or [""]
            database = tuple(place) if place[1:] else "".join(place) or _schema_of(backend, own)
            return backend.table(own, database=database)
    except ValueError as error:
        if type(error.__cause__).__name__ == "TableNotFound":
            raise ValueError(f"the database has no table {name!r}") from None
        raise


def _schema_of(backend: Any, table: str) -> str | None:
    """Ibis would look only in the first schema of PostgreSQL's search path."""
    if backend.name != "postgres":
        return None
    with postgres_cursor(backend) as cursor:
        found = cursor.execute(_SCHEMA_ON_THE_PATH, [table]).fetchone()
    return str(found[0]) if found else None


def table_of_query(backend: Any, query: str) -> Any:
    with reading("the query"):
        query = _one_statement(query, backend)
        types = _describe(backend, f"SELECT * FROM (\n{query}\n) AS query LIMIT 0")
        if types is None:
            return backend.sql(query)
        for name, count in Counter(name for name, _ in types).items():
            if count > 1:
                raise ValueError(f"the query has {count} columns named {name!r}")
        as_type = backend.compiler.type_mapper.from_string
        return backend.sql(query, schema={name: as_type(kind) for name, kind in types})


def _one_statement(query: str, backend: Any) -> str:
    """Without the final semicolon and any comment after it, so that it can be a subquery."""
    from sqlglot import TokenType, tokenize

    tokens = tokenize(query, backend.dialect)
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        query = query[: tokens.pop().start]
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise ValueError("the query has several statements: give one SELECT")
    return query


def _describe(backend: Any, query: str) -> list[tuple[str, str]] | None:
    """Each column's name and type, where Ibis would create a view to learn them, or fail."""
    if backend.name == "postgres":
        with postgres_cursor(backend) as cursor:
            columns = cursor.execute(query, prepare=True).description
            # CHAR(n) is text. So are a database's own types, such as enums, which show as numbers.
            return [(c.name, re.sub(r"^(\d+|bpchar.*)$", "text", c.type_display)) for c in columns]
    if backend.name == "duckdb":
        relation = backend.con.sql(query)
        return list(zip(relation.columns, map(str, relation.types), strict=True))
    if backend.name == "clickhouse":
        return [row[:2] for row in backend.con.query(f"DESCRIBE ({query})").result_rows]
    return None
