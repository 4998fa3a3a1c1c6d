"""What hooks have left for a follower."""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.engine.traceparent import under
from otelbridge.live.hooks.entry import NOTES
from otelbridge.spans.tree import RootContext
from otelbridge.storage.paths import canonical

_ENDPOINT_SECRETS = re.compile(rb"(?i)(endpoint=(?:\w+://)?)(?:[^\0/]*@)?([^\0?]*)[^\0]*")  # login and query
# How long to wait for a transcript to appear. Each later hook leaves a new note.
_WAIT_SECONDS, _WAIT_AFTER_END = 60.0, 2.0


class Note(msgspec.Struct):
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
            return _ENDPOINT_SECRETS.sub(rb"\1\2", bytes.fromhex(self.settings))
        return b""

    @property
    def has_expired(self) -> bool:
        return abs(time.time() - self.time) > (_WAIT_AFTER_END if self.ended else _WAIT_SECONDS)

    def remove(self) -> None:
        for name, content in self.files.items():
            with contextlib.suppress(OSError):
                if Path(name).read_bytes() == content:  # else a hook has been here since
                    Path(name).unlink()


def read_notes(state_dir: Path) -> dict[str, Note]:
    """By the transcript's path."""
    found = []
    with contextlib.suppress(OSError):
        for file in list((state_dir / NOTES).iterdir()):
            with contextlib.suppress(OSError):
                if note := _read(file):
                    found.append(note)
    notes: dict[str, Note] = {}
    for note in sorted(found, key=lambda note: note.time):
        if earlier := notes.get(note.path):
            note.files |= earlier.files
            note.traceparent = earlier.traceparent or note.traceparent
        notes[note.path] = note
    return notes


def _read(file: Path) -> Note | None:
    if file.suffix == ".json":
        import json  # it takes the lone surrogates of a path that is not Unicode

        content = file.read_bytes()
        with contextlib.suppress(ValueError):
            note = msgspec.convert(json.loads(content.decode(errors="surrogateescape")), Note)
            note.path, note.files = canonical(note.path), {str(file): content}
            return note
    if file.suffix == ".json" or time.time() - file.stat().st_mtime > _WAIT_SECONDS:
        file.unlink()  # damaged, or left half-written
    return None
