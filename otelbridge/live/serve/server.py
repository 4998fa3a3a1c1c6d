"""The parts of `otelbridge serve`, put together, run and stopped."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self

from otelbridge.config import Settings
from otelbridge.engine.timeouts import Timeouts
from otelbridge.errors import OtelbridgeError
from otelbridge.export.exporter import ONE_ATTEMPT
from otelbridge.export.sender import Sender
from otelbridge.export.span_queue import SpanQueue
from otelbridge.inputs.collector.inbox import Inbox
from otelbridge.live.serve.access import Access, Address
from otelbridge.live.serve.intake import Intake
from otelbridge.live.serve.metrics import Metrics
from otelbridge.live.serve.pipeline import Limits, Pipeline
from otelbridge.live.serve.session import ServeContext
from otelbridge.outboxes import open_outbox
from otelbridge.storage.database import StorageError
from otelbridge.storage.locks import LockFile

if TYPE_CHECKING:
    from otelbridge.live.serve.over_grpc import GrpcListener
    from otelbridge.live.serve.over_http import HttpListener

_TICK, _GATHER, _PAUSE = 0.2, 0.05, 0.5  # seconds
_GRACE = 3.0  # for requests under way, and again for the backend
_CLOSING = 25.0  # Kubernetes kills 30 s after it has asked
_REPORTS_A_MINUTE = 60


class _Stopping(OtelbridgeError):
    """Unwinds a pass. What it had not stored is done again at the next start."""


class Server:
    """A context manager, which listens while it is open. `run` makes the spans."""

    def __init__(
        self,
        state_dir: Path,
        settings: Settings,
        access: Access,
        limits: Limits,
        timeouts: Timeouts,
        report: Callable[[str], None],
        *,
        lenient: bool = False,
    ) -> None:
        self.stopping = False
        self._access, self._limits, self._timeouts = access, limits, timeouts
        self._report = report = _throttled(report)
        self._metrics = Metrics()
        self._problem, self._pass_began, self._work_until = "", 0.0, 0.0
        self._listeners: list[GrpcListener | HttpListener] = []
        with contextlib.ExitStack() as stack:
            _lock(state_dir, stack)
            self.outbox = stack.enter_context(open_outbox(state_dir, settings, report, "serve"))
            self._inbox = Inbox(state_dir, limits.inbox_bytes, self._metrics.count, report)
            stack.callback(self._inbox.database.close)
            self._generation = self._inbox.database.generation
            self._intake = Intake(self._inbox, settings.options.redactor, self._metrics, report)
            self._queue = SpanQueue(self.outbox, self._wait_out)
            _ = settings.resource, settings.temporality  # a wrong setting stops the server, not each session
            context = ServeContext(
                self._inbox.files, self._queue, settings, lenient, self._metrics, report, self._check_running
            )
            timeouts.resumed_at = time.time()
            self._pipeline = Pipeline(self._inbox, context, timeouts, limits)
            exporters = settings.open_exporters(ONE_ATTEMPT)
            self.sender = stack.enter_context(Sender(self.outbox, exporters, report, settings.own_resource))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stop_listening()
        self._stack.close()

    def listen_grpc(self, address: Address) -> Address:
        from otelbridge.live.serve.over_grpc import GrpcListener

        size = self._limits.request_bytes
        return self._listen(GrpcListener(address, self._access, self._intake, size, self.problem))

    def listen_http(self, address: Address) -> Address:
        from otelbridge.live.serve.over_http import HttpListener

        size = self._limits.request_bytes
        return self._listen(
            HttpListener(address, self._access, self._intake, size, self.problem, self.metrics)
        )

    def run(self, *, close_on_stop: bool = False) -> None:
        """Until `stopping` is set. By default nothing is closed then, since a restart can go on with it."""
        timeouts = self._timeouts
        drift = time.time() - time.monotonic()
        while not self.stopping:
            if self._inbox.arrived.wait(_TICK):
                self._inbox.arrived.clear()
                time.sleep(_GATHER)  # a pass costs much the same for one record as for many
            now = self._pass_began = time.time()
            drift, before = now - time.monotonic(), drift
            if abs(drift - before) > 5:  # the machine slept, or its clock was set
                timeouts.resumed_at = now
            timeouts.resumed_at = max(timeouts.resumed_at, self._intake.refused_at)
            self._step(now)
            self._pass_began = 0.0
        self._stop_listening()
        deadline = time.monotonic() + (_CLOSING if close_on_stop else _GRACE)
        if close_on_stop:
            self._work_until = deadline
            with contextlib.suppress(_Stopping):
                self._pipeline.start_again()
                self._pipeline.close_all(time.time())
        with contextlib.suppress(StorageError):
            self.sender.flush(_GRACE, lambda: self.sender.is_stuck or time.monotonic() > deadline)

    def problem(self) -> str:
        """Why records should not be sent here just now, if they should not."""
        try:
            return "stopping" if self.stopping else "the inbox is full" if self._inbox.is_full else ""
        except StorageError:
            return "the inbox cannot be used"

    def metrics(self) -> bytes:
        pipeline = self._pipeline
        readings = {
            "sessions_open": len(pipeline.open),
            "sessions_in_memory": len(pipeline.in_memory),
            "files_waiting": len(pipeline.assigner.waiting),
            "lag_seconds": round(self._pass_began and time.time() - self._pass_began, 3),
            "inbox_limit_bytes": self._inbox.max_bytes,
            "spans_queued": self._queue.queued,
            "spans_sent": self.sender.accepted["traces"],
            "spans_lost": self.sender.refused["traces"],
        }
        with contextlib.suppress(OtelbridgeError):
            readings["inbox_bytes"] = self._inbox.database.used_bytes()
            backlog = self.outbox.backlog()
            readings["outbox_bytes"], readings["outbox_spans"] = backlog.bytes, backlog.waiting
            oldest = [self.outbox.backlog(signal).oldest for signal in self.outbox.waiting()]
            readings["outbox_wait_seconds"] = round(
                time.time() - min(filter(None, oldest), default=time.time())
            )
            readings["outbox_set_aside_spans"] = sum(backlog.set_aside.values())
        return self._metrics.render(readings)

    def _step(self, now: float) -> None:
        if self._inbox.database.generation != self._generation:
            raise OtelbridgeError(f"{self._inbox.database.path} was damaged or removed; start serve again")
        try:
            if self._problem:
                self._pipeline.start_again()
            self._pipeline.step(now)
            self._problem = ""
        except _Stopping:
            pass
        except OtelbridgeError as error:
            self._problem = str(error)
            self._report(self._problem)
            time.sleep(_PAUSE)

    def _wait_out(self, error: StorageError) -> None:
        self._check_running()
        self._report(f"{error}; records wait in the inbox")
        time.sleep(_PAUSE)

    def _check_running(self) -> None:
        if self.stopping and time.monotonic() > self._work_until:
            raise _Stopping

    def _listen(self, listener: GrpcListener | HttpListener) -> Address:
        listener.start()
        self._listeners.append(listener)
        return listener.address

    def _stop_listening(self) -> None:
        while self._listeners:
            self._listeners.pop().stop(_GRACE)


def _lock(state_dir: Path, stack: contextlib.ExitStack) -> None:
    try:
        state_dir.mkdir(0o700, parents=True, exist_ok=True)
        lock = stack.enter_context(LockFile(state_dir / "serve.lock"))
    except OSError as error:
        raise OtelbridgeError(f"cannot use {state_dir}: {error.strerror}") from None
    if not lock.take():
        raise OtelbridgeError(f"another otelbridge serve is using {state_dir}; give each its own --state-dir")


def _throttled(report: Callable[[str], None]) -> Callable[[str], None]:
    """Clients must not be able to flood the log. A message is given once a minute; the metrics count all."""
    said: set[str] = set()
    mutex, minute = threading.Lock(), 0

    def throttled(message: str) -> None:
        nonlocal minute
        with mutex:
            if minute != (minute := int(time.monotonic() // 60)):
                said.clear()
            if message not in said and len(said) < _REPORTS_A_MINUTE:
                said.add(message)
                with contextlib.suppress(OSError):  # a closed log must not stop the server
                    report(message[:1000])

    return throttled
