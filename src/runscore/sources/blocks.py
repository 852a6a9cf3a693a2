"""A text file as blocks of whole rows, which threads parse side by side in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runscore.sources.ahead import map_ahead
from runscore.sources.searches import count_byte

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 16 << 20
MOST_THREADS = 8
_LONGEST_QUOTE = 4 << 20
_SPARE_BYTES = 1 << 16
ENCODING_ADVICE = (
    "is not UTF-8 text: name its encoding with --encoding (encoding=), such as cp1252 or utf-16"
)

Item = TypeVar("Item")
Parsed = TypeVar("Parsed")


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

    def split(self, at_returns: bool = False) -> list[bytes]:
        """Its lines. For the `csv` module, a carriage return ends one too."""
        return bytes(self.data).splitlines() if at_returns else bytes(self.data).split(b"\n")

    def text_of(self, number: int, at_returns: bool = False) -> str:
        """One line, as a message quotes it."""
        line = self.split(at_returns)[number - self.lines.start]
        return line.rstrip(b"\r").decode(errors="replace")

    def holds(self, pattern: str) -> bool:
        """Arrow searches sooner than `re` does, with no copy, and lets other threads run."""
        offsets = pa.py_buffer(np.array([0, len(self.data)], np.int32))
        whole = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(self.data)])
        return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def read_blocks(
    stream: BufferedReader,
    origin: str,
    first: int = 1,
    quoted: bool = False,
    escape: str | None = None,
) -> Iterator[Block]:
    """Where cells may be `quoted`, a block goes on to the line that closes an open quote."""
    escaped = re.compile(re.escape(escape).encode() + b".") if escape else None

    def count_quotes(data: bytes | memoryview) -> int:
        return count_byte(escaped.sub(b"", data) if escaped else data, b'"') if quoted else 0

    while stream.peek(1):
        # Arrow's pool reuses memory. A new `bytes` for each block costs half as much as parsing it.
        buffer = pa.allocate_buffer(BLOCK_BYTES + _SPARE_BYTES, resizable=True)
        size = stream.readinto(_view(buffer)[:BLOCK_BYTES])
        while escape and _view(buffer)[size - 1] == ord(escape):  # it stays with what it escapes
            if not stream.readinto(_view(buffer)[size : size + 1]):
                break
            size += 1
        quotes, rest = count_quotes(_view(buffer)[:size]), bytearray()
        while line := stream.readline(LONGEST_ROW + 1):
            if len(line) > LONGEST_ROW:
                number = first + count_byte(_view(buffer)[:size], b"\n") + rest.count(b"\n")
                raise ValueError(f"{origin}, line {number}: longer than {LONGEST_ROW >> 20} MB")
            rest += line
            quotes += count_quotes(line)
            if quotes % 2 == 0 or len(rest) > _LONGEST_QUOTE:
                break
        buffer.resize(size + len(rest))
        data = _view(buffer)
        data[size:] = rest
        lines = range(first, first + count_byte(data, b"\n") + (data[-1] != ord("\n")))
        yield Block(data, lines, quotes % 2 == 0, not stream.peek(1))
        first = lines.stop


def _view(buffer: Any) -> memoryview:
    return memoryview(buffer).cast("B")


def parse_ahead(parse: Callable[[Item], Parsed], blocks: Iterable[Item]) -> Iterator[Parsed]:
    """What each block gives, in order."""
    return map_ahead(parse, blocks, min(pa.cpu_count(), MOST_THREADS))
