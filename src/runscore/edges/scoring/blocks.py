"""A text file as blocks of whole rows, which threads parse side by side in bounded memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from io import BufferedReader
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from runscore.edges.scoring.job import Piece

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 16 << 20
MOST_THREADS = 8
ENCODING_ADVICE = (
    "is not UTF-8 text: name its encoding with --encoding (encoding=), such as cp1252 or utf-16"
)


class Block(NamedTuple):
    data: bytes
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
    while data := stream.read(BLOCK_BYTES):
        parts, added = [data], 0
        quotes = _count(data, b'"') if quoted else 0
        while line := stream.readline(LONGEST_ROW + 1):
            if len(line) > LONGEST_ROW:
                number = first + sum(part.count(b"\n") for part in parts)
                raise ValueError(f"{origin}, line {number}: longer than {LONGEST_ROW >> 20} MB")
            parts.append(line)
            added += len(line)
            quotes += line.count(b'"') if quoted else 0
            if quotes % 2 == 0 or added > BLOCK_BYTES:
                break
        data = b"".join(parts)
        lines = range(first, first + _count(data, b"\n") + (not data.endswith(b"\n")))
        yield Block(data, lines, quotes % 2 == 0, not stream.peek(1))
        first = lines.stop


def _count(data: bytes, byte: bytes) -> int:
    """Several times faster than `bytes.count`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte[0])) if byte in data else 0


def parse_ahead(parse: Callable[[Block], Piece], blocks: Iterable[Block]) -> Iterator[Piece]:
    """Each block's piece, in order."""
    threads = min(pa.cpu_count(), MOST_THREADS)
    pending: deque[Future[Piece]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(parse, block))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
