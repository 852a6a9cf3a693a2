"""Scoring files: each is opened, handed to its format's reader, and streamed."""

from __future__ import annotations

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from runscore.metrics.accumulator import Accumulator
from runscore.sources.ahead import read_ahead
from runscore.sources.blocks import read_blocks
from runscore.sources.columns import plain
from runscore.sources.delimited import read_delimited
from runscore.sources.job import PIECE_ROWS, Job, Piece
from runscore.sources.json_lines import read_json_lines
from runscore.sources.keys import join_spellings
from runscore.sources.paths import STANDARD_INPUT, StrPath, list_files, partitions_of
from runscore.sources.tables import pieces_of_batches

# Standard input and the parts of a Hive table have no suffix, so the first bytes tell the format.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Progress = Callable[[int, float | None], None]
"""Is told the number of rows read, and their share of the whole where that is known."""


def score_files(paths: Iterable[StrPath], job: Job, progress: Progress | None = None) -> Any:
    files = list_files(paths)
    sizes = [os.path.getsize(file) if os.path.isfile(file) else 0 for file in files]
    accumulator: Accumulator = job.template.fresh()
    rows, done, whole = 0, 0, sum(sizes) if all(sizes) else 0
    for file, size in zip(files, sizes, strict=True):
        with closing(_read_file(file, job)) as pieces:
            for piece, share in pieces:
                job.feed(accumulator, piece)
                rows += len(piece.numbers)
                if progress:
                    progress(rows, (done + share * size) / whole if whole else None)
        done += size
    return join_spellings(accumulator)


def _read_file(file: str, job: Job) -> Generator[tuple[Piece, float], None, None]:
    """Each piece, with the share of the file that has been read."""
    folders = {plain(name): value for name, value in partitions_of(file).items()}
    constants = {name: folders[plain(name)] for name in job.columns.of() if plain(name) in folders}
    is_input = file == STANDARD_INPUT
    origin = "standard input" if is_input else file
    stream: Any
    with nullcontext(sys.stdin.buffer) if is_input else open(file, "rb") as stream:
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        read = _read_parquet if stream.peek(4).startswith(_PARQUET) else _read_text
        try:
            for piece, share in read(stream, origin, job, constants):
                added = {
                    name: _repeated(value, len(piece.numbers))
                    for name, value in constants.items()
                    if name not in piece.columns
                }
                yield replace(piece, columns=piece.columns | added), share
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ValueError(f"{origin} cannot be read: {error}") from error


def _repeated(value: str | None, rows: int) -> Any:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), pa.array([value], pa.string()))


def _read_parquet(
    stream: Any, origin: str, job: Job, optional: Collection[Any]
) -> Iterator[tuple[Piece, float]]:
    if stream.name != origin or not stream.seekable():
        raise ValueError(f"{origin} is Parquet, which is read from its end: give the file's name")
    with pa.OSFile(origin) as source:
        metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
        found = job.columns.find(schema.names, origin, optional)
        for name in found.values():
            _refuse_periods(schema.field(name), origin)
        reader = pq.ParquetFile(
            source,
            metadata=metadata,
            read_dictionary=[found[name] for name in job.columns.labels if name in found],
            buffer_size=1 << 20,  # with no pre-buffering, a row group is never in memory whole
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 wraps to 1816
        )
        batches = reader.iter_batches(PIECE_ROWS, columns=list(dict.fromkeys(found.values())))
        for piece in pieces_of_batches(read_ahead(batches), found, origin):
            yield piece, (piece.numbers[-1] + 1) / metadata.num_rows


def _refuse_periods(field: Any, origin: str) -> None:
    """Until pandas has registered their type, periods read as bare numbers."""
    unregistered = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", unregistered) == "pandas.period":
        raise ValueError(
            f"{origin}: column {field.name!r} holds pandas periods: save it as times or as text"
        )


def _read_text(
    file: Any, origin: str, job: Job, optional: Collection[Any]
) -> Iterator[tuple[Piece, float]]:
    stream, size = file, os.path.getsize(origin) if os.path.isfile(origin) else 0
    if file.peek(4).startswith(_WORKBOOKS):
        raise ValueError(f"{origin} is a workbook or a zip archive: save its table as CSV")
    for signature, compression in _COMPRESSIONS.items():
        if file.peek(4).startswith(signature):
            stream = io.BufferedReader(pa.CompressedInputStream(file, compression))
    if codecs.lookup(job.notation.encoding).name != "utf-8":
        source = pa.PythonFile(stream, "r")
        stream = io.BufferedReader(
            pa.transcoding_input_stream(source, job.notation.encoding, "utf-8")
        )
    if stream.peek(3).startswith(codecs.BOM_UTF8):
        stream.read(3)
    if re.match(rb"\s*\[\s*\{", stream.peek(1)):
        raise ValueError(f"{origin} is a JSON array, not JSON Lines: jq -c '.[]' converts it")
    is_json = stream.peek(1).lstrip().startswith(b"{")
    blocks = read_blocks(stream, origin, quoted=not is_json)
    if (first := next(blocks, None)) is None:
        raise ValueError(f"{origin} is empty")
    read = read_json_lines if is_json else read_delimited
    for piece in read(first, blocks, origin, job, optional):
        yield piece, file.tell() / size if size else 0
