"""Settled spans on their way into the outbox. Sessions share a transaction, since a sync costs most."""

from __future__ import annotations

from collections.abc import Callable

from otelbridge.export.outbox import Outbox, Settled
from otelbridge.storage.database import StorageError, StorageReplaced
from otelbridge.words import encodable

_MOST_SPANS = 500


class SpanQueue:
    """`wait` is given each fault of the outbox. It returns when to try again, or raises."""

    def __init__(self, outbox: Outbox, wait: Callable[[StorageError], None]) -> None:
        self.outbox = outbox
        self.queued = 0  # spans that the outbox had not had before
        self._wait = wait
        self._waiting: list[Settled] = []
        self._spans = 0

    def holds(self, stream: str) -> bool:
        return any(settled.stream == stream for settled in self._waiting)

    def add(self, settled: Settled) -> None:
        self._waiting.append(settled)
        self._spans += len(settled.spans)
        if self._spans >= _MOST_SPANS:
            self.flush()

    def flush(self) -> None:
        while self._waiting:
            try:
                self.queued += self.outbox.add_settled(self._waiting)
                self.clear()
            except StorageReplaced:
                self.clear()  # these cursors would claim more than the new file has had
                raise
            except StorageError as error:
                self._wait(error)

    def withdraw(self, stream: str) -> bool:
        """Nothing of it that still waits may be sent. Whether the outbox had any."""
        self._waiting = [settled for settled in self._waiting if settled.stream != stream]
        return encodable(stream) in self.outbox.streams() and bool(self.outbox.withdraw(stream))

    def clear(self) -> None:
        self._waiting, self._spans = [], 0
