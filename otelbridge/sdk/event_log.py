"""Sessions on disk in the `otelbridge` format, one file for each run, for `replay` and `report`."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from otelbridge import events as ev
from otelbridge.formats.wire import to_line
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.sanitizing import EventSanitizer
from otelbridge.spans.options import Options

MAX_BYTES = 256 * 1024 * 1024

_OURS = re.compile(r"otelbridge-\d{8}T\d{6}-[0-9a-f]{12}\.jsonl")
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class LogFolder:
    """Past its limit, the logs that have been quiet longest are deleted. One log may fill half of it."""

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.max_bytes = MAX_BYTES
        self._options = options
        self._room = 0  # to be written before the next look at the folder's size

    def open(self, session_id: str, file: str = "") -> SessionLog:
        """`file` is the log that a parent process has begun."""
        name = f"otelbridge-{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{os.urandom(6).hex()}.jsonl"
        return SessionLog(self, self.path / (file or name), session_id, EventSanitizer(self._options))

    def append(self, file: Path, data: bytes) -> int:
        """One write to a file opened for appending, so threads and forks never mix their lines."""
        self._room -= len(data)
        if self._room < 0:
            self._room = self.max_bytes // 16
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._prune(self.max_bytes - self._room - len(data), file)
        descriptor = os.open(file, _APPEND, 0o600)
        try:
            if os.write(descriptor, data) < len(data):
                raise OSError(0, "the disk is full")
            return os.fstat(descriptor).st_size
        finally:
            os.close(descriptor)

    def _prune(self, room: int, kept: Path) -> None:
        logs = []
        for path in self.path.iterdir():
            with contextlib.suppress(FileNotFoundError):  # another process prunes too
                if _OURS.fullmatch(path.name):
                    status = path.stat()
                    logs.append((path == kept, status.st_mtime_ns, status.st_size, path))
        for is_kept, _, size, path in sorted(logs, reverse=True):
            room -= size
            if room < 0 and not is_kept:
                with contextlib.suppress(OSError):
                    path.unlink()


class SessionLog:
    def __init__(self, folder: LogFolder, file: Path, session_id: str, sanitizer: EventSanitizer) -> None:
        self._folder = folder
        self.file = file
        self._session_id = session_id
        self._sanitizer = sanitizer
        self._call_ids: dict[str, str] = {}
        self._is_stopped = False

    def unused_call_id(self, call_id: str) -> str:
        """A reader takes a second call with the same id for a repeat."""
        if len(self._call_ids) >= 10 * MOST_OPEN:
            self._call_ids.clear()
        claim = os.urandom(4).hex()
        return call_id if self._call_ids.setdefault(call_id, claim) == claim else f"{call_id}~{claim}"

    @guarded
    def write(self, *events: ev.Event) -> None:
        if self._is_stopped:
            return
        limit = self._folder.max_bytes // 2
        try:
            if self._append(stored for event in events for stored in self._sanitizer.of(event)) > limit:
                self._is_stopped = True
                self._append([ev.SessionDescribed(attributes={"otelbridge.log.truncated": True})])
                warn(f"{self.file} has reached {limit >> 20} MiB; the rest of the session is not logged")
        except OSError as error:
            self._is_stopped = True
            warn(f"cannot write an event log in {self._folder.path}: {error.strerror}")

    def _append(self, events: Iterable[ev.Event]) -> int:
        return self._folder.append(self.file, b"".join(to_line(event, self._session_id) for event in events))
