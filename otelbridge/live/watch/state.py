"""What is stored about followed sessions, as cursors in the outbox. These types are the stored format."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from otelbridge.engine.copies import RecordKeys
from otelbridge.engine.timeouts import FORGET_AFTER
from otelbridge.export.outbox import Cursors, Outbox, Settled, decoded
from otelbridge.export.signals import Signal
from otelbridge.export.span_queue import SpanQueue

T = TypeVar("T")
Lineage = list[tuple[str, bytes]]  # the ids and paths of sessions that open alike, in the order followed

_PREFIX = "watch/1"  # the number is the version of these records


class PositionRow(Struct, frozen=True, array_like=True):
    offset: int = 0
    check: int = 0


class RootsRow(Struct, frozen=True, array_like=True):
    trace_id: bytes = b""
    parent_id: bytes = b""
    closed_roots: int = 0
    closed_until: int = 0


class CheckpointRow(Struct, array_like=True):
    """With the offsets that have moved since the last."""

    checkpoint: Literal["caught up", "paused", "abandoned", "ended"]
    offsets: dict[bytes, int]
    reason: str = ""


class Progress(Struct):
    roots: RootsRow = msgspec.field(name="rooting")  # as of the first stored checkpoint
    positions: dict[bytes, PositionRow] = {}  # from 0.1.0; each now has a cursor of its own
    closed_roots: int = 0
    closed_until: int = 0
    settings: bytes = b""  # what its hook said
    missing_since: float = 0
    signals: tuple[Signal, ...] = ("traces",)  # those that all that has been read was queued as
    sent_to: list[tuple[Signal, str]] = []  # with each one's backend


class Unfinished(Struct):
    """A session that still has spans to give."""

    path: bytes
    hooked: bool
    working: bool
    active_at: float


class WatchState:
    def __init__(self, queue: SpanQueue) -> None:
        self.outbox = queue.outbox
        self._queue = queue

    def store(self, session: str, cursors: Cursors) -> None:
        self.queue(Settled(session, (), {}, cursors))

    def queue(self, settled: Settled) -> None:
        self._queue.add(settled)
        self._queue.flush()

    def read(self, kind: str, name: str, shape: type[T]) -> T | None:
        return decoded(self.outbox.cursor(key(kind, name)), shape)

    def read_all(self, kind: str, shape: type[T]) -> dict[str, T]:
        return read_all(self.outbox, kind, shape)

    def positions(self, session: str) -> dict[bytes, PositionRow]:
        """By path, NUL and header id."""
        progress = self.read("progress", session, Progress)
        rows = self.read_all(within("positions", session), tuple[bytes, PositionRow]).values()
        return (progress.positions if progress else {}) | dict(rows)

    def paths(self, session: str) -> set[str]:
        return {os.fsdecode(name.partition(b"\0")[0]) for name in self.positions(session)}

    def paths_lacking(self, signals: Iterable[Signal]) -> set[str]:
        """Of the sessions that were read when one of these was not wanted."""
        wanted, sessions = set(signals), self.read_all("progress", Progress)
        return {
            path for name, it in sessions.items() if wanted - set(it.signals) for path in self.paths(name)
        }

    def record_keys(self, session: str) -> RecordKeys | None:
        return self.read("records", session, RecordKeys)

    def without(self, kind: str, session: str) -> dict[str, None]:
        return dict.fromkeys(self.outbox.cursors(key(within(kind, session), "")))

    def forget_deleted(self, now: float) -> None:
        """Agents delete their old transcripts. One that was moved, or whose drive is away, may come back."""
        unfinished = self.read_all("unfinished", Unfinished)
        sessions = self.read_all("progress", Progress)
        for session, progress in list(sessions.items()):
            is_missing = session not in unfinished and _gone(paths := self.paths(session))
            if is_missing != bool(progress.missing_since):
                progress.missing_since = now if is_missing else 0
                self.store(session, {key("progress", session): encode(progress)})
            elif is_missing and now - progress.missing_since > FORGET_AFTER:
                keys = [key("progress", session), key("records", session), *(key("file", it) for it in paths)]
                rows = self.without("marks", session) | self.without("positions", session)
                self.outbox.forget(session, dict.fromkeys(keys) | rows)
                del sessions[session]
        for name, members in self.read_all("lineage", Lineage).items():
            if not any(f"{name.partition('/')[0]}/{storable(id)}" in sessions for id, _ in members):
                self.store("", {key("lineage", name): None})


def key(kind: str, name: str) -> str:
    return f"{_PREFIX}/{kind}/{storable(name)}"


def within(kind: str, session: str) -> str:
    """For a kind of which a session has many."""
    return f"{kind}/{len(session)}/{storable(session)}"


def storable(name: str) -> str:
    """A file's name may not be valid Unicode."""
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value)


def read_all(outbox: Outbox, kind: str, shape: type[T]) -> dict[str, T]:
    prefix = key(kind, "")
    found = {name[len(prefix) :]: decoded(value, shape) for name, value in outbox.cursors(prefix).items()}
    return {name: value for name, value in found.items() if value is not None}


def _gone(paths: Iterable[str]) -> bool:
    return not any(map(os.path.exists, paths))
