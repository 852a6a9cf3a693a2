"""A client's two ways to a watcher. Each sends lines and learns how many have been taken."""

from __future__ import annotations

import socket
from http.client import HTTPException

from runscore.monitoring.addresses import FIRST_LINE, GREETING, SENDER, Endpoint

SEND_BYTES = 1 << 18
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)


class Outbox:
    """The lines that the watcher has not acknowledged, which follow the `first` that it has."""

    def __init__(self, sender: str) -> None:
        self.sender, self.first, self.lines = sender, 0, bytearray()

    def head(self) -> bytes:
        """Some whole lines from the start."""
        return bytes(self.lines[: self.lines.find(b"\n", SEND_BYTES) + 1 or len(self.lines)])

    def acknowledge(self, total: int) -> int:
        """Let go of the lines up to this total. Returns their size."""
        size = 0
        for _ in range(total - self.first):
            size = self.lines.find(b"\n", size) + 1 or size
        del self.lines[:size]
        self.first = max(self.first, total)
        return size


class SocketLink:
    """It never waits, so a caller can hand its own rows over."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._connection: socket.socket | None = None
        self._sent, self._heard = 0, b""

    def exchange(self, outbox: Outbox) -> None:
        """Send what the socket takes. It raises OSError if the watcher is away."""
        try:
            connection = self._connection or self._connect(outbox)
            while self._sent < len(outbox.lines):
                piece = outbox.lines[self._sent : self._sent + SEND_BYTES]
                self._sent += connection.send(piece, _NO_SIGNAL)
        except BlockingIOError:
            pass
        except OSError:
            self.close()
            raise

    def listen(self, outbox: Outbox) -> None:
        """Read the watcher's acknowledgements, each the total of lines that it has taken."""
        try:
            while self._connection is not None:
                if not (heard := self._connection.recv(1 << 16)):
                    raise ConnectionResetError("the watcher has closed the connection")
                *totals, self._heard = (self._heard + heard).split(b"\n")
                if totals and totals[-1].isdigit():
                    self._sent -= outbox.acknowledge(int(totals[-1]))
        except BlockingIOError:
            pass
        except OSError:
            self.close()

    def _connect(self, outbox: Outbox) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.setblocking(False)
            connection.connect(self._path)
            greeting = b"%s %s %d\n" % (GREETING, outbox.sender.encode(), outbox.first)
            connection.send(greeting, _NO_SIGNAL)
        except OSError:
            connection.close()
            raise
        self._connection = connection
        return connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._sent, self._heard = None, 0, b""


def post(endpoint: Endpoint, sender: str, first: int, lines: bytes) -> None:
    """It raises OSError unless the watcher has taken the lines."""
    headers = {"Content-Type": "application/jsonl", SENDER: sender, FIRST_LINE: str(first)}
    try:
        status, answer = endpoint.request("POST", "/events", lines, headers)
    except HTTPException as error:
        raise OSError(f"no answer: {error!r:.200}") from None
    if status != 200:
        raise OSError(f"the watcher answered {status}: {answer[:200].decode(errors='replace')}")
