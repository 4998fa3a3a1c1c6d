"""OTLP logs, health checks and metrics, over HTTP. uvicorn speaks the protocol."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import ssl
import threading
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any

import uvicorn
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from uvicorn.protocols.http.h11_impl import H11Protocol

from otelbridge.errors import OtelbridgeError
from otelbridge.live.serve.access import Access, Address
from otelbridge.live.serve.intake import RETRY_SECONDS, Intake, Outcome, Refusal

_MOST_CONNECTIONS, _MOST_BODIES = 512, 8
_WAIT_FOR_A_TURN, _LONGEST_SILENCE, _LONGEST_BODY, _LINGER = 5.0, 30, 120.0, 2.0  # seconds
_PIECE = 256 * 1024
_PROTOBUF, _JSON, _TEXT = "application/x-protobuf", "application/json", "text/plain; charset=utf-8"
_STATUSES = {"malformed": 400, "unauthenticated": 401, "too_large": 413, "unavailable": 503}
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": str(RETRY_SECONDS)}}
_WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15, "zlib": 15}
_NO_TOKEN = "a missing or wrong bearer token"


class _HttpRefusal(Refusal):
    def __init__(self, status: int, message: str, outcome: Outcome = "malformed") -> None:
        super().__init__(outcome, message)
        self.status = status


class _Exchange:
    """One ASGI request, and the way to answer it."""

    def __init__(self, scope: Mapping[str, Any], receive: Any, send: Any) -> None:
        self.method, self.path = scope["method"], scope["path"]
        self.headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        self.media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self.encoding = self.headers.get("content-encoding", "").lower()
        self._receive, self._send = receive, send
        self._has_more = True

    async def pieces(self) -> AsyncIterator[bytes]:
        while self._has_more:
            message = await asyncio.wait_for(self._receive(), _LONGEST_SILENCE)
            if message["type"] != "http.request":
                raise ConnectionAbortedError
            self._has_more = message["more_body"]
            yield message["body"]

    async def answer(self, status: int, media_type: str, body: bytes, *, close: bool = False) -> None:
        headers = {"content-type": media_type, "content-length": str(len(body)), **_HEADERS.get(status, {})}
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        pairs += [(b"connection", b"close")] * close
        await self._send({"type": "http.response.start", "status": status, "headers": pairs})
        await self._send({"type": "http.response.body", "body": body, "more_body": close})
        if close:
            # Closing on a body that is still coming would reset the connection, and lose the answer.
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_LINGER):
                    async for _ in self.pieces():
                        pass
            await self._send({"type": "http.response.body"})

    async def answer_message(self, status: int, message: Message) -> None:
        is_json = self.media_type == _JSON
        body = (
            json_format.MessageToJson(message, indent=None).encode()
            if is_json
            else message.SerializeToString()
        )
        await self.answer(status, _JSON if is_json else _PROTOBUF, body, close=status != 200)


class _Connection(H11Protocol):
    """uvicorn times a connection only between requests. One that never gets through a head must end too."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.loop.call_later(_LONGEST_SILENCE, self._close_if_idle, None)

    def _close_if_idle(self, last_request: object) -> None:
        if self.cycle is last_request and (self.cycle is None or self.cycle.response_complete):
            self.transport.close()
        elif not self.transport.is_closing():
            self.loop.call_later(_LONGEST_SILENCE, self._close_if_idle, self.cycle)


