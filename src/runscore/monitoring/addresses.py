"""Where a watcher is, and what its clients and it agree on."""

from __future__ import annotations

import os
import re
import socket
from typing import Any
from urllib.parse import urlsplit

SENDER = "Idempotency-Key"
FIRST_LINE = "Runscore-Lines-Before"
GREETING = b"runscore"
"""On a socket, `runscore SENDER LINES_BEFORE` starts a stream whose lines are acknowledged."""
TOKEN_VARIABLE = "RUNSCORE_TOKEN"
LONGEST_PATH = 103  # bytes, on macOS; Linux allows four more


def as_url(address: str | os.PathLike[str]) -> str | None:
    """The URL that an address means, or None if it is a path. `host:port` is HTTP."""
    if isinstance(address, str) and re.fullmatch(r"(\[[^/]+\]|[^/:]*):\d+", address):
        return f"http://{'127.0.0.1' * address.startswith(':')}{address}"
    return address if isinstance(address, str) and "://" in address else None


def socket_address(path: str | os.PathLike[str]) -> str:
    """The absolute path, which still holds after the process changes its folder."""
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this platform has no Unix sockets")
    address = os.path.abspath(path)
    if len(os.fsencode(address)) > LONGEST_PATH:
        raise ValueError(f"a socket's path has at most {LONGEST_PATH} bytes: {address} is too long")
    return address


def is_sender(name: str) -> bool:
    return 0 < len(name) <= 200 and name.isascii() and name.isprintable()


def find_token(given: str | None = None) -> str | None:
    """The token that is given, or else the environment's."""
    token = (os.environ.get(TOKEN_VARIABLE, "") if given is None else given).strip()
    if (token or given is not None) and not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token must be one word of ASCII")
    return token or None


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


class Endpoint:
    """A connection that is made when it is needed. It follows no redirect, to keep its token."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 30.0) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise ValueError("a URL must be http://host:port or https://..., with no user in it")
        if not re.fullmatch(r"[!-~]+", url):
            raise ValueError("a URL must be ASCII, without spaces")
        self.host, self._parts, self._timeout = parts.hostname, parts, timeout
        self.port = (443 if parts.scheme == "https" else 80) if parts.port is None else parts.port
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._connection: Any = None

    def request(
        self, method: str, route: str, body: bytes | None, headers: dict[str, str]
    ) -> tuple[int, bytes]:
        """`route` is added to the URL's path, unless that ends with it."""
        # Not at the top: with TLS and mail headers, it would slow the start of every watcher.
        from http.client import HTTPConnection, HTTPException, HTTPSConnection

        kind = HTTPSConnection if self._parts.scheme == "https" else HTTPConnection
        connection = self._connection or kind(self.host, self.port, timeout=self._timeout)
        self._connection, path = connection, self._parts.path
        path = path.rstrip("/").removesuffix(route) + route if route else path or "/"
        target = f"{path}?{self._parts.query}" if self._parts.query else path
        try:
            connection.request(method, target, body, self._headers | headers)
            response = connection.getresponse()
            answer = response.read() if method == "GET" else response.read(1 << 16)
        except (OSError, HTTPException):
            self.close()
            raise
        if not response.isclosed():
            self.close()
        return response.status, answer

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
