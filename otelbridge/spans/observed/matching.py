"""Which process is a call's own. Where two would fit alike, none is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec import Struct

from otelbridge.effects.attempts import UNSEEN
from otelbridge.effects.paths import path_key
from otelbridge.events import ToolCalled
from otelbridge.observations import Acted, call_key, command_key, server_key
from otelbridge.spans.observed.runs import NEVER, Activity, Process, Run

LAG = 250_000_000  # between a process's end and its call's
BACKGROUND_GRACE = 750_000_000  # a sandbox may still be starting when the call has returned
_EARLY = 1_000_000_000  # an agent may start a call before it has written the response that makes it
ROUNDING = 2_000_000  # transcripts have milliseconds
POLL = 50_000_000  # by which a polled time may be off


class Window(Struct, eq=False):
    """A call, as far as attribution needs it."""

    start: int
    id_key: str
    key: str  # of its command or its MCP server
    command: str
    cwd: str
    may_write: bool
    end: int = NEVER
    grace: int = ROUNDING  # how long after its end its process may start

    def holds(self, time: int) -> bool:
        return self.start - ROUNDING <= time <= self.end + ROUNDING


def window_of(call: ToolCalled, start: int) -> Window:
    key = server_key(call.mcp_server) if call.mcp_server else call.command and command_key(call.command)
    return Window(
        start, call_key(call.id), key, call.command, call.cwd, bool(key) or call.touch in ("edit", "shell")
    )


def processes_of(call: Window, run: Run, others: Collection[Window]) -> list[Process]:
    """The topmost. `others` are the calls that are still open."""
    if found := run.by_key.get(call.id_key):
        return [it for it in found if not it.is_claimed and call.start - _EARLY <= it.start]
    foreign = {key for it in others for key in (it.id_key, it.key)} - {call.key}
    found = [
        process
        for process in run.by_key.get(call.key, ())
        if call.start - _EARLY <= process.start <= call.end + call.grace
        and not any(it.is_claimed or not foreign.isdisjoint(it.keys) for it in _below_agent(process))
    ]
    if len(found) > 1:
        top = min(map(_depth, found))
        tests: list[Callable[[Process], bool]] = [
            lambda it: _depth(it) == top,
            lambda it: call.holds(it.start),
            lambda it: path_key(it.cwd) == path_key(call.cwd),
            lambda it: it.end <= call.end + ROUNDING,
        ]
        if all(it.key != call.key for it in others):  # an agent may write several results at once
            tests.append(lambda it: call.end - LAG <= it.end)
        for test in tests:
            found = list(filter(test, found)) or found
    return found if len(found) == 1 else []


def next_process_of(call: Window, run: Run, others: Collection[Window]) -> Process | None:
    """For a call with no times. Only strace misses none, and so keeps their order."""
    if run.observer != "strace" or any(it.key == call.key for it in others):
        return None
    shells = (it for it in run.by_key.get(call.key, ()) if it.was_shell)
    free = [it for it in shells if not any(above.is_claimed for above in _below_agent(it))]
    return min(free, key=lambda it: (_depth(it), it.start), default=None)


def inside_wrappers(root: Process, call: Window) -> Process:
    """The shell that runs the command itself, below whatever sets up the agent's sandbox."""
    return next((it for it in reversed(root.tree()) if it.was_shell and call.key in it.keys), root)


def parts_of(call: Window, run: Run, others: Sequence[Window], first_call: int) -> list[Process]:
    """Programs that the command names, where their shell was too brief for polling, or is built in."""
    slack = POLL if run.observer == "poll" else ROUNDING

    def is_named_by(it: Process, window: Window) -> bool:
        is_meanwhile = window.start - slack <= it.start <= window.end + slack
        return is_meanwhile and all(
            word in window.command for word in it.command.split() if UNSEEN not in word
        )

    def is_topmost(it: Process) -> bool:
        if it.parent is None or it.is_orphan:
            return it.is_orphan
        return it.parent.is_agent or (run.observer == "poll" and it.parent.start < first_call)

    return [
        it
        for it in run.processes.values()
        if it.command
        and is_named_by(it, call)
        and is_topmost(it)
        and not any(above.is_claimed for above in _below_agent(it))
        and not any(is_named_by(it, other) for other in others)
    ]


def _below_agent(process: Process) -> Iterable[Process]:
    for it in process.lineage():
        if it.is_agent:
            return
        yield it


def _depth(process: Process) -> int:
    return sum(1 for _ in process.lineage())


def servers_work(call: Window, run: Run, others: Sequence[Window]) -> list[Activity]:
    """What a call's MCP server did while it had no other call to answer."""
    servers = [it for it in run.by_key.get(call.key, ()) if it.start <= call.end and call.start <= it.end]
    rivals = [it for it in others if it.key == call.key]
    processes = {it.number: it for server in servers for it in server.tree()}
    return [
        activity
        for process in processes.values()
        for activity in process.activity
        if call.holds(activity.time) and not any(it.holds(activity.time) for it in rivals)
    ]


def _was_seen(call: Window, run: Run, taken: Sequence[Process]) -> bool:
    found = (*run.by_key.get(call.id_key, ()), *run.by_key.get(call.key, ()))
    return any(it.was_shell and call.holds(it.start) and it not in taken for it in found)


def notified_changes(
    call: Window, own: Sequence[Process], run: Run, others: Sequence[Window], first_call: int
) -> list[Activity]:
    """A notification names no process, so a change is a call's only while nothing else was at work."""
    changes = [it for it in run.unknown.activity if isinstance(it, Acted) and call.holds(it.time)]
    if not changes:
        return []
    numbers = {it.number for root in own for it in root.tree()}
    # Where a call's process was seen, that tells more closely when the call was at work.
    rivals = [(it.start, it.end) for it in others if it.may_write and not _was_seen(it, run, own)]
    rivals += (
        (process.start - POLL, process.end + POLL)
        for process in run.processes.values()
        if process.end >= call.start
        and process.number not in numbers
        and any(
            it.is_claimed or it.is_orphan or (it.was_shell and it.start >= first_call)
            for it in process.lineage()
        )
    )
    since = min((it.start - POLL for it in own), default=0)
    return [
        it for it in changes if since <= it.time and not any(start <= it.time <= end for start, end in rivals)
    ]
