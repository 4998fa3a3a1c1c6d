"""Empties an outbox in the background, for as long as it takes.

Processes that share an outbox take turns by a lock, so a batch is repeated only when its sender died,
or stopped waiting, between the receiver's acceptance and the batch's removal.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Self

from otelbridge.errors import OtelbridgeError
from otelbridge.export.backoff import backoff
from otelbridge.export.base import DeliveryError, Exporter, Fault
from otelbridge.export.batch import Batch
from otelbridge.export.encoding import join, resource_for
from otelbridge.export.measuring import OUTBOX_AGE, Point, session_labels
from otelbridge.export.outbox import Entry, Outbox
from otelbridge.export.points import point_batches
from otelbridge.export.signals import NAMES, Signal, amount
from otelbridge.spans.span import Value
from otelbridge.storage.database import StorageError
from otelbridge.storage.locks import LockFile

_LOOK_SECONDS = 1.0  # how soon another process's batches are noticed
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0
_LONGEST_WAIT = 3600.0
_MOST_REFUSALS = 48  # of a batch that the receiver fails on: about a day
_STALLED_SECONDS = 60.0


class Sender:
    """A context manager. Each exporter should make one attempt a batch; it is closed with the sender.

    Each signal has a thread, so that one backend's trouble holds up no other. `report` is told of each new
    problem, and of the recovery, from that thread. Given a `resource`, it tells the metrics backend when
    another signal has stalled. While `is_paused`, nothing is sent.
    """

    def __init__(
        self,
        outbox: Outbox,
        exporters: Exporter | Mapping[Signal, Exporter],
        report: Callable[[str], None],
        resource: Mapping[str, Value] | None = None,
        is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        self._outbox, self._stopping = outbox, threading.Event()
        if isinstance(exporters, Exporter):
            exporters = {"traces": exporters}
        self._senders = {
            signal: _SignalSender(outbox, signal, exporter, report, self._stopping, is_paused)
            for signal, exporter in exporters.items()
        }
        if "metrics" in self._senders:
            self._senders["metrics"].resource = resource

    def __enter__(self) -> Self:
        for sender in self._senders.values():
            sender.thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def accepted(self) -> Counter[Signal]:
        return Counter({signal: sender.accepted for signal, sender in self._senders.items()})

    @property
    def refused(self) -> Counter[Signal]:
        return Counter({signal: sender.refused for signal, sender in self._senders.items()})

    @property
    def is_stuck(self) -> bool:
        """Whether the last attempt failed for every signal that waits."""
        waiting = self._outbox.waiting()
        return all(sender.problem for signal, sender in self._senders.items() if waiting[signal])

    def stop(self, seconds: float = 2.0) -> None:
        """Give the requests that are under way this long. What is left stays in the outbox."""
        self._stopping.set()
        self._outbox.wake()
        deadline = time.monotonic() + seconds
        for sender in self._senders.values():
            sender.thread.join(max(deadline - time.monotonic(), 0))

    def flush(self, patience: float, give_up: Callable[[], bool] = lambda: False) -> bool:
        """Wait until nothing waits, or until nothing has left for `patience` seconds (then False)."""
        self._outbox.wake()
        least, deadline = None, 0.0
        while waiting := sum(items for it, items in self._outbox.waiting().items() if it in self._senders):
            if least is None or waiting < least:
                least, deadline = waiting, time.monotonic() + patience
            if time.monotonic() >= deadline or give_up():
                return False
            time.sleep(0.02)
        return True


class _SignalSender:
    """Sends one signal."""

    def __init__(
        self,
        outbox: Outbox,
        signal: Signal,
        exporter: Exporter,
        report: Callable[[str], None],
        stopping: threading.Event,
        is_paused: Callable[[], bool],
    ) -> None:
        self.accepted = self.refused = 0
        self.problem = ""
        self.resource: Mapping[str, Value] | None = None
        self.thread = threading.Thread(target=self._run, name=f"otelbridge {signal} sender", daemon=True)
        self._outbox, self._signal, self._exporter = outbox, signal, exporter
        self._report, self._stopping, self._is_paused = report, stopping, is_paused
        self._failures = 0
        self._refusal = ""  # the last that was reported
        self._looked_for_stalls = -math.inf
        # Signals that share a file take turns at it.
        is_alone = signal != "traces" and not exporter.is_file
        self._lock = outbox.folder / (f"sender-{signal}.lock" if is_alone else "sender.lock")

    def _run(self) -> None:
        filled = self._outbox.filled[self._signal]
        with self._exporter:
            while not self._stopping.is_set():
                filled.clear()
                try:
                    wait = self._take_turn()
                except (OtelbridgeError, OSError) as error:
                    wait = self._failed(str(error))
                except Exception as error:  # with this thread gone, nothing would ever be sent
                    wait = self._failed(f"cannot send to {self._exporter}: {type(error).__name__}")
                if wait is not None:
                    self._stopping.wait(wait)
                elif not self._stopping.is_set():
                    filled.wait(_LOOK_SECONDS)

    def _take_turn(self) -> float | None:
        """Send one request. Returns how long to pause, or None if nothing is due."""
        if self.resource is None and not self._outbox.has_batches(self._signal):
            return None
        with LockFile(self._lock) as lock:
            if not lock.take() or self._is_paused():
                return _FIRST_PAUSE
            if self.resource is not None and time.monotonic() - self._looked_for_stalls >= _STALLED_SECONDS:
                self._looked_for_stalls = time.monotonic()
                self._tell_of_stalls(self.resource)
            entries = self._outbox.next_request(self._signal)
            return self._send(entries) if entries else None

    def _tell_of_stalls(self, given: Mapping[str, Value]) -> None:
        """Sent directly, because a queued heartbeat would be stale."""
        now, points = time.time(), []
        for signal in self._outbox.waiting():
            backlog = self._outbox.backlog(signal)
            if (oldest := backlog.oldest) and backlog.problem and now - oldest >= _STALLED_SECONDS:
                labels = (*session_labels("", "", given), ("otelbridge.signal", signal))
                points.append(Point(OUTBOX_AGE, labels, int(now * 1e9), now - oldest))
        resource = self._outbox.timeline.instance.resource(resource_for("otelbridge", given))
        for batch, _ in point_batches(points, resource):
            with contextlib.suppress(DeliveryError):
                self._exporter.send(batch)

    def _send(self, entries: list[Entry]) -> float:
        generation = self._outbox.generation
        rest: tuple[Batch, ...] = ()
        try:
            receipt = self._exporter.send(join(entry.batch for entry in entries))
        except DeliveryError as error:
            if not error.receipt.accepted and not error.receipt.rejected:
                return self._not_taken(entries, error)
            receipt, rest = error.receipt, error.unsent
        if receipt.too_large and len(receipt.too_large) == sum(entry.batch.items for entry in entries):
            refusal = DeliveryError(f"cannot send to {self._exporter}: {receipt.message}")
            refusal.may_pass = True  # with none accepted, the fault may well be the receiver's
            return self._not_taken(entries, refusal)
        # Sending again because the disk is full would repeat the batch without end.
        while generation == self._outbox.generation:
            try:
                self._outbox.remove(entries, receipt, rest)
                break
            except StorageError as error:
                if self._stopping.wait(self._failed(str(error))):
                    raise
        self.accepted += receipt.accepted
        self.refused += receipt.rejected
        if receipt.rejected:
            kept = f"; {amount(len(receipt.too_large), self._signal)} set aside" if receipt.too_large else ""
            rejected = amount(receipt.rejected, self._signal)
            self._report(f"{self._exporter} rejected {rejected}: {receipt.message}{kept}")
        if self.problem:
            self._report(f"sending to {self._exporter} again")
        self.problem, self._failures = "", 0
        return 0.0

    def _not_taken(self, entries: list[Entry], error: DeliveryError) -> float:
        if error.fault is not Fault.REFUSED:
            return self._failed(str(error), error.retry_after)
        refusals = entries[0].refusals
        if len(entries) > 1:  # one of them may be to blame, so each is tried alone
            self._outbox.refuse(entries, str(error), 0.0)
        elif error.may_pass and refusals < _MOST_REFUSALS:
            self._outbox.refuse(entries, str(error), backoff(refusals, _FIRST_PAUSE, _LONGEST_WAIT))
        else:
            self._outbox.refuse(entries, str(error), None)
            self.refused += entries[0].batch.items
            if self._signal == "traces" or str(error) != self._refusal:  # each day of the past may be refused
                self._report(f"{error}; {amount(entries[0].batch.items, self._signal)} set aside")
            self._refusal = str(error)
        return min(self._failed(str(error)), _LOOK_SECONDS) if error.may_pass else 0.0

    def _failed(self, problem: str, retry_after: float | None = None) -> float:
        if problem != self.problem:
            self.problem = problem
            self._report(f"{problem} ({NAMES[self._signal].noun}s are kept, and tried again)")
            with contextlib.suppress(StorageError):
                self._outbox.note_problem(problem, self._signal)
        with contextlib.suppress(StorageError):
            if lost := self._outbox.make_room_for_others(self._signal):
                self.refused += lost
                self._report(f"the outbox is full, so the oldest {amount(lost, self._signal)} made way")
        self._failures += 1
        return backoff(self._failures - 1, _FIRST_PAUSE, _LONGEST_PAUSE, retry_after)
