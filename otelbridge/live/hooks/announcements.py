"""What hooks have left for a follower."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.engine.timeouts import FORGET_AFTER
from otelbridge.engine.traceparent import under
from otelbridge.engine.transcript import Session
from otelbridge.errors import SettingError
from otelbridge.live.hooks.entry import ANNOUNCEMENTS, SESSION_SETTINGS, file_name
from otelbridge.spans.tree import RootContext
from otelbridge.storage.paths import canonical

# How long to wait for a transcript to appear. Each later hook announces it again.
_WAIT_SECONDS, _WAIT_AFTER_END = 60.0, 2.0


class Announcement(msgspec.Struct):
    """The latest word on one transcript."""

    version: Literal[1]
    path: str
    time: float
    ended: bool
    reason: str
    traceparent: str
    settings: str = ""  # in hexadecimal
    files: dict[str, bytes] = {}  # that it was read from, with their content

    @property
    def root_context(self) -> RootContext:
        """The trace and span that the agent was started under, if any."""
        return under(self.traceparent)

    @property
    def own_settings(self) -> bytes:
        """The hook's flags and variables, for `session_settings`."""
        with contextlib.suppress(ValueError):
            return bytes.fromhex(self.settings)
        return b""

    @property
    def has_expired(self) -> bool:
        return abs(time.time() - self.time) > (_WAIT_AFTER_END if self.ended else _WAIT_SECONDS)

    def remove(self) -> None:
        for name, content in self.files.items():
            with contextlib.suppress(OSError):
                if Path(name).read_bytes() == content:  # else a hook has been here since
                    Path(name).unlink()


class Announcements:
    """Those that one process answers. `is_ours` is given a hook's settings, and may raise SettingError."""

    def __init__(self, state_dir: Path, is_ours: Callable[[bytes], bool]) -> None:
        self.ours: dict[str, Announcement] = {}  # by the transcript's path
        self.left_to_others: dict[str, float] = {}  # transcripts, with when they were announced
        self._state_dir, self._is_ours = state_dir, is_ours

    def refresh(self) -> list[str]:
        """The transcripts that have been announced since the last call, to us or to others."""
        before, self.ours, news = self.ours, {}, []
        for path, latest in read_announcements(self._state_dir).items():
            if self.left_to_others.get(path) == latest.time:
                continue
            if path not in before or before[path].time != latest.time:
                self.left_to_others.pop(path, None)
                news.append(path)
                with contextlib.suppress(SettingError):  # following it will say what is wrong
                    if not self._is_ours(latest.own_settings):
                        self.left_to_others[path] = latest.time
                        continue
            self.ours[path] = latest
        return news

    def of(self, session: Session) -> Announcement | None:
        return next((self.ours[path] for path in main_paths(session) if path in self.ours), None)

    def settings_of(self, paths: Iterable[str]) -> bytes | None:
        """What a session's latest hook said, whichever process answered that."""
        found = (_last(self._state_dir, path) or self.ours.get(path) for path in paths)
        return next((latest.own_settings for latest in found if latest), None)

    def remove_old(self, now: float) -> None:
        for folder in ANNOUNCEMENTS, SESSION_SETTINGS:
            for old in _read_all(self._state_dir / folder):
                if now - old.time > FORGET_AFTER and not os.path.exists(old.path):  # noqa: PTH110 (never raises)
                    old.remove()


def main_paths(session: Session) -> list[str]:
    """The files that a hook may name."""
    return [str(it.path) for it in takewhile(lambda it: not it.header.parent_id, session.transcripts)]


def read_announcements(state_dir: Path) -> dict[str, Announcement]:
    """By the transcript's path."""
    found: dict[str, Announcement] = {}
    for latest in sorted(_read_all(state_dir / ANNOUNCEMENTS), key=lambda it: it.time):
        if earlier := found.get(latest.path):
            latest.files |= earlier.files
            latest.traceparent = earlier.traceparent or latest.traceparent
        found[latest.path] = latest
    return found


def _last(state_dir: Path, path: str) -> Announcement | None:
    """It outlasts the follower, so that a session keeps its hook's settings under any later process."""
    with contextlib.suppress(OSError):
        found = _read(state_dir / SESSION_SETTINGS / f"{file_name(path)}.json")
        return found if found and found.path == path else None
    return None


def _read_all(folder: Path) -> Iterator[Announcement]:
    with contextlib.suppress(OSError):
        for file in list(folder.iterdir()):
            with contextlib.suppress(OSError):
                if found := _read(file):
                    yield found


def _read(file: Path) -> Announcement | None:
    if file.suffix == ".json":
        content = file.read_bytes()
        with contextlib.suppress(ValueError):
            # Unlike msgspec, json takes the lone surrogates of a path that is not Unicode.
            found = msgspec.convert(json.loads(content.decode(errors="surrogateescape")), Announcement)
            found.path, found.files = canonical(found.path), {str(file): content}
            return found
    if file.suffix == ".json" or time.time() - file.stat().st_mtime > _WAIT_SECONDS:
        file.unlink()  # damaged, or left half-written
    return None
