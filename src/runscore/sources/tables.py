"""Data frames, Arrow tables, datasets and streams, in pieces."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

from runscore.engines.databases import batches_of, is_ibis
from runscore.inputs.numbers import library_of
from runscore.sources.errors import reading
from runscore.sources.job import PIECE_ROWS, Job, Piece
from runscore.sources.progress import Progress
from runscore.support.extras import require_extra

FRAME_ROWS = 1 << 21  # rows that are in memory already need no small pieces


def score_table(source: Any, job: Job, origin: str = "the table") -> Progress:
    with closing(read_table(source, job, origin)) as pieces:
        return Progress.of(pieces, job)


def read_table(source: Any, job: Job, origin: str) -> Generator[Piece, None, None]:
    """Close it, or an error's traceback keeps a database's transaction open."""
    with reading(origin):  # a query or a dataset does its work as it is read
        yield from _pieces(source, job, origin)


def header_of(columns: Iterable[Any], levels: Iterable[Any]) -> list[Any]:
    """A frame's columns, and the named levels of its index that no column hides."""
    header = list(columns)
    return header + [name for name in levels if name is not None and name not in header]


def _pieces(source: Any, job: Job, origin: str) -> Iterator[Piece]:
    library = library_of(source)
    if library == "polars" and hasattr(source, "collect_batches"):
        _require_sound_polars()
        found = job.columns.find(source.collect_schema().names(), origin)
        query = source.select(distinct(found))
        return pieces_of_batches(query.collect_batches(chunk_size=PIECE_ROWS), found, origin)
    if is_ibis(source):
        found = job.columns.find(source.columns, origin)
        return pieces_of_batches(batches_of(source.select(distinct(found))), found, origin)
    if library == "pandas" and hasattr(source, "columns"):
        frame, found = _with_levels(source, job, origin)
        return pieces_of_batches(_slices(frame), found, origin)
    if library and hasattr(type(source), "columns"):
        header = source.schema.names if library == "pyarrow" else source.columns
        found = job.columns.as_named
        if len(set(header)) < len(header) or not found.keys() <= set(header):
            found = job.columns.find(header, origin)
        return pieces_of_batches(_slices(source), found, origin)
    if library == "pyarrow" and hasattr(source, "scanner"):
        return _pieces_of_dataset(source, job)
    if library == "pyarrow" and hasattr(source, "scan_batches"):
        source = source.to_reader()
    if hasattr(source, "__arrow_c_stream__") and not hasattr(source, "dtype"):  # not one column
        stream = require_extra("pyarrow", "files").RecordBatchReader.from_stream(source)
        return pieces_of_batches(stream, job.columns.find(stream.schema.names, origin), origin)
    raise TypeError(
        "score takes paths, a data frame, or an Arrow table, dataset or stream, "
        f"not a {type(source).__name__}"
    )


def _with_levels(frame: Any, job: Job, origin: str) -> tuple[Any, dict[Any, Any]]:
    """A pandas frame in which the wanted levels of the index are columns, and their spellings."""
    columns, wanted = frame.columns, job.columns.as_named
    if columns.nlevels == 1 and columns.is_unique and all(map(columns.__contains__, wanted)):
        return frame, wanted  # to list a header takes pandas long
    found = job.columns.find(header_of(columns, frame.index.names), origin)
    levels = [name for name in distinct(found) if name not in columns]
    return frame.reset_index(levels) if levels else frame, found


def _require_sound_polars() -> None:
    version = require_extra("polars", "files").__version__
    if [int(part) for part in re.findall(r"\d+", version)[:3]] < [1, 37, 1]:
        raise ValueError(
            f"a lazy frame of Polars {version} may end early without an error: "
            "upgrade to 1.37.1 or later, or pass frame.collect()"
        )


def _slices(table: Any) -> Iterable[Any]:
    if len(table) <= FRAME_ROWS:
        return [table]
    rows = getattr(table, "iloc", table)
    return (rows[start : start + FRAME_ROWS] for start in range(0, len(table), FRAME_ROWS))


def distinct(found: dict[Any, Any]) -> list[Any]:
    return list(dict.fromkeys(found.values()))


def _pieces_of_dataset(dataset: Any, job: Job) -> Iterator[Piece]:
    found = job.columns.find(dataset.schema.names, "the dataset")
    times = [found[name] for name in job.columns.of("t") if name in found]
    dataset = require_extra("runscore.sources.int96", "files").in_microseconds(dataset, times)
    scanner = dataset.scanner(
        columns=distinct(found), batch_size=PIECE_ROWS, batch_readahead=2, fragment_readahead=1
    )
    by_file = groupby(
        scanner.scan_batches(), lambda tagged: getattr(tagged.fragment, "path", "the dataset")
    )
    for origin, batches in by_file:
        yield from pieces_of_batches((tagged.record_batch for tagged in batches), found, origin)


def pieces_of_batches(
    batches: Iterable[Any], found: dict[Any, Any], origin: str
) -> Iterator[Piece]:
    """`found` has each wanted name as the batches spell it. Rows count from 0, as in `update`."""
    start = 0
    for batch in filter(len, batches):
        columns = {name: batch[spelled] for name, spelled in found.items()}
        yield Piece(columns, f"{origin}, row", range(start, start + len(batch)))
        start += len(batch)
