"""A text file as blocks of whole rows, which threads parse side by side in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from runscore.sources.ahead import map_ahead
from runscore.sources.job import Piece

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 16 << 20
MOST_THREADS = 8
_LONGEST_QUOTE = 4 << 20
_SPARE_BYTES = 1 << 16
ENCODING_ADVICE = (
    "is not UTF-8 text: name its encoding with --encoding (encoding=), such as cp1252 or utf-16"
)


class Block(NamedTuple):
    data: memoryview
    lines: range
    """The numbers of its lines in the file."""
    closed: bool
    """Whether its quotes come in pairs."""
    is_last: bool

    def after(self, lines: list[bytes]) -> Block:
        """The block without its first lines."""
        numbers = range(self.lines.start + len(lines), self.lines.stop)
        return self._replace(data=self.data[sum(map(len, lines)) :], lines=numbers)


def read_blocks(stream: BufferedReader, origin: str, quoted: bool) -> Iterator[Block]:
    """Where cells may be `quoted`, a block goes on to the line that closes an open quote."""
    first = 1
    while stream.peek(1):
        # Arrow's pool reuses memory. A new `bytes` for each block costs half as much as parsing it.
        buffer = pa.allocate_buffer(BLOCK_BYTES + _SPARE_BYTES, resizable=True)
        size = stream.readinto(_view(buffer)[:BLOCK_BYTES])
        quotes, rest = _count(_view(buffer)[:size], b'"') if quoted else 0, bytearray()
        while line := stream.readline(LONGEST_ROW + 1):
            if len(line) > LONGEST_ROW:
                number = first + _count(_view(buffer)[:size], b"\n") + rest.count(b"\n")
                raise ValueError(f"{origin}, line {number}: longer than {LONGEST_ROW >> 20} MB")
            rest += line
            quotes += line.count(b'"') if quoted else 0
            if quotes % 2 == 0 or len(rest) > _LONGEST_QUOTE:
                break
        buffer.resize(size + len(rest))
        data = _view(buffer)
        data[size:] = rest
        lines = range(first, first + _count(data, b"\n") + (data[-1] != ord("\n")))
        yield Block(data, lines, quotes % 2 == 0, not stream.peek(1))
        first = lines.stop


def _view(buffer: Any) -> memoryview:
    return memoryview(buffer).cast("B")


def _count(data: memoryview, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0]))


def parse_ahead(parse: Callable[[Block], Piece], blocks: Iterable[Block]) -> Iterator[Piece]:
    """Each block's piece, in order."""
    return map_ahead(parse, blocks, min(pa.cpu_count(), MOST_THREADS))
