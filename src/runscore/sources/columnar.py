"""Parquet, Feather and Arrow's stream format, whose columns have types of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from io import BufferedReader
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from runscore.sources.ahead import read_ahead
from runscore.sources.cells import is_text
from runscore.sources.job import PIECE_ROWS, Job, Piece
from runscore.sources.tables import distinct, pieces_of_batches


def read_parquet(path: str, job: Job, optional: Collection[Any]) -> Iterator[tuple[Piece, float]]:
    """Each piece, with the share of the file that has been read."""
    with pa.OSFile(path) as source:
        metadata = pq.read_metadata(source)
        schema = metadata.schema.to_arrow_schema()
        found = _find(schema, path, job, optional)
        labels = (schema.field(found[name]) for name in job.columns.labels if name in found)
        reader = pq.ParquetFile(
            source,
            metadata=metadata,
            read_dictionary=[field.name for field in labels if is_text(field)],
            buffer_size=1 << 20,  # with no pre-buffering, a row group is never in memory whole
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # in nanoseconds, Spark's 9999-12-31 wraps to 1816
        )
        batches = reader.iter_batches(PIECE_ROWS, columns=distinct(found))
        for piece in pieces_of_batches(read_ahead(batches), found, path):
            yield piece, (piece.numbers[-1] + 1) / metadata.num_rows


def read_feather(path: str, job: Job, optional: Collection[Any]) -> Iterator[tuple[Piece, float]]:
    """Each piece, with the share of the file that has been read."""
    with pa.OSFile(path) as source:
        schema = pa.ipc.open_file(source).schema
        found = _find(schema, path, job, optional)
        fields = list(map(schema.get_field_index, distinct(found)))
        reader = pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(included_fields=fields))
        count = reader.num_record_batches
        pieces = pieces_of_batches(map(reader.get_batch, range(count)), found, path)
        for done, piece in enumerate(pieces, 1):
            yield piece, done / count


def read_arrow_stream(
    stream: BufferedReader, origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    reader = pa.ipc.open_stream(stream)
    return pieces_of_batches(reader, _find(reader.schema, origin, job, optional), origin)


def _find(schema: Any, origin: str, job: Job, optional: Collection[Any]) -> dict[Any, Any]:
    found = job.columns.find(schema.names, origin, optional)
    for name in found.values():
        _refuse_periods(schema.field(name), origin)
    return found


def _refuse_periods(field: Any, origin: str) -> None:
    """Until pandas has registered their type, periods read as bare numbers."""
    unregistered = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if getattr(field.type, "extension_name", unregistered) == "pandas.period":
        raise ValueError(
            f"{origin}: column {field.name!r} holds pandas periods: save it as times or as text"
        )
