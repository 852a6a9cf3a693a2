"""Where a watcher's lines come from: standard input, or a Unix socket.

Each source is a context manager that reads in a thread of its own, so that a slow terminal or a
checkpoint never holds the writers up. It calls `on_end` with None when its input ends, or with
the error that stopped it. Once it is left, it feeds nothing more.
"""

from __future__ import annotations

import errno
import itertools
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from runscore.monitoring.client import socket_address
from runscore.monitoring.lines import PIECE_BYTES, Feed

MakeFeed = Callable[[str], Feed]
OnEnd = Callable[[Exception | None], None]
_POLL = 0.05  # seconds


def _start(work: Callable[[], None], on_end: OnEnd) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except Exception as error:
            on_end(error)
        else:
            on_end(None)

    thread = threading.Thread(target=run, name="runscore-source", daemon=True)
    thread.start()
    return thread


@contextmanager
def reading(descriptor: int, make_feed: MakeFeed, on_end: OnEnd) -> Iterator[None]:
    feed, feeding, stopped = make_feed("standard input"), threading.Lock(), threading.Event()

    def read() -> None:
        while piece := os.read(descriptor, PIECE_BYTES):
            with feeding:
                if stopped.is_set():
                    return
                feed.take(piece)
        with feeding:
            if not stopped.is_set():
                feed.end_line()

    _start(read, on_end)
    try:
        yield
    finally:
        stopped.set()
        with feeding:  # a read cannot be interrupted, so only the piece in hand is waited for
            pass


@contextmanager
def listening(path: Path, make_feed: MakeFeed, on_end: OnEnd) -> Iterator[None]:
    address = Path(socket_address(path))
    _clear_away(address)
    with ExitStack() as stack:
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        try:
            listener.bind(os.fspath(address))
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        server = _Server(listener, stack.enter_context(selectors.DefaultSelector()), make_feed)
        try:
            address.chmod(0o600)  # nobody can connect before `listen`
            listener.listen(socket.SOMAXCONN)
            thread = _start(server.serve, on_end)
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
        self, listener: socket.socket, selector: selectors.BaseSelector, make_feed: MakeFeed
    ) -> None:
        self.stopped = threading.Event()
        self._listener, self._selector = listener, selector
        self._feeds = (make_feed(f"connection {number}") for number in itertools.count(1))
        self._open: dict[socket.socket, Feed] = {}

    def serve(self) -> None:
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        while not self.stopped.is_set():
            for ready, _ in self._selector.select(_POLL):
                if ready.data is None:
                    self._accept()
                else:
                    self._receive(ready.data)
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
                self._open[connection] = next(self._feeds)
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
        if piece:
            self._open[connection].take(piece)
            return
        self._open.pop(connection).end_line()
        self._selector.unregister(connection)
        connection.close()
