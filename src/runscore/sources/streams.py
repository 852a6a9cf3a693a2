"""A file's bytes as they were before compression, however slowly a pipe delivers them."""

from __future__ import annotations

import io
import os
import re
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from runscore.sources.errors import reading
from runscore.support.extras import require_extra

STANDARD_INPUT = "-"
_HEAD_BYTES = 1 << 16
_LARGEST_EMPTY = 512  # a compressor's header and footer, with the name that gzip may store

# Standard input and the parts of a Hive table have no suffix, so the first bytes tell.
_COMPRESSION = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
)


class _Patient(io.RawIOBase):
    """Waits for all the bytes that it is asked for, so that a pause never passes for the end."""

    def __init__(self, source: Any) -> None:
        self._source, self._ended = source, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, size = memoryview(buffer).cast("B"), 0
        while size < len(view) and not self._ended:
            if (count := self._source.readinto(view[size:])) is None:
                select.select([self._source], [], [])
            else:
                size, self._ended = size + count, count == 0
        return size


def buffered(source: Any) -> io.BufferedReader:
    """A stream whose `peek` shows the whole head of the source."""
    return io.BufferedReader(_Patient(source), _HEAD_BYTES)


@contextmanager
def opened(file: str) -> Iterator[io.BufferedReader]:
    """Only a regular file's stream is seekable."""
    if file == STANDARD_INPUT:
        yield buffered(sys.stdin.buffer)
        return
    with open(file, "rb", _HEAD_BYTES) as stream:
        yield stream if os.path.isfile(file) else buffered(stream)  # type: ignore[misc]


def decompressed(stream: io.BufferedReader) -> io.BufferedReader:
    if not (signature := _COMPRESSION.match(stream.peek())):
        return stream
    if signature.lastgroup == "xz":  # the one that Arrow lacks
        import lzma

        return buffered(lzma.LZMAFile(stream))
    arrow = require_extra("pyarrow", "files")
    return buffered(arrow.CompressedInputStream(stream, signature.lastgroup))


def is_empty(file: str) -> bool:
    """Whether a file has no bytes, or is the compressed form of none."""
    if not 0 < (size := os.path.getsize(file)) <= _LARGEST_EMPTY:
        return size == 0
    with opened(file) as stream, reading(file):
        return not decompressed(stream).peek()
