"""What is stored about followed sessions, as cursors in the outbox. These types are the stored format."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec import Struct

from otelbridge.engine.timeouts import FORGET_AFTER
from otelbridge.export.outbox import Cursors, Outbox, Settled, decoded
from otelbridge.export.signals import Signal
from otelbridge.export.span_queue import SpanQueue
from otelbridge.live.session import forget
from otelbridge.words import storable

T = TypeVar("T")
Lineage = list[tuple[str, bytes]]  # the ids and paths of sessions that open alike, in the order followed

_PREFIX = "watch/2"  # the number is the version of these records


class PositionRow(Struct, frozen=True, array_like=True):
    offset: int = 0
    check: int = 0


class Progress(Struct):
    settings: bytes = b""  # what its hook said
    missing_since: float = 0
    signals: tuple[Signal, ...] = ("traces",)  # those that all that has been read was queued as


class Unfinished(Struct):
    """A session that still has spans to give."""

    path: bytes
    hooked: bool
    working: bool
    active_at: float


class WatchState:
    def __init__(self, queue: SpanQueue) -> None:
        self.outbox, self.queue = queue.outbox, queue

    def store(self, session: str, cursors: Cursors) -> None:
        self.queue.add(Settled(session, (), {}, cursors))
        self.queue.flush()

    def read(self, kind: str, name: str, shape: type[T]) -> T | None:
        return decoded(self.outbox.cursor(key(kind, name)), shape)

    def read_all(self, kind: str, shape: type[T]) -> dict[str, T]:
        return read_all(self.outbox, kind, shape)

    def positions(self, session: str) -> dict[bytes, PositionRow]:
        """By path, NUL and header id."""
        return dict(self.read_all(within("positions", session), tuple[bytes, PositionRow]).values())

    def paths(self, session: str) -> set[str]:
        return {os.fsdecode(name.partition(b"\0")[0]) for name in self.positions(session)}

    def paths_lacking(self, signals: Iterable[Signal]) -> set[str]:
        """Of the sessions that were read when one of these was not wanted."""
        wanted, sessions = set(signals), self.read_all("progress", Progress)
        return {
            path for name, it in sessions.items() if wanted - set(it.signals) for path in self.paths(name)
        }

    def without_positions(self, session: str) -> dict[str, None]:
        return dict.fromkeys(self.outbox.cursors(key(within("positions", session), "")))

    def withdraw(self, session: str) -> None:
        """It may not be sent. Should that change, it is read again."""
        cursors: dict[str, bytes | None] = {key("unfinished", session): None}
        if self.queue.withdraw(session) and (progress := self.read("progress", session, Progress)):
            progress.signals = ()
            cursors[key("progress", session)] = encode(progress)
        self.store(session, cursors)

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
                keys = [key("progress", session), *(key("file", it) for it in paths)]
                forget(self.outbox, session, [*keys, *self.without_positions(session)])
                del sessions[session]
        for name, members in self.read_all("lineage", Lineage).items():
            if not any(f"{name.partition('/')[0]}/{storable(id)}" in sessions for id, _ in members):
                self.store("", {key("lineage", name): None})


def key(kind: str, name: str) -> str:
    return f"{_PREFIX}/{kind}/{storable(name)}"


def within(kind: str, session: str) -> str:
    """For a kind of which a session has many."""
    return f"{kind}/{len(session)}/{storable(session)}"


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value)


def read_all(outbox: Outbox, kind: str, shape: type[T]) -> dict[str, T]:
    prefix = key(kind, "")
    found = {name[len(prefix) :]: decoded(value, shape) for name, value in outbox.cursors(prefix).items()}
    return {name: value for name, value in found.items() if value is not None}


def _gone(paths: Iterable[str]) -> bool:
    return not any(map(os.path.exists, paths))
