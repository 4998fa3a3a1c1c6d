"""One run's records as a tree of processes."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from otelbridge import observations as ob

NEVER = sys.maxsize
_BRIEF = 200_000_000
Activity = ob.Acted | ob.Folded | ob.Dropped
# Given a time, each run's name and new records, up to that time at least.
Observations = Callable[[int], Iterable[tuple[str, Iterable[ob.Header | ob.Record]]]]


class Process:
    __slots__ = (
        *("activity", "children", "code", "command", "cwd", "end", "is_agent", "is_claimed", "keys"),
        *("number", "parent", "pid", "program", "runs_script", "start", "thread", "was_shell"),
    )

    def __init__(self, number: int, parent: Process | None, pid: int, start: int) -> None:
        self.number, self.parent, self.pid, self.start, self.end = number, parent, pid, start, NEVER
        self.thread = 0
        self.children: list[Process] = []
        self.activity: list[Activity] = []
        self.keys: list[str] = []
        self.program = self.command = self.cwd = ""  # no program: it is a copy of its parent
        self.code: int | None = None
        self.runs_script = self.was_shell = self.is_agent = self.is_claimed = False

    def lineage(self) -> Iterator[Process]:
        """Itself, its parent, and so on."""
        process: Process | None = self
        while process:
            yield process
            process = process.parent

    def tree(self) -> list[Process]:
        """Itself and all below it, parents first."""
        found = [self]
        for process in found:  # grows as it goes
            found += process.children
        return found

    @property
    def is_orphan(self) -> bool:
        """Its parent was gone before anyone could tell what that was."""
        if (parent := self.parent) is None:
            return self.number > 1
        return not parent.was_shell and parent.end < min(self.end, parent.start + _BRIEF)

    @property
    def has_failed(self) -> bool:
        return bool(self.code) and self.code not in (-13, 141)  # SIGPIPE: its reader had enough


def outermost(processes: Iterable[Process]) -> list[Process]:
    """One may lie within another, and must not count twice."""
    found = dict.fromkeys(processes)
    return [process for process in found if sum(it in found for it in process.lineage()) == 1]


def processes_under(roots: Iterable[Process]) -> list[Process]:
    """These and all below them, each once, parents first."""
    return [process for root in outermost(roots) for process in root.tree()]


class Run:
    def __init__(self, name: str, header: ob.Header) -> None:
        self.name, self.observer, self.project = name, header.observer, header.project
        self.start = self.latest = header.time
        self.stopped: ob.Stopped | None = None
        self.unknown = Process(0, None, 0, header.time)  # has what no process is known for
        self.processes = {0: self.unknown}
        self.by_key = defaultdict[str, list[Process]](list)

    def covers(self, start: int, end: int) -> bool:
        return self.start <= end and (self.stopped is None or start <= self.stopped.time)

    def add(self, record: ob.Record) -> None:
        self.latest = max(self.latest, record.time)
        process = self.processes.get(record.process, self.unknown)
        match record:
            case ob.Acted() | ob.Folded() | ob.Dropped():
                process.activity.append(record)
            case ob.Started() if record.process not in self.processes:
                parent = self.processes.get(record.parent) if record.parent else None
                process = self.processes[record.process] = Process(
                    record.process, parent, record.pid, record.time
                )
                process.thread = record.thread
                if parent:
                    parent.children.append(process)
            case ob.Executed():
                if record.program:
                    process.program, process.command = record.program, record.command
                    process.runs_script = record.runs_script
                process.cwd, process.was_shell = record.cwd, process.was_shell or record.runs_script
                for key in record.keys:
                    if key not in process.keys:
                        process.keys.append(key)
                        self.by_key[key].append(process)
            case ob.Exited():
                process.end, process.code = record.time, record.code
            case ob.IsAgent():
                process.is_agent = True
            case ob.Stopped():
                self.stopped = record


class Runs(dict[str, Run]):
    def __init__(self, observations: Observations) -> None:
        self._observations = observations

    def read(self, until: int = 0) -> None:
        for name, records in self._observations(until):
            for record in records:
                if isinstance(record, ob.Header):
                    self[name] = Run(name, record)
                else:
                    self[name].add(record)
