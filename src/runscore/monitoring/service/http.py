"""A watcher's HTTP server: it takes events, and serves the page, the metrics and the state."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import tempfile
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

from aiohttp import web

from runscore.monitoring.addresses import FIRST_LINE, SENDER, is_sender
from runscore.monitoring.service.drawing import Drawings, Page
from runscore.monitoring.service.dumping import Dump
from runscore.monitoring.service.inbox import Inbox

LARGEST_BODY = 16 << 20
QUEUE_BYTES = 128 << 20
BODY_SECONDS = 30
MOST_FAULTS = 10  # in an answer
_RETRY = {"Retry-After": "1"}
_BEARER = {"WWW-Authenticate": "Bearer"}
_SAFE = {"X-Content-Type-Options": "nosniff", "Cross-Origin-Resource-Policy": "same-origin"}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Routes:
    """`expose` gives the text for Prometheus, and its type."""

    def __init__(
        self, inbox: Inbox, token: str | None, page: Page, expose: Callable[[], tuple[bytes, str]]
    ) -> None:
        self._inbox, self._token, self._expose = inbox, token, expose
        self._queued, self._fault = 0, ""
        self._page, self._drawings = page, Drawings(inbox, page, lambda: self._fault)
        self.writer = ThreadPoolExecutor(1, "runscore-events")
        self._dumping = asyncio.Lock()

    def application(self) -> web.Application:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            try:
                self._admit(request)
            except web.HTTPUnauthorized:
                if request.path == "/" and "text/html" in request.headers.get("Accept", ""):
                    return self._html(self._page.locked.encode(), 401, _BEARER)
                raise
            return await handler(request)

        async def protect(request: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(_SAFE)

        application = web.Application(middlewares=[guard], client_max_size=LARGEST_BODY)
        application.on_response_prepare.append(protect)
        application.router.add_get("/", self._live_page)
        application.router.add_post("/events", self._events)
        application.router.add_get("/metrics", self._metrics)
        application.router.add_get("/state", self._state, allow_head=False)
        application.router.add_get("/health", self._health)
        return application

    def _admit(self, request: web.Request) -> None:
        """Browsers say where a request comes from. Another site's name may point at loopback."""
        headers = request.headers
        is_foreign = "Origin" in headers and headers["Origin"].partition("://")[2] != request.host
        if headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            is_foreign |= (request.method, headers.get("Sec-Fetch-Dest")) != ("GET", "document")
        if is_foreign:
            raise web.HTTPForbidden(text="pages of other sites may not use this server\n")
        if request.path == "/health":
            return
        if self._token is None:
            if not is_loopback(_host_in(request.host)):
                raise web.HTTPForbidden(text="without a token, use a loopback address\n")
            return
        scheme, _, given = headers.get("Authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.encode(errors="replace"), self._token.encode())
        if not (is_right and scheme.lower() == "bearer"):
            advice = "send the token, as Authorization: Bearer TOKEN\n"
            raise web.HTTPUnauthorized(text=advice, headers=_BEARER)

    async def _events(self, request: web.Request) -> web.Response:
        sender, first = request.headers.get(SENDER), request.headers.get(FIRST_LINE, "0")
        if not (sender is None or is_sender(sender)):
            raise web.HTTPBadRequest(text=f"{SENDER} must be 1 to 200 characters of ASCII\n")
        if not (first.isascii() and first.isdecimal() and len(first) < 16):
            raise web.HTTPBadRequest(text=f"{FIRST_LINE} must be a whole number\n")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise web.HTTPUnsupportedMediaType(text="send the lines without compression\n")
        size = LARGEST_BODY if request.content_length is None else request.content_length
        if size > LARGEST_BODY:
            raise web.HTTPRequestEntityTooLarge(LARGEST_BODY, size)
        if self._queued + size > QUEUE_BYTES:
            raise web.HTTPTooManyRequests(text="the queue is full: try again\n", headers=_RETRY)
        self._queued += size
        try:
            return await self._take(request, sender, int(first))
        finally:
            self._queued -= size

    async def _take(self, request: web.Request, sender: str | None, first: int) -> web.Response:
        try:
            lines = await asyncio.wait_for(request.read(), BODY_SECONDS)
        except (TimeoutError, ConnectionError):
            raise web.HTTPRequestTimeout from None
        lines += b"" if lines.endswith(b"\n") or not lines else b"\n"
        arguments = lines, f"a request from {request.remote}", first, sender
        try:
            faults = await asyncio.wrap_future(self.writer.submit(self._inbox.take, *arguments))
        except OSError as error:
            self._fault = f"cannot write the journal: {error.strerror}"
            self._inbox.complain(self._fault)
            raise web.HTTPServiceUnavailable(text=f"{self._fault}\n", headers=_RETRY) from None
        self._fault = ""
        errors = [{"line": line - first, "error": reason} for line, reason in faults[:MOST_FAULTS]]
        return web.json_response({"invalid": len(faults), "errors": errors})

    async def _live_page(self, request: web.Request) -> web.Response:
        if (drawn := await self._drawings.latest()) is None:
            advice = "cannot draw the page: the watcher's standard error says why\n"
            raise web.HTTPServiceUnavailable(text=advice, headers=_RETRY)
        return self._html(drawn, 200, {})

    def _html(self, body: bytes, status: int, headers: dict[str, str]) -> web.Response:
        own = {
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": f"{self._page.policy}; frame-ancestors 'none'",
            "Cache-Control": "no-store",
        }
        return web.Response(body=body, status=status, headers=own | headers)

    async def _metrics(self, request: web.Request) -> web.Response:
        page, kind = await asyncio.to_thread(self._expose)
        return web.Response(body=page, headers={"Content-Type": kind})

    async def _state(self, request: web.Request) -> web.StreamResponse:
        with tempfile.TemporaryFile() as file:
            try:
                async with self._dumping:
                    await asyncio.to_thread(lambda: Dump(self._inbox, file).is_done(wait=True))
            except OSError as error:
                raise web.HTTPServiceUnavailable(text=f"{error}\n", headers=_RETRY) from None
            response = web.StreamResponse(headers={"Content-Type": "application/json"})
            response.content_length = file.seek(0, 2)
            file.seek(0)
            await response.prepare(request)
            while piece := file.read(1 << 18):
                await response.write(piece)
            return response

    async def _health(self, request: web.Request) -> web.Response:
        if self._fault:
            return web.Response(status=503, text="cannot write the journal\n")
        return web.Response(text="ok\n")


def _host_in(authority: str) -> str | None:
    try:
        return urlsplit(f"//{authority}").hostname
    except ValueError:
        return None


@contextmanager
def serving(host: str, port: int, routes: Routes) -> Iterator[int]:
    """Serve in a thread of its own. It gives the port, which matters if 0 was asked for."""
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(
        routes.application(), access_log=None, shutdown_timeout=2, auto_decompress=False
    )
    thread = threading.Thread(target=loop.run_forever, name="runscore-http", daemon=True)
    thread.start()

    async def begin() -> None:
        await runner.setup()
        await web.TCPSite(runner, host, port, backlog=1024).start()

    try:
        try:
            asyncio.run_coroutine_threadsafe(begin(), loop).result()
        except OSError as error:
            raise OSError(error.errno, error.strerror, f"{host}:{port}") from None
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        routes.writer.shutdown(cancel_futures=True)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
