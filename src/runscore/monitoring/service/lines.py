"""Cuts a stream that arrives in pieces of any size into whole lines."""

import json
from collections.abc import Iterator

LONGEST_LINE = 1 << 20
PIECE_BYTES = 1 << 16  # what to decode at once; the rows then stay in the cache
TOO_LONG = f"it is longer than the limit of {LONGEST_LINE:,} bytes"


class Cutter:
    """A line that is too long is not held, and comes out as a line that says so."""

    def __init__(self) -> None:
        self._partial: bytearray | None = bytearray()  # None while a long line is passed over

    def take(self, piece: bytes) -> bytes:
        """The lines that these bytes complete. There may be at most `LONGEST_LINE` of them."""
        end = piece.find(b"\n")
        self._extend(piece if end < 0 else piece[:end])
        if end < 0:
            return b""
        last = piece.rfind(b"\n")
        lines = (self.finish() or b"\n") + piece[end + 1 : last + 1]
        self._extend(piece[last + 1 :])
        return lines

    def finish(self) -> bytes:
        """The last line, which may lack a line break."""
        line, self._partial = self._partial, bytearray()
        if line is None:
            return json.dumps({"refused": TOO_LONG}).encode() + b"\n"
        return bytes(line + b"\n") if line else b""

    def _extend(self, part: bytes) -> None:
        if self._partial is not None and len(self._partial) + len(part) <= LONGEST_LINE:
            self._partial += part
        else:
            self._partial = None


def pieces(lines: bytes) -> Iterator[bytes]:
    """Whole lines, about `PIECE_BYTES` at a time."""
    start = 0
    while start < len(lines):
        end = lines.find(b"\n", start + PIECE_BYTES) + 1 or len(lines)
        yield lines[start:end]
        start = end
