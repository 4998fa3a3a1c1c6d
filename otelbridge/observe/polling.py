"""Observing on any system: processes and sockets by polling, and the project's files by notifications."""

# ruff: noqa: PTH112, PTH118, PTH119, PTH120
from __future__ import annotations

import contextlib
import os
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psutil

from otelbridge.effects.paths import is_within
from otelbridge.observations import VARIABLE
from otelbridge.observe.arguments import TELLING_VARIABLE
from otelbridge.observe.hosts import Hosts
from otelbridge.observe.recorder import Process, Recorder

_EVERY, _LONGEST_REST = 0.01, 0.15
_RESTS = 10  # a look rests this many times as long as it took
_YOUNG = 10**9  # a process is asked what it runs for this long, since it may yet become another
_NOTIFIED_WITHIN = 50  # milliseconds
_MOST_GROUPS = 10_000


class _Tracked:
    def __init__(self, handle: psutil.Process, process: Process, start: int) -> None:
        self.handle, self.process, self.start = handle, process, start
        self.words: list[str] = []


class Polling:
    def __init__(self, recorder: Recorder, project: str) -> None:
        self._recorder, self._project, self._hosts = recorder, project, Hosts()
        self._tracked: dict[int, _Tracked] = {}
        self._leaders: dict[int, Process] = {}  # whose process group an orphan may be in
        self._pids = set(psutil.pids())
        self._changes = queue.SimpleQueue[tuple[int, set[tuple[int, str]]] | Exception]()
        self._watching, self._stopping = threading.Event(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._looked_at = time.time_ns()
        self._sockets_at = 0.0

    def start(self, command: Sequence[str], environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
        self._mark = environ[VARIABLE]
        self._watcher.start()
        self._watching.wait(5)
        began = time.time_ns()
        child = subprocess.Popen(command, env=environ, close_fds=False)
        self._pids.add(child.pid)
        with contextlib.suppress(psutil.Error):
            handle = psutil.Process(child.pid)
            # Linux counts from the boot, whose time it gives in whole seconds.
            self._offset = began - round(handle.create_time() * 1e9)
            self._track(handle, None, began)
        return child

    def step(self) -> int:
        """Looks once, and gives the time up to which all has been told."""
        now, began = time.time_ns(), time.thread_time()
        self._look_at_processes(now)
        rest = _rest(began, _EVERY)
        if time.monotonic() >= self._sockets_at:
            began = time.thread_time()
            self._look_at_sockets(now)
            self._sockets_at = time.monotonic() + _rest(began, 3 * _EVERY)
        self._take_changes()
        self._looked_at = now
        time.sleep(rest)
        return now - 2 * _NOTIFIED_WITHIN * 10**6

    def close(self) -> None:
        self._stopping.set()
        self._watcher.join(1)

    # Processes

    def _look_at_processes(self, now: int) -> None:
        pids = set(psutil.pids())
        for pid in sorted(pids - self._pids):
            with contextlib.suppress(psutil.Error, OSError):
                handle = psutil.Process(pid)
                if (parent := self._parent_of(handle)) or self._is_our_orphan(handle, pids):
                    created = round(handle.create_time() * 1e9) + self._offset
                    self._track(handle, parent, min(max(created, self._looked_at), now))
        self._pids, looks_closely = pids, time.monotonic() >= self._sockets_at
        for pid, it in list(self._tracked.items()):
            if pid not in pids or (looks_closely and _is_dead(it.handle)):
                self._recorder.exited(self._looked_at, self._tracked.pop(pid).process, None)
            elif now - it.start < _YOUNG:
                self._ask_for_program(it)

    def _parent_of(self, handle: psutil.Process) -> Process | None:
        if parent := self._tracked.get(handle.ppid()):
            return parent.process
        return None if sys.platform == "win32" else self._leaders.get(_starter_of(handle))  # it reuses ids

    def _is_our_orphan(self, handle: psutil.Process, pids: set[int]) -> bool:
        """As after `server &`, whose shell was gone before it could be seen."""
        starter = _starter_of(handle)
        was_brief = starter != handle.pid and not (starter in pids and starter in self._pids)
        return (
            (was_brief or handle.ppid() == 1)
            and is_within(handle.cwd(), self._project)
            and handle.environ().get(VARIABLE) == self._mark
        )

    def _track(self, handle: psutil.Process, parent: Process | None, start: int) -> None:
        process = self._recorder.started(start, handle.pid, parent)
        it = self._tracked[handle.pid] = _Tracked(handle, process, start)
        if parent:
            if len(self._leaders) >= _MOST_GROUPS:
                del self._leaders[next(iter(self._leaders))]
            self._leaders[handle.pid] = process
            if above := self._tracked.get(parent.pid):
                it.words = above.words  # until it becomes another program
        self._ask_for_program(it)

    def _ask_for_program(self, it: _Tracked) -> None:
        with contextlib.suppress(psutil.Error, OSError):
            if (words := list(filter(None, it.handle.cmdline()))) and words != it.words:
                it.words, it.process.cwd = words, it.handle.cwd()
                variables = {
                    k: v for k, v in it.handle.environ().items() if re.fullmatch(TELLING_VARIABLE, k)
                }
                name = it.handle.name()
                # The system names a script's process after the script, and puts its interpreter first.
                is_script = len(words) > 1 and os.path.basename(words[1])[:15] == name[:15]
                words = words[is_script:]
                self._recorder.executed(it.start, it.process, words[0], words, variables)

    def _look_at_sockets(self, now: int) -> None:
        found: list[tuple[Process, Any]] = []
        for it in self._tracked.values():
            with contextlib.suppress(psutil.Error, OSError):
                found += ((it.process, each) for each in it.handle.net_connections("tcp"))
        for process, each in sorted(found, key=lambda it: bool(it[1].raddr)):
            if each.status == psutil.CONN_LISTEN:
                self._recorder.network(now, process, "port", f"{each.laddr.port}/tcp")
            elif each.raddr:
                is_accepted = any(
                    it.status == psutil.CONN_LISTEN and it.laddr.port == each.laddr.port for _, it in found
                )
                if not is_accepted:
                    self._recorder.network(now, process, "connection", self._hosts.target(*each.raddr))

    # Files

    def _watch(self) -> None:
        import watchfiles

        try:
            for changes in watchfiles.watch(
                self._project,
                watch_filter=None,
                debounce=_NOTIFIED_WITHIN,
                step=5,
                stop_event=self._stopping,
                rust_timeout=10,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                self._watching.set()
                if changes:
                    self._changes.put((time.time_ns(), {(int(kind), path) for kind, path in changes}))
        except Exception as error:
            self._changes.put(error)
            self._watching.set()

    def _take_changes(self) -> None:
        from watchfiles import Change

        recorder = self._recorder
        while not self._changes.empty():
            if isinstance(news := self._changes.get(), Exception):
                recorder.blind_spot = f"cannot watch the project's files: {news}"
                continue
            told_at, changes = news
            for path in sorted({path for _, path in changes}):
                if not os.path.lexists(path):
                    if (Change.added, path) not in changes:
                        recorder.file(
                            _changed(os.path.dirname(path), told_at), recorder.unknown, "deleted", path
                        )
                    continue
                # A new folder may have been filled before it was watched.
                is_new_folder = os.path.isdir(path) and (Change.added, path) in changes
                below = (os.path.join(it, name) for it, _, names in os.walk(path) for name in names)
                for file in below if is_new_folder else () if os.path.isdir(path) else [path]:
                    recorder.file(_changed(file, told_at), recorder.unknown, "written", file)


def _starter_of(handle: psutil.Process) -> int:
    """What still tells where an orphan came from."""
    if sys.platform == "win32":
        return handle.ppid()
    else:  # noqa: RET505 (for mypy)
        return os.getpgid(handle.pid)


def _rest(began: float, least: float) -> float:
    return min(max(_RESTS * (time.thread_time() - began), least), _LONGEST_REST)


def _is_dead(handle: psutil.Process) -> bool:
    """An orphan stays listed for as long as nothing collects it."""
    try:
        return handle.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _changed(path: str, told_at: int) -> int:
    """The file's own time, which is nearer than that of the notification."""
    try:
        stat = os.lstat(path)
    except OSError:
        return told_at
    changed = max(stat.st_mtime_ns, stat.st_ctime_ns)
    return changed if told_at - 10**9 < changed < told_at else told_at
