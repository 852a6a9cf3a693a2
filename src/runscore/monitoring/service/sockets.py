"""Lines from a Unix socket. Those of a client that greets are acknowledged, and count once."""

from __future__ import annotations

import errno
import itertools
import os
import re
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from runscore.monitoring.addresses import GREETING, socket_address
from runscore.monitoring.joining.decoded import count_lines
from runscore.monitoring.service.inbox import Inbox
from runscore.monitoring.service.lines import PIECE_BYTES, Cutter
from runscore.monitoring.service.threads import OnEnd, start

_POLL = 0.05  # seconds
_GREETING = re.compile(GREETING + rb" ([!-~]{1,200}) (\d{1,15})\n")


@dataclass
class _Stream:
    origin: str
    cutter: Cutter = field(default_factory=Cutter)
    sender: str | None = None
    done: int = 0
    unsaid: bytes = b""
    """What is left of an acknowledgement that the socket did not take whole."""
    told: int = 0


@contextmanager
def listening(path: Path, inbox: Inbox, on_end: OnEnd) -> Iterator[None]:
    address = Path(socket_address(path))
    _clear_away(address)
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            listener.bind(os.fspath(address))
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        server = _Server(listener, stack.enter_context(selectors.DefaultSelector()), inbox)
        try:
            address.chmod(0o600)  # nobody can connect before `listen`
            listener.listen(socket.SOMAXCONN)
            thread = start(server.serve, on_end)
            stack.callback(thread.join)
            stack.callback(server.stopped.set)
            yield
        finally:
            address.unlink(missing_ok=True)


def _clear_away(address: Path) -> None:
    """Remove the socket that a killed watcher left, and nothing else."""
    if not address.is_socket():
        if address.exists():
            raise OSError(errno.EEXIST, "it exists and is not a socket", os.fspath(address))
        return
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if probe.connect_ex(os.fspath(address)) != errno.ECONNREFUSED:
            raise OSError(errno.EADDRINUSE, "another process listens there", os.fspath(address))
    address.unlink()


class _Server:
    def __init__(
        self, listener: socket.socket, selector: selectors.BaseSelector, inbox: Inbox
    ) -> None:
        self.stopped = threading.Event()
        self._listener, self._selector = listener, selector
        self._inbox = inbox
        self._streams = (_Stream(f"connection {number}") for number in itertools.count(1))
        self._open: dict[socket.socket, _Stream] = {}
        self._owed: set[socket.socket] = set()

    def serve(self) -> None:
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        while not self.stopped.is_set():
            for ready, _ in self._selector.select(_POLL):
                if ready.data is None:
                    self._accept()
                else:
                    self._receive(ready.data)
            for connection in list(self._owed):
                self._acknowledge(connection)
        # From here a client's writes fail, so it keeps its rows; what it wrote before is read.
        self._accept()
        while self._open:
            connection = next(iter(self._open))
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
            while connection in self._open:
                self._receive(connection)
            self._accept()

    def _accept(self) -> None:
        try:
            while True:
                connection, _ = self._listener.accept()
                connection.setblocking(True)
                self._open[connection] = next(self._streams)
                self._selector.register(connection, selectors.EVENT_READ, connection)
        except BlockingIOError:
            pass
        except OSError:  # out of descriptors: the others wait in the backlog, and lose nothing
            time.sleep(_POLL)

    def _receive(self, connection: socket.socket) -> None:
        try:
            piece = connection.recv(PIECE_BYTES)
        except ConnectionError:
            piece = b""
        stream = self._open[connection]
        if piece:
            is_open = self._take(stream, stream.cutter.take(piece))
        else:  # a client sends half a line again
            self._take(stream, b"" if stream.sender else stream.cutter.finish())
            is_open = False
        if stream.sender:
            self._acknowledge(connection)
        if not is_open:
            del self._open[connection]
            self._owed.discard(connection)
            self._selector.unregister(connection)
            connection.close()

    def _take(self, stream: _Stream, lines: bytes) -> bool:
        if not (stream.done or stream.sender) and (greeting := _GREETING.match(lines)):
            stream.sender, stream.done = greeting[1].decode(), int(greeting[2])
            lines = lines[greeting.end() :]
        is_taken = self._inbox.insist(
            self.stopped, lines, stream.origin, stream.done, stream.sender
        )
        stream.done += is_taken * count_lines(lines)
        return is_taken

    def _acknowledge(self, connection: socket.socket) -> None:
        """Never wait for a client that does not read, and never give up on one."""
        stream = self._open[connection]
        if not stream.unsaid and stream.told < stream.done:
            stream.unsaid, stream.told = b"%d\n" % stream.done, stream.done
        try:
            stream.unsaid = stream.unsaid[connection.send(stream.unsaid, socket.MSG_DONTWAIT) :]
        except BlockingIOError:
            pass
        except OSError:  # it has gone, but what it wrote is still to be read
            stream.unsaid = b""
        is_owed = stream.unsaid or stream.told < stream.done
        (self._owed.add if is_owed else self._owed.discard)(connection)
