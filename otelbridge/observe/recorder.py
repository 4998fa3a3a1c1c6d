"""From what an observer sees to records: folded, redacted and bounded."""

# ruff: noqa: PTH112, PTH116
from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from otelbridge import observations as ob
from otelbridge.effects.secret_files import is_secret_file
from otelbridge.engine.projects import Projects
from otelbridge.observe import arguments
from otelbridge.observe.folding import Folding, is_own_login
from otelbridge.observe.sessions import SessionSearch
from otelbridge.observe.store import MOST_BYTES, Store
from otelbridge.redaction import Redactor
from otelbridge.spans.observed.summary import top_folder

_MOST_LISTED = {"read": 300, "few": 100, "changed": 2000, "network": 200}  # for each process
_MOST_FOLDERS = 100  # counted apart for each process
_MOST_UNDECIDED = 200
_COUNTS_EVERY = 200_000_000
_SEARCH_FOR = 3 * 10**9  # after a process has started, since its call may be written later
_COARSE = 10_000_000  # files' times lag behind the clock


@dataclass(slots=True, eq=False)
class Process:
    number: int
    pid: int
    cwd: str
    program: str = ""  # its parent's, until it has one
    command: str = ""
    call: str = ""
    is_named: bool = False  # for good: whatever it becomes later is only its interpreter
    is_server: bool = False  # it works for one call after another, so what it does again is news
    is_recorded: bool = True
    is_ours: bool = False  # a hook of otelbridge's, or its follower
    ports: list[str] = field(default_factory=list)
    listed: set[tuple[str, str]] = field(default_factory=set)
    sizes: Counter[str] = field(default_factory=Counter)


