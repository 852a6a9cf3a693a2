"""Joins predictions with their labels from another source.

DuckDB does the join, and spills to a temporary folder. Of the predictions it sees only the ids:
their pieces wait in a file, so that each row keeps its types, its order and its place for errors.
"""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runscore.core.accumulator import Accumulator
from runscore.core.engine import state_of
from runscore.inputs.times import as_times
from runscore.sources import cells
from runscore.sources.columns import LABEL_ROLES
from runscore.sources.errors import reading
from runscore.sources.job import NO_LABEL, SKIP_ADVICE, Job, Piece, converting
from runscore.sources.joins import OfLabels, joined, of_labels, of_predictions, repeated_labels
from runscore.sources.keys import join_spellings
from runscore.sources.progress import Progress

Read = Callable[[Job], Iterable[Piece]]

MEMORY_LIMIT = "2GB"
_MOST_THREADS = 4  # each needs a share of that memory
_TIME = pa.timestamp("ns", "UTC")
_MOST_DIGITS = 18  # which always fit in 64 bits
_WHOLE = rf"^(0|-?[1-9]\d{{0,{_MOST_DIGITS - 1}}})$"
_NO_TEXT = pa.scalar("", pa.large_string())
_SPELLINGS = [  # of whole numbers and of times, as different formats and writers have them
    (r"^(-?\d+)\.0+$", r"\1"),
    (r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d(?:\.\d*[1-9])?)\.?0*(?:Z|\+00(?::?00)?)?$", r"\1 \2"),
    (r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1"),
]


def score_joined(read_predictions: Read, read_labels: Read, job: Job) -> Accumulator:
    with TemporaryDirectory(prefix="runscore-") as folder, TemporaryFile(dir=folder) as spool:
        settings: dict[str, Any] = {"temp_directory": folder, "memory_limit": MEMORY_LIMIT}
        settings["preserve_insertion_order"] = False  # which holds rows back from spilling
        settings["threads"] = min(os.cpu_count() or 1, _MOST_THREADS)
        with duckdb.connect(config=settings) as database, reading("the join with the labels"):
            join = _Join(database, spool, job)
            join.take_predictions(read_predictions)
            if not join.lengths:
                raise ValueError("there are no predictions to join with the labels")
            join.take_labels(read_labels)
            join.refuse_repeats()
            filled = join_spellings(Progress.of(join.pieces(), join.job).finish())
            state_of(filled).unpredicted = join.count_unpredicted()
            return filled


class _Join:
    def __init__(self, database: Any, spool: IO[bytes], job: Job) -> None:
        self.job, self._database, self._spool = job, database, spool
        self.lengths: list[int] = []
        """Of the predictions' pieces."""
        self._ids = [f"id_{i}" for i in range(2 * len(job.columns.roles["on"]))]
        self._using = f"USING ({', '.join(self._ids)})"
        self._taken: dict[str, OfLabels] = {}
        self._tables: set[str] = set()
        self._database.execute("SET enable_progress_bar = false")

    def take_predictions(self, read: Read) -> None:
        job = replace(self.job, columns=of_predictions(self.job))
        unseen, start = set(job.columns.optional), 0
        for piece in (piece for piece in read(job) if piece.numbers):
            unseen -= piece.columns.keys() - set(piece.absent)
            self.lengths.append(rows := len(piece.numbers))
            self._insert("predictions", piece, {"place": np.arange(start, start := start + rows)})
            compact = {name: _compact(column) for name, column in piece.columns.items()}
            pickle.dump(replace(piece, columns=compact, as_written=None, text_of=None), self._spool)
        self.job = joined(self.job, unseen)
        taken = (name for name in self.job.columns.of() if isinstance(name, OfLabels))
        self._taken = {f"column_{i}": column for i, column in enumerate(taken)}

    def take_labels(self, read: Read) -> None:
        job = replace(self.job, columns=of_labels(self.job))
        for piece in (piece for piece in read(job) if piece.numbers):
            if piece.flaws and not job.template.blueprint.schema.skips:
                raise ValueError(f"{piece.cite_flaw(min(piece.flaws))}. {SKIP_ADVICE}")
            columns = {field: _typed(job, *taken, piece) for field, taken in self._taken.items()}
            self._insert("labels", piece, columns | {"found": np.ones(len(piece.numbers), bool)})
        if "labels" not in self._tables:
            raise ValueError("the labels have no rows")

    def _insert(self, table: str, piece: Piece, columns: dict[str, Any]) -> None:
        ids = []
        for name in self.job.columns.roles["on"]:
            with converting(piece, name):
                ids += _as_id(piece.columns[name])
        rows = pa.table(dict(zip(self._ids, ids, strict=True)) | columns)
        if table == "labels" and piece.flaws:
            rows = rows.take(np.delete(np.arange(len(rows)), list(piece.flaws)))
        relation = self._database.from_arrow(rows)
        (relation.insert_into if table in self._tables else relation.create)(table)
        self._tables.add(table)

    def refuse_repeats(self) -> None:
        ids, known = ", ".join(self._ids), " AND ".join(f"{id} IS NOT NULL" for id in self._ids)
        query = f"SELECT count(*), {ids} FROM labels WHERE {known} GROUP BY ALL HAVING count(*) > 1"
        for repeat in self._database.sql(f"{query} ORDER BY ALL DESC LIMIT 1").fetchall():
            pairs = zip(repeat[1::2], repeat[2::2], strict=True)
            spelled = [text or str(number) for number, text in pairs]
            raise repeated_labels(self.job.columns.roles["on"], spelled, repeat[0])

    def count_unpredicted(self) -> int:
        query = f"SELECT count(*) FROM labels ANTI JOIN predictions {self._using}"
        return int(self._database.sql(query).fetchall()[0][0])

    def pieces(self) -> Iterator[Piece]:
        """The predictions as they came, each with the columns of its label."""
        query = f"SELECT place, found, {', '.join(self._taken)} FROM predictions LEFT JOIN labels"
        # In one query, the join and the sort would compete for the memory.
        self._database.execute(f"CREATE TABLE joined AS {query} {self._using}")
        relation = self._database.sql("SELECT * FROM joined ORDER BY place")
        self._spool.seek(0)
        for rows in _cut(pa.RecordBatchReader.from_stream(relation), self.lengths):
            piece = pickle.load(self._spool)
            columns = {
                column: rows[field].cast(_TIME) if column.role == "t" else rows[field]
                for field, column in self._taken.items()
            }
            unlabelled = np.flatnonzero(rows["found"].is_null()).tolist()
            flaws = dict.fromkeys(unlabelled, NO_LABEL) | piece.flaws
            yield replace(piece, columns=piece.columns | columns, flaws=flaws)


def _cut(reader: Any, lengths: Iterable[int]) -> Iterator[Any]:
    """A stream's rows, as tables of these lengths."""
    waiting = reader.schema.empty_table()
    for length in lengths:
        while len(waiting) < length:
            waiting = pa.concat_tables([waiting, pa.table(reader.read_next_batch())])
        yield waiting.slice(0, length)
        waiting = waiting.slice(length)


def _compact(column: Any) -> Any:
    """A slice of Arrow's would be pickled with all that it was cut from."""
    if isinstance(column, pa.ChunkedArray):
        return pa.chunked_array(list(map(_compact, column.chunks)), column.type)
    return pa.concat_arrays([column]) if isinstance(column, pa.Array) else column


def _typed(job: Job, role: str, name: Any, piece: Piece) -> Any:
    """A column of the labels, in a type that the database gives back as it was."""
    column = job.column(role, name, piece)
    if role == "t":
        return as_times(column, job.template.blueprint.schema.date_zone)
    return _plain(column) if role in LABEL_ROLES else np.asarray(column, float)


def _plain(column: Any) -> Any:
    column = cells.decoded(cells.as_arrow(column))
    return column.cast(pa.large_string()) if cells.is_text(column) else column


def _as_id(column: Any) -> list[Any]:
    """A whole number and "", or else 0 and the id's text. Numbers join much sooner than text."""
    column = _plain(column)
    with suppress(pa.ArrowInvalid):
        if pa.types.is_integer(column.type) or cells.is_text(column):
            column[:1].cast(pa.int64())  # a cast that fails is slow, as it goes on to the end
            numbers = column.cast(pa.int64())
            is_plain = not cells.is_text(column) or numbers.cast(column.type).equals(column)
            low, high = pc.min_max(numbers).as_py().values()
            if is_plain and low is not None and max(-low, high) < 10**_MOST_DIGITS:
                return [numbers, pa.repeat(_NO_TEXT, len(numbers))]
    text = _spelled(column)
    is_whole = pc.match_substring_regex(text, _WHOLE)
    return [pc.if_else(is_whole, text, "0").cast(pa.int64()), pc.if_else(is_whole, _NO_TEXT, text)]


def _spelled(column: Any) -> Any:
    """Ids as text, so that 7 meets "7", and a date meets its midnight and its spelling."""
    if isinstance(column.type, pa.UuidType):
        column = pa.array([id and str(id) for id in column.to_pylist()], pa.string())
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # in UTC
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column.cast(pa.float64()))
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
        whole = pc.if_else(is_whole, column, None).cast(pa.int64(), safe=False)
        column = pc.coalesce(whole.cast(pa.large_string()), column.cast(pa.large_string()))
    text = cells.unwrapped(column).cast(pa.large_string())
    if pa.types.is_integer(column.type):
        return text
    text = pc.utf8_trim_whitespace(text)
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.utf8_normalize(text, "NFC")
    if any(pc.any(pc.match_substring(text, mark)).as_py() for mark in ".:"):
        for pattern, replacement in _SPELLINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.if_else(pc.equal(text, ""), None, text)
