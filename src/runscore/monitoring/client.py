"""Sends a worker's predictions and labels to the process that owns the join."""

from __future__ import annotations

import atexit
import json
import os
import socket as sockets
import threading
import time
import weakref
from collections.abc import Iterable
from typing import Any, Self

from runscore.core.settings import checked
from runscore.inputs.clock import INVALID
from runscore.monitoring import events
from runscore.monitoring.halves import is_plain, to_seconds
from runscore.wrappers.wrapper import require_within

LONGEST_PATH = 103  # bytes, on macOS; Linux allows four more
RETRY_BUSY, RETRY_ABSENT = 0.005, 0.1  # seconds
_SEND_BYTES = 1 << 18
_NO_SIGNAL = getattr(sockets, "MSG_NOSIGNAL", 0)

_encode = json.JSONEncoder(separators=(",", ":"), default=lambda date: date.isoformat()).encode


def socket_address(path: str | os.PathLike[str]) -> str:
    """The absolute path, which still holds after the process changes its folder."""
    if not hasattr(sockets, "AF_UNIX"):
        raise OSError("this platform has no Unix sockets")
    address = os.path.abspath(path)
    if len(os.fsencode(address)) > LONGEST_PATH:
        raise ValueError(f"a socket's path has at most {LONGEST_PATH} bytes: {address} is too long")
    return address


class MonitorClient:
    """Logs to `runscore watch --listen SOCKET`, from any thread, and never waits for it.

    A row is handed to the socket before the call returns. While the watcher is away or behind,
    up to `max_bytes` of rows wait here, and any more are counted in `dropped`.
    """

    def __init__(self, socket: str | os.PathLike[str], max_bytes: int = 16_000_000) -> None:
        self.socket, self.max_bytes = socket_address(socket), checked("max_bytes", max_bytes, int)
        require_within("max_bytes", self.max_bytes, 1, 2**40)
        self._connection: sockets.socket | None = None
        self.start()
        _LIVING.add(self)

    def start(self) -> None:
        """Also for the child of a fork, which leaves the connection and backlog to its parent."""
        self._disconnect()
        self.dropped = 0
        self._backlog = bytearray()
        self._lock = threading.RLock()  # never held while waiting
        self._pumping = False
        self._courier: threading.Thread | None = None

    def log_prediction(
        self, id: Any, y_pred: Any, t: Any = None, key: Any = None, w: Any = None
    ) -> None:
        """As `Monitor.log_prediction`. The watcher counts a bad value as invalid."""
        self._send(_lines("y_pred", id, y_pred, t, key, w))

    def log_label(self, id: Any, y_true: Any, t: Any = None) -> None:
        """As `Monitor.log_label`."""
        self._send(_lines("y_true", id, y_true, t, None, None))

    @property
    def buffered(self) -> int:
        """The number of rows that wait to be sent."""
        return self._backlog.count(b"\n")

    def flush(self, timeout: float = 1.0) -> bool:
        """Wait up to `timeout` seconds for the buffered rows to be sent. True if they all were."""
        deadline = time.monotonic() + timeout
        while self._backlog and time.monotonic() < deadline:
            time.sleep(RETRY_BUSY)
        return not self._backlog

    def close(self, timeout: float = 1.0) -> None:
        """Flush, count what is left as dropped, and disconnect. This is also done at exit."""
        self.flush(timeout)
        with self._lock:
            self.dropped += self.buffered
            self._backlog.clear()
            self._disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<MonitorClient({self.socket!r}): buffered={self.buffered}, dropped={self.dropped}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.socket, self.max_bytes)

    def _send(self, lines: list[bytes]) -> None:
        with self._lock:
            for line in lines:
                if len(self._backlog) + len(line) <= self.max_bytes:
                    self._backlog += line
                else:
                    self.dropped += 1
            if self._courier is None and not self._pump():
                self._courier = threading.Thread(None, self._deliver, "runscore-client")
                self._courier.daemon = True
                try:
                    self._courier.start()
                except RuntimeError:  # no thread is to be had: the next call tries again
                    self._courier = None

    def _deliver(self) -> None:
        """Send the backlog, even if nothing more is logged."""
        while True:
            time.sleep(RETRY_ABSENT if self._connection is None else RETRY_BUSY)
            with self._lock:
                if self._pump():
                    self._courier = None
                    return

    def _pump(self) -> bool:
        """Send what can be sent without waiting. True if nothing is left to do."""
        if self._pumping:  # a signal handler logs, and the call that it interrupted will send
            return True
        self._pumping = True
        try:
            while self._backlog:
                connection = self._connection or self._connect()
                piece = self._backlog[self._sent : self._sent + _SEND_BYTES]
                self._sent += connection.send(piece, _NO_SIGNAL)
                # A line stays until it is sent whole, so that a new connection starts with it.
                whole = self._backlog.rfind(b"\n", 0, self._sent) + 1
                del self._backlog[:whole]
                self._sent -= whole
        except BlockingIOError:
            pass
        except OSError:
            self._disconnect()
        finally:
            self._pumping = False
        return not self._backlog

    def _connect(self) -> sockets.socket:
        connection = sockets.socket(sockets.AF_UNIX)
        try:
            connection.setblocking(False)
            connection.connect(self.socket)
        except OSError:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._sent = None, 0


def _lines(name: str, id: Any, value: Any, t: Any, key: Any, w: Any) -> list[bytes]:
    if is_plain(id):
        return [_line(name, id, events.as_nanoseconds(t), key, w, value)]
    count = 1
    try:
        count = events.count_rows(id) or 1
        rows: Iterable[Any] = zip(*events.split(id, t, key, w, **{name: value}), strict=True)
    except Exception as error:
        return [_refusal(error)] * count
    return [_line(name, *row) for row in rows]


def _line(name: str, id: Any, nanoseconds: int, key: Any, w: Any, value: Any) -> bytes:
    try:
        if nanoseconds == INVALID:
            raise ValueError(events.BAD_TIME)
        fields = {
            "id": id if is_plain(id) else events.as_id(id),
            name: events.as_number(value, name),
            # Stamped here, so that a wait in the buffer does not move the row in time.
            "t": time.time() if nanoseconds == events.NOW else to_seconds(nanoseconds),
        }
        if key is not None:
            fields["key"] = key if is_plain(key) else events.bounded_key(key)
        if w is not None:
            fields["w"] = events.as_weight(w)
        return f"{_encode(fields)}\n".encode()
    except Exception as error:
        return _refusal(error)


def _refusal(error: Exception) -> bytes:
    return f"{_encode({'refused': str(error)[:300]})}\n".encode()


def _restart_all() -> None:
    for client in _LIVING:
        client.start()


@atexit.register
def _close_all() -> None:
    for client in list(_LIVING):
        client.close()


_LIVING: weakref.WeakSet[MonitorClient] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_all)