class Recorder:
    """Observers call it from one thread. Its methods raise OSError if the file cannot be written."""

    def __init__(
        self,
        store: Store,
        search: SessionSearch,
        folding: Folding,
        project: str,
        redactor: Redactor,
        projects: Projects,
        servers: Mapping[str, str],
    ) -> None:
        self.unknown = Process(0, 0, project, is_server=True)
        self.blind_spot = ""  # what an observer that goes on has found that it cannot see
        self.running: dict[int, Process] = {}  # by number
        self._store, self._search, self._folding, self._project = store, search, folding, project
        self._redactor, self._projects, self._servers = redactor, projects, servers
        self._count = self._counted_at = self._search_until = 0
        self._counts: dict[Process, Counter[tuple[ob.Action | None, str]]] = {}  # None: dropped
        self._counted_until: dict[Process, int] = {}
        self._undecided: dict[tuple[Process, str], int] = {}  # open for writing, and not yet written

    # Processes

    def started(self, time: int, pid: int, parent: Process | None, cwd: str = "", thread: int = 0) -> Process:
        self._count += 1
        process = self.running[self._count] = Process(self._count, pid, cwd)
        if parent:
            process.cwd, process.program, process.command = cwd or parent.cwd, parent.program, parent.command
            process.call, process.is_server, process.is_ours = parent.call, parent.is_server, parent.is_ours
        process.is_recorded = self._add(
            ob.Started(time, process.number, parent.number if parent else 0, pid, thread)
        )
        self._search_until = time + _SEARCH_FOR
        return process

    def executed(
        self, time: int, process: Process, path: str, words: list[str], variables: Mapping[str, str]
    ) -> None:
        program, command = (
            arguments.program_of(words[0] if words and path.startswith(("/proc/", "/dev/fd/")) else path),
            "",
        )
        script = arguments.script_in(program, words)
        keys = list(dict.fromkeys(arguments.keys_of(words, script)))
        if servers := [self._servers[key] for key in keys if key in self._servers]:
            keys, process.is_server = keys + servers, True
        if (call := arguments.call_in(variables)) and call != process.call:
            keys, process.call = [*keys, call], call
        process.is_ours |= arguments.is_our_hook(words)
        cwd = self._shown(process.cwd)
        if process.is_named and script is None:
            program = ""
        else:
            program = self._redactor.redact(program)
            if script is None and cwd and not any(map(self._projects.excludes, words)):
                command = arguments.shown(program, words, process.cwd, variables, self._redactor)
            process.program, process.command = program, command
            process.is_named = script is None and not arguments.is_launcher(program)
        self._add(ob.Executed(time, process.number, program, command, cwd, keys, script is not None))

    def exited(self, time: int, process: Process, code: int | None) -> None:
        self._decide([key for key in self._undecided if key[0] is process], is_last=True)
        self._write_counts(process)
        if self.running.pop(process.number, None) and process.is_recorded:
            self._store.add(ob.Exited(time, process.number, code))

    # What they do

    def file(self, time: int, process: Process, action: ob.Action, path: str, detail: ob.Detail = "") -> None:
        is_read = action == "read"
        if action == "written":
            self._search.written(path, process.number)
        kind, folder, _ = self._folding.place(path, is_read)
        if kind == "ignored" or process.is_ours or (action, path) in process.listed:
            return
        if kind != "folded":
            if is_read and os.path.isdir(path):
                return
            group = "few" if kind == "few" else "read" if is_read else "changed"
            is_secret = is_read and kind == "listed" and is_secret_file(path)
            if self._may_list(process, "changed" if is_secret else group):
                process.listed -= {("written", path), ("deleted", path)} if not is_read else set()
                process.listed.add((action, path))
                if is_secret and is_own_login(process.program, path):
                    detail = "login"
                self._act(time, process, action, self._shown(path), detail, folder)
                return
            folder = folder or top_folder(path, self._project)
            if group == "changed":
                self._tally(time, process, None, "")
        if action != "folder removed":
            self._tally(time, process, action, folder)

    def may_write(self, time: int, process: Process, path: str) -> None:
        """A database opens its file for writing even to read it, so the file's time has to tell."""
        self._search.written(path, process.number)
        if len(self._undecided) < _MOST_UNDECIDED:
            self._undecided.setdefault((process, path), time)
        else:
            self.file(time, process, "written", path)

    def network(self, time: int, process: Process, action: ob.Action, target: str) -> None:
        if process.is_ours or (action, target) in process.listed:
            return
        if not self._may_list(process, "network"):
            self._tally(time, process, None, "")
            return
        process.listed.add((action, target))
        if action == "port" and target not in process.ports:
            process.ports.append(target)
        self._act(time, process, action, self._redactor.redact(target))

    def _may_list(self, process: Process, group: str) -> bool:
        process.sizes[group] += 1
        return process.sizes[group] <= _MOST_LISTED[group]

    def _act(
        self,
        time: int,
        process: Process,
        action: ob.Action,
        target: str,
        detail: ob.Detail = "",
        folder: str = "",
    ) -> None:
        if target:
            self._add(ob.Acted(time, process.number, action, target, detail, folder and self._shown(folder)))
        else:
            self._tally(time, process, None, "")
        if process.is_server:
            self._tally(time, process, None, "", 0)  # so that it forgets what it has listed

    def _shown(self, path: str) -> str:
        return "" if self._projects.excludes(path) else self._redactor.redact(path)

    def _tally(
        self, time: int, process: Process, action: ob.Action | None, folder: str, count: int = 1
    ) -> None:
        counts = self._counts.get(process)
        if counts is None:
            counts = self._counts[process] = Counter()
        if len(counts) >= _MOST_FOLDERS and (action, folder) not in counts:
            action, folder = None, ""
        counts[action, folder] += count
        self._counted_until[process] = time

    # The file

    def flush(self, until: int, *, is_last: bool = False) -> None:
        """All that happened before `until` has been told."""
        self._decide(list(self._undecided), is_last=is_last)
        if is_last or until - self._counted_at > _COUNTS_EVERY:
            self._counted_at = until
            for process in [*(it for it in self._counts if it is not self.unknown), self.unknown]:
                self._write_counts(process)
        if is_last or until < self._search_until:
            for session_id, writer in self._search.look(is_last=is_last):
                self._store.keep_for(session_id)
                if writer:
                    self._store.add(ob.IsAgent(until, writer))
        self._store.flush(until)

    def stop(self, time: int, failure: str) -> None:
        self.flush(time, is_last=True)
        self._store.add(ob.Stopped(time, 0, failure))
        self._store.flush(time)

    def _decide(self, keys: list[tuple[Process, str]], *, is_last: bool) -> None:
        for process, path in keys:
            opened = self._undecided[process, path]
            try:
                changed = os.stat(path).st_mtime_ns
            except OSError:
                changed = opened
            if is_written := changed >= opened - _COARSE:
                self.file(max(changed, opened), process, "written", path)
            if is_written or is_last:
                del self._undecided[process, path]

    def _write_counts(self, process: Process) -> None:
        time = self._counted_until.pop(process, 0)
        for (action, folder), count in self._counts.pop(process, {}).items():
            if action is None:
                if count and (process is self.unknown or process.is_recorded):
                    self._store.add(ob.Dropped(time, process.number, count))
                elif count:
                    self._tally(time, self.unknown, None, "", count)
            # Counts give way first, so that there is room for what matters more.
            elif self._store.size < MOST_BYTES // 2:
                self._store.add(ob.Folded(time, process.number, action, self._shown(folder), count))
        if process.is_server:
            process.listed.clear()
            process.sizes.clear()

    def _add(self, record: ob.Record) -> bool:
        if has_room := self._store.size < MOST_BYTES:
            self._store.add(record)
        else:
            self._tally(record.time, self.unknown, None, "")
        return has_room
