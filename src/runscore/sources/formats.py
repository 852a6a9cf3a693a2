"""Tells a file's format by its first bytes, and hands it to that format's reader."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Collection, Iterator
from io import BufferedReader
from typing import Any

import pyarrow as pa

from runscore.sources.blocks import read_blocks
from runscore.sources.columnar import read_arrow_stream, read_feather, read_parquet
from runscore.sources.delimited import read_delimited
from runscore.sources.job import Job, Piece
from runscore.sources.json_lines import read_json_lines
from runscore.sources.streams import buffered, decompressed

_READ_FROM_THE_END = {b"PAR1": ("Parquet", read_parquet), b"ARROW1\0": ("Feather", read_feather)}
_ARROW_STREAM = b"\xff\xff\xff\xff"
_NOT_READ = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a workbook or a zip archive",
    rb"7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": "an archive",
    rb"FEA1\0": "in Feather's first version",
    rb"ORC[\0-\x08\n\x11]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3\0|(?s:.{8})DUCK[^ -~]": "a database",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or NetCDF file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"(RDX\d\n)?X\n\0": "R's own data",
    rb"%PDF-": "a PDF",
}
_COMMENTS = re.compile(rb"(\s*(#|//).*\n)*\s*")


def read_pieces(
    file: BufferedReader, origin: str, job: Job, optional: Collection[Any]
) -> Iterator[tuple[Piece, float]]:
    """Each piece, with the share of the file that has been read."""
    stream = decompressed(file)
    head = stream.peek()
    for signature, (name, read) in _READ_FROM_THE_END.items():
        if head.startswith(signature):
            if not stream.seekable():
                advice = "give the file's name" if stream is file else "decompress it"
                raise ValueError(f"{origin} is {name}, which is read from its end: {advice}")
            yield from read(origin, job, optional)
            return
    for pattern, kind in _NOT_READ.items():
        if re.match(pattern, head):
            raise ValueError(f"{origin} is {kind}: save its table as CSV or Parquet")
    size = os.path.getsize(origin) if file.seekable() else 0
    read_in_order = read_arrow_stream if head.startswith(_ARROW_STREAM) else _read_text
    for piece in read_in_order(stream, origin, job, optional):
        yield piece, file.tell() / size if size else 0


def _read_text(
    stream: BufferedReader, origin: str, job: Job, optional: Collection[Any]
) -> Iterator[Piece]:
    if codecs.lookup(job.notation.encoding).name != "utf-8":
        source = pa.PythonFile(stream, "r")
        stream = buffered(pa.transcoding_input_stream(source, job.notation.encoding, "utf-8"))
    if stream.peek().startswith(codecs.BOM_UTF8):
        stream.read(len(codecs.BOM_UTF8))
    if not (head := stream.peek()):
        raise ValueError(f"{origin} is empty")
    content = _COMMENTS.sub(b"", head, count=1)
    if re.match(rb"\[\s*\{", content):
        raise ValueError(f"{origin} is a JSON array, not JSON Lines: jq -c '.[]' converts it")
    if re.match(rb'\{\s*\n\s*"', content):
        raise ValueError(f"{origin} is indented JSON, not JSON Lines: jq -c . converts it")
    if content.startswith(b"{"):
        first_line = 1 + stream.read(len(head) - len(content)).count(b"\n")
        return read_json_lines(read_blocks(stream, origin, first_line), origin, job, optional)
    blocks = read_blocks(stream, origin, quoted=True, escape=job.notation.escape)
    return read_delimited(blocks, origin, job, optional)