class HttpListener:
    def __init__(
        self,
        address: Address,
        access: Access,
        intake: Intake,
        max_bytes: int,
        problem: Callable[[], str],
        metrics: Callable[[], bytes],
    ) -> None:
        self._access, self._intake, self._max_bytes = access, intake, max_bytes
        self._problem, self._metrics = problem, metrics
        self._bodies = asyncio.Semaphore(_MOST_BODIES)
        try:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            listening = socket.create_server(address, family=family, backlog=256)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise OtelbridgeError(f"cannot listen on {address}: {cause}") from None
        self.address = address._replace(port=listening.getsockname()[1])
        config = uvicorn.Config(
            self._handle,
            interface="asgi3",
            http=_Connection,
            ws="none",
            lifespan="off",
            loop="asyncio",
            log_config=None,
            log_level="critical",  # clients must not be able to flood the log
            proxy_headers=False,
            server_header=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_keep_alive=_LONGEST_SILENCE,
            ssl_certfile=access.certificate,
            ssl_keyfile=access.key,
            ssl_ca_certs=access.client_ca and str(access.client_ca),
            ssl_cert_reqs=ssl.CERT_REQUIRED if access.client_ca else ssl.CERT_NONE,
            ssl_ciphers="ECDHE+AESGCM:ECDHE+CHACHA20",
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=([listening],), name="otelbridge http", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def stop(self, seconds: float) -> None:
        """Lets the requests that are under way finish."""
        self._server.should_exit = True
        self._thread.join(seconds)

    async def _handle(self, scope: Any, receive: Any, send: Any) -> None:
        exchange = _Exchange(scope, receive, send)
        if exchange.method != "POST":
            status, media_type, body = await asyncio.to_thread(self._page, exchange)
            await exchange.answer(status, media_type, body)
            return
        try:
            self._check_head(exchange)
            await exchange.answer_message(200, await self._export(exchange))
        except Refusal as refusal:
            self._intake.note(refusal)
            status = refusal.status if isinstance(refusal, _HttpRefusal) else _STATUSES[refusal.outcome]
            await exchange.answer_message(status, Status(message=str(refusal)))
        except OSError:  # the client hung up or fell silent; with this answer it tries again
            await exchange.answer(503, _TEXT, b"the body did not come in time\n", close=True)

    def _page(self, exchange: _Exchange) -> tuple[int, str, bytes]:
        if exchange.method not in ("GET", "HEAD") or exchange.path not in ("/healthz", "/readyz", "/metrics"):
            return (
                405 if exchange.path == "/v1/logs" else 404,
                _TEXT,
                b"POST /v1/logs; GET /readyz, /metrics\n",
            )
        if exchange.path != "/metrics":
            problem = self._problem() if exchange.path == "/readyz" else ""
            return 503 if problem else 200, _TEXT, f"{problem or 'ok'}\n".encode()
        if self._access.admits(exchange.headers.get("authorization", "")):
            return 200, "text/plain; version=0.0.4", self._metrics()
        return 401, _TEXT, f"{_NO_TOKEN}\n".encode()

    def _check_head(self, exchange: _Exchange) -> None:
        headers = exchange.headers
        if not self._access.admits(headers.get("authorization", "")):
            raise Refusal("unauthenticated", _NO_TOKEN)
        if "origin" in headers:  # any web page can reach loopback
            raise _HttpRefusal(403, "requests from web pages are not taken", "unauthenticated")
        if exchange.path != "/v1/logs":
            raise _HttpRefusal(404, "only logs are taken here, at /v1/logs")
        if exchange.media_type not in (_PROTOBUF, _JSON):
            raise _HttpRefusal(415, f"Content-Type must be {_PROTOBUF} or {_JSON}")
        if exchange.encoding not in ("", "identity", *_WINDOW_BITS):
            raise _HttpRefusal(415, "Content-Encoding must be gzip, deflate or none")
        if "transfer-encoding" not in headers:
            if "content-length" not in headers:
                raise _HttpRefusal(411, "Content-Length must be given")
            self._check_size(int(headers["content-length"]))

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            limit = f"{self._max_bytes / 2**20:g} MiB"
            raise Refusal("too_large", f"a request of over {limit}; send smaller batches")

    async def _export(self, exchange: _Exchange) -> Message:
        try:
            await asyncio.wait_for(self._bodies.acquire(), _WAIT_FOR_A_TURN)
        except TimeoutError:
            raise Refusal("unavailable", "too many requests at once") from None
        try:
            pieces, size = [], 0
            async with asyncio.timeout(_LONGEST_BODY):
                async for piece in exchange.pieces():
                    self._check_size(size := size + len(piece))
                    pieces.append(piece)
            return await asyncio.to_thread(self._store, exchange, pieces)
        finally:
            self._bodies.release()

    def _store(self, exchange: _Exchange, pieces: list[bytes]) -> Message:
        if bits := _WINDOW_BITS.get(exchange.encoding):
            packed, pieces, size = pieces, [], 0
            for piece in _expanded(packed, bits):
                self._check_size(size := size + len(piece))
                pieces.append(piece)
        body = b"".join(pieces)
        pieces.clear()
        return self._intake.export_logs(body, exchange.media_type == _JSON)


def _expanded(pieces: Iterable[bytes], bits: int) -> Iterator[bytes]:
    """A little at a time, so that the caller can stop a body that swells."""
    expander = zlib.decompressobj(bits)
    try:
        for piece in pieces:
            while piece:
                if expander.eof:  # gzip may have several members
                    expander = zlib.decompressobj(bits)
                yield expander.decompress(piece, _PIECE)
                piece = expander.unused_data if expander.eof else expander.unconsumed_tail
        yield expander.flush()
    except zlib.error:
        raise Refusal("malformed", "the body is not compressed as Content-Encoding says") from None
    if not expander.eof:
        raise Refusal("malformed", "the compressed body is cut short")
