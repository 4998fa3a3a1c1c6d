"""What the Anthropic and OpenAI clients share: one method for all requests, and one for all responses.

Neither has a hook that reaches clients made elsewhere, so those two are wrapped. Replies are read from their
bytes, so the host gets the client's own objects, however it asks for them.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from typing import Any, ClassVar

import msgspec
from opentelemetry.context import attach, get_current

from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_object, as_text
from otelbridge.sdk import responses
from otelbridge.sdk.diagnostics import guarded
from otelbridge.sdk.integrations import client_tools
from otelbridge.sdk.model_calls import ModelCall
from otelbridge.sdk.scopes import step_in
from otelbridge.sdk.step import current_context

_current: ContextVar[Exchange | None] = ContextVar("otelbridge exchange", default=None)


class Exchange:
    """One request and its reply. Each client has a subclass."""

    provider: ClassVar[str]
    paths: ClassVar[tuple[str, ...]]  # how the addresses of model calls end

    def __init__(self, client: Any, options: Any) -> None:
        self.client, self.options = client, options
        self.reply: Json = {}  # a stream's, as far as it has come
        self.is_complete = False
        self._is_reading = False
        self._rest = b""
        body, context = as_object(options.json_data), current_context()
        around = step_in(context)
        # The host or a framework may have opened a model call for this very request.
        self._is_ours = not isinstance(around, ModelCall) or around.has_request or not around.is_open
        model = as_text(body.get("model"))
        if isinstance(around, ModelCall) and not self._is_ours:
            self.call = around
            around.response.request_model = around.response.request_model or model
        else:
            if isinstance(around, ModelCall) and around.parent:
                context = around.parent.as_context()
            client_tools.add_answered(body, step_in(context))
            self.call = ModelCall(model, responses.provider_of(model) or self.provider)
            self.call.begin(context)
        self.call.has_request = True

    # What each client provides

    def take(self, event: Json) -> bool:
        """Add one event of a stream to `reply`. False keeps it from the host."""
        raise NotImplementedError

    def can_retry(self, error: Exception) -> bool:
        """Whether the request failed for a change of ours, which has now been undone."""
        return False

    # The request

    @contextlib.contextmanager
    def sending(self) -> Iterator[None]:
        outer, token = get_current(), _current.set(self)
        attach(self.call.context)
        failure = None
        try:
            yield
        except BaseException as error:
            failure = error
            raise
        finally:
            attach(outer)
            _current.reset(token)
            self._sent(failure)

    @guarded
    def _sent(self, failure: BaseException | None) -> None:
        if failure and not self.reply:
            self.call.has_request = False  # the host may try again in the same call
        if self._is_ours:
            self.call.__exit__(None, failure, None)

    # The reply

    @guarded
    def received(self, response: Any) -> None:
        if not response.is_success or not self.call.is_wanted or self._is_reading:
            return
        self._is_events = "event-stream" in response.headers.get("content-type", "")
        if response.is_closed and not self._is_events:
            self._rest = response.content
            self._finish_reading()
            return
        self._is_reading = self.call.is_streaming = True
        self._tap(response)

    def _tap(self, response: Any) -> None:
        read, aread, close, aclose = (
            response.iter_bytes,
            response.aiter_bytes,
            response.close,
            response.aclose,
        )
        is_busy = False  # httpx closes a response while it reads, before it gives the last bytes

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            nonlocal is_busy
            with self._reading():
                is_busy = True
                for chunk in read(*args, **kwargs):
                    is_busy = False
                    yield self._passed(chunk)
                    is_busy = True
                yield self._rest if self._is_events else b""

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            nonlocal is_busy
            with self._reading():
                async with contextlib.aclosing(aread(*args, **kwargs)) as chunks:
                    is_busy = True
                    async for chunk in chunks:
                        is_busy = False
                        yield self._passed(chunk)
                        is_busy = True
                yield self._rest if self._is_events else b""

        def closing() -> None:
            if not is_busy:
                self._stop()
            close()

        async def aclosing() -> None:
            if not is_busy:
                self._stop()
            await aclose()

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes
        response.close, response.aclose = closing, aclosing
        weakref.finalize(response, self._stop).atexit = False  # a stream that was dropped unread

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._is_reading:
                self.call.failed(error)
            raise
        finally:
            self._stop()

    def _passed(self, chunk: bytes) -> bytes:
        """The bytes for the host. Events are passed on in whole lines."""
        self._rest += chunk
        if not self._is_events:
            return chunk
        lines = self._rest.splitlines(keepends=True)
        self._rest = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else b""
        passed = b"".join(line for line in lines if self._line(line) is not False)
        if self.is_complete:
            self._stop()
        return passed

    @guarded
    def _line(self, line: bytes) -> bool:
        if not line.startswith(b"data:"):
            return True
        self.is_complete |= line[5:].strip() == b"[DONE]"
        event = _decoded(line[5:])
        if error := event.get("error"):
            self.call.error_type = as_text(responses.field(error, "type")) or "_OTHER"
        before, is_passed = self.reply.get("usage"), self.take(event)
        if (usage := self.reply.get("usage")) is not before:
            self.call.client_counts = responses.read_usage(usage)
        return is_passed

    @guarded
    def _stop(self) -> None:
        if self._is_reading:
            self._is_reading = False
            try:
                self._finish_reading()
            finally:
                self.call.stream_ended()

    def _finish_reading(self) -> None:
        call = self.call
        if self._is_events:
            call.response.usage_incomplete = not self.is_complete
        else:
            self.reply = _decoded(self._rest)
        responses.read_response(self.reply, call.response)
        call.client_counts = responses.read_usage(self.reply)
        if self._is_ours and not call.implied:
            client_tools.remember_asked(self.reply, call.scope)


def _decoded(data: bytes) -> Json:
    try:
        return as_object(msgspec.json.decode(data))
    except ValueError:  # the client will say so, if it matters
        return {}


def instrument(kind: type[Exchange], sync_client: Any, async_client: Any) -> None:
    if vars(sync_client).get("otelbridge_instrumented"):
        return
    request, process = sync_client.request, sync_client._process_response
    async_request, async_process = async_client.request, async_client._process_response

    @guarded
    def exchange_for(client: Any, options: Any) -> Exchange | None:
        is_model_call = options.method == "post" and options.url.partition("?")[0].endswith(kind.paths)
        return kind(client, options) if is_model_call else None

    @functools.wraps(request)
    def requesting(self: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := exchange_for(self, options)) is None:
            return request(self, cast_to, options, *args, **kwargs)
        with exchange.sending():
            try:
                return request(self, cast_to, exchange.options, *args, **kwargs)
            except Exception as error:
                if not exchange.can_retry(error):
                    raise
            return request(self, cast_to, options, *args, **kwargs)

    @functools.wraps(async_request)
    async def async_requesting(self: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := exchange_for(self, options)) is None:
            return await async_request(self, cast_to, options, *args, **kwargs)
        with exchange.sending():
            try:
                return await async_request(self, cast_to, exchange.options, *args, **kwargs)
            except Exception as error:
                if not exchange.can_retry(error):
                    raise
            return await async_request(self, cast_to, options, *args, **kwargs)

    def receiving(original: Any) -> Any:
        @functools.wraps(original)
        def wrapper(self: Any, **kwargs: Any) -> Any:
            if (exchange := _current.get()) and exchange.client is self:
                exchange.received(kwargs.get("response"))
            return original(self, **kwargs)

        return wrapper

    sync_client.request, async_client.request = requesting, async_requesting
    sync_client._process_response, async_client._process_response = map(receiving, (process, async_process))
    sync_client.otelbridge_instrumented = True
