"""Our own way out, for a host with no tracer provider or one that asks for the outbox."""

from __future__ import annotations

import math
import os
import random
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError
from otelbridge.sdk.batching import SpanQueue, batch_of
from otelbridge.sdk.diagnostics import guarded, report, warn
from otelbridge.sdk.limits import EXIT_PATIENCE, EXIT_SECONDS
from otelbridge.spans.attributes import SESSION_ID
from otelbridge.words import encodable

_FOLDER = "folder/"
_MOST_SERVICES = 32
_MOST_EVENTS = 5_000  # each side effect is one, and the default keeps 128


class Pipeline(SpanProcessor):
    """Threads and connections do not survive a fork, so the route is opened anew in each process."""

    def __init__(self, settings: Settings, outbox: Path | None, folders: Mapping[str, str]) -> None:
        """`folders` has each session's, by its id."""
        self._folders = folders
        self._settings = settings
        self._outbox = outbox
        self._lock = threading.RLock()
        self._route: SpanQueue | _OnDisk | None = None
        self._is_off = bool(settings.switched_off("traces"))
        self._providers: dict[object, TracerProvider] = {}
        self._inherited: list[object] = []

    def provider(self, agent_name: str, host: trace.TracerProvider | None = None) -> trace.TracerProvider:
        """Never the global one. With a host's, it has that one's resource and sampler."""
        if isinstance(host, trace.NoOpTracerProvider):
            return host
        with self._lock:
            key = host or (agent_name if len(self._providers) < _MOST_SERVICES else "")
            provider = self._providers.get(agent_name if host is None else host) or self._providers.get(key)
            if provider is None:
                provider = self._providers[key] = self._new_provider(agent_name, host)
        self.open()
        return provider

    def _new_provider(self, agent_name: str, host: trace.TracerProvider | None) -> TracerProvider:
        named = {"service.name": agent_name} if agent_name else {}
        limits = SpanLimits(max_events=None if "OTEL_SPAN_EVENT_COUNT_LIMIT" in os.environ else _MOST_EVENTS)
        provider = TracerProvider(
            getattr(host, "sampler", None),
            getattr(host, "resource", None) or _resource(named | self._settings.resource),
            shutdown_on_exit=False,
            id_generator=_Ids(),
            span_limits=limits,
        )
        provider.add_span_processor(self)
        return provider

    def open(self) -> SpanQueue | _OnDisk | None:
        with self._lock:
            if self._route is None and not self._is_off:
                self._is_off = True  # a route that cannot be opened is not tried for every span
                try:
                    settings = self._settings
                    self._route = (
                        _OnDisk(settings, self._outbox, self._folders)
                        if self._outbox
                        else SpanQueue(settings)
                    )
                    self._is_off = False
                except (OtelbridgeError, OSError) as error:
                    warn(f"{error}; no span will be sent")
            return self._route

    def on_end(self, span: ReadableSpan) -> None:
        try:
            if not span.context.trace_flags.sampled:
                return
            # The queue's lock is never taken inside ours: garbage collection may end a span in its thread.
            if isinstance(route := self.open(), SpanQueue):
                route.add(span)
                return
            with self._lock:
                if route := self.open():
                    route.add(span)
        except Exception as error:
            report(error)

    def take_dropped(self, trace_id: int) -> int:
        return self._route.take_dropped(trace_id) if isinstance(self._route, SpanQueue) else 0

    def flush(self, seconds: float, patience: float = math.inf) -> bool:
        route = self._route
        return route is None or bool(guarded(route.flush)(seconds, patience))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        self.flush(EXIT_SECONDS, EXIT_PATIENCE)

    def close(self) -> None:
        with self._lock:
            route, self._route, self._is_off = self._route, None, True
        if route:
            route.close()

    def before_fork(self) -> None:
        self._lock.acquire()
        if isinstance(self._route, _OnDisk):  # SQLite's locks go wrong if a connection crosses a fork
            guarded(self._route.close)()
            self._route = None

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._inherited.append(self._route)  # collecting it could close the parent's connection
            self._route, self._lock = None, threading.RLock()
            return
        if self._outbox:
            guarded(self.open)()
        self._lock.release()


def _resource(attributes: dict[str, str]) -> Resource:
    try:
        return Resource.create(attributes)
    except RuntimeError:  # it runs its detectors in a pool, and none starts once the main thread has returned
        return Resource({"service.name": "unknown_service", **attributes})


class _OnDisk:
    """A span is on disk when `add` returns."""

    def __init__(self, settings: Settings, folder: Path, folders: Mapping[str, str]) -> None:
        from otelbridge.export.exporter import ONE_ATTEMPT
        from otelbridge.export.sender import Sender
        from otelbridge.outboxes import open_outbox

        exporter = settings.open_exporter(ONE_ATTEMPT)
        self._stack, self._folders = ExitStack(), folders
        self._outbox = self._stack.enter_context(open_outbox(folder, settings, warn, "command"))
        for stream in self._outbox.streams():  # a rule may have come while spans waited
            if stream.startswith(_FOLDER) and not settings.projects.allows_folder(
                stream.removeprefix(_FOLDER)
            ):
                self._outbox.withdraw(stream)
        self._sender = Sender(self._outbox, exporter, warn).__enter__()

    def add(self, span: ReadableSpan) -> None:
        from otelbridge.storage.database import StorageReplaced

        batches, folder = [batch_of([span])], self._folders.get(str((span.attributes or {}).get(SESSION_ID)))
        stream = encodable(_FOLDER + folder) if folder else ""
        try:
            self._outbox.add(batches, stream=stream)
        except StorageReplaced:
            self._outbox.add(batches, stream=stream)

    def flush(self, seconds: float, patience: float) -> bool:
        seconds = min(seconds, patience)  # what is left goes out in the next run
        deadline = time.monotonic() + seconds
        return self._sender.flush(seconds, lambda: time.monotonic() > deadline)

    def close(self) -> None:
        self._sender.stop(0.2)
        self._stack.close()


class _Ids(RandomIdGenerator):
    """The default draws on `random`, so a host that seeds it would repeat its ids."""

    _random = random.SystemRandom()

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1
