"""The lines that came since the last checkpoint, in a file of SQLite."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

_SETUP = """
pragma locking_mode = exclusive;
pragma page_size = 16384;
pragma journal_mode = wal;
pragma synchronous = full;
pragma secure_delete = off;
create table if not exists identity (name text);
create table if not exists reading (only integer primary key, fields text);
create table if not exists entries (number integer primary key, time, sender, first, lines, crc);
"""
_DAMAGED = "it is damaged: delete it to start without its lines"


class Entry(NamedTuple):
    time: int
    sender: str | None
    first: int
    """How many of the sender's lines came before these."""
    lines: bytes

    def checksum(self) -> int:
        """SQLite checks its log, but not the rows of its main file."""
        return zlib.crc32(self.lines, zlib.crc32(ascii(self[:-1]).encode()))


class Journal:
    """One thread may use it at a time. A checkpoint notes its `name` and the `last` number."""

    def __init__(self, path: Path) -> None:
        self.path, self.last = path, 0
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        with self._translating():
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._database.executescript(_SETUP)
            (self.name,) = self._database.execute("select max(name) from identity").fetchone()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            reason = str(error) if isinstance(error, sqlite3.Error) else _DAMAGED
            raise OSError(0, reason, os.fspath(self.path)) from None

    def start_anew(self) -> int:
        """Returns the number of entries that it had."""
        self.name = secrets.token_hex(8)
        with self._translating():
            dropped = self._database.execute("delete from entries").rowcount
            self._database.execute("delete from identity")
            self._database.execute("insert into identity values (?)", [self.name])
        return dropped

    def read_by(self, fields: dict[str, str], number: int) -> None:
        """Note how lines are read. The entries after this one must have been read so too."""
        query = "select fields from reading where exists (select * from entries where number > ?)"
        with self._translating():
            for (text,) in self._database.execute(query, [number]).fetchall():
                _require_same(_fields_in(text), fields)
            self._database.execute("replace into reading values (1, ?)", [json.dumps(fields)])

    def after(self, number: int) -> Iterator[Entry]:
        """The entries that a checkpoint lacks."""
        self.last = number
        query = "select * from entries where number > ? order by number"
        with self._translating():
            for own, *stored, checksum in self._database.execute(query, [number]):
                if own != self.last + 1:
                    raise sqlite3.DatabaseError(
                        "it goes on from a later state than this one: delete it to start without"
                    )
                entry = Entry(*stored)
                if not isinstance(entry.lines, bytes) or entry.checksum() != checksum:
                    raise sqlite3.DatabaseError(_DAMAGED)
                self.last = own
                yield entry

    def append(self, entry: Entry) -> None:
        """Once this returns, the entry is on the disk. If it raises, there is no entry."""
        with self._translating():
            self._database.execute(
                "insert into entries values (?,?,?,?,?,?)",
                (self.last + 1, *entry, entry.checksum()),
            )
        self.last += 1

    def trim(self, number: int, most: int) -> bool:
        """Delete some of the entries up to this one. True if there may be more."""
        oldest = "select number from entries where number <= ? order by number limit ?"
        with self._translating():
            query = f"delete from entries where number in ({oldest})"
            return self._database.execute(query, [number, most]).rowcount == most

    def close(self) -> None:
        self._database.close()


def _fields_in(text: Any) -> dict[str, str]:
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError):
        raise sqlite3.DatabaseError(_DAMAGED) from None


def _require_same(earlier: dict[str, str], fields: dict[str, str]) -> None:
    for role, field in fields.items():
        if earlier.get(role) != field:
            then = repr(earlier[role]) if role in earlier else "not read"
            raise ValueError(
                f"the last watcher ended with lines that only its journal has, and for which "
                f"{role} was {then}, not {field!r}. Run it once with the earlier options, stop it "
                "with Ctrl-C or SIGTERM, and then change them"
            )
