"""dsh's tool calls. A command that fails is not flagged: its result ends in a marker."""

from __future__ import annotations

import re

from otelbridge.events import (
    AgentSpawned,
    ApprovalRequested,
    ApprovalResolved,
    BackgroundEnded,
    Event,
    ToolCalled,
    ToolReturned,
)
from otelbridge.formats import changes
from otelbridge.formats.base import BadRecord
from otelbridge.formats.dsh.records import Data
from otelbridge.formats.loose import (
    as_list,
    as_object,
    as_text,
    content_text,
    first_text,
)
from otelbridge.formats.usual_tools import usual_call

_EXITED = re.compile(r"\[(?:exit code:|shell exited: code|Command finished with exit code) (-?\d{1,10})\]")
_STOPPED = re.compile(
    r"\[(?:(?P<timeout>timed out after)|(?P<interrupted>stopped:|(?:shell )?killed by signal))"
)
_BACKGROUND = re.compile(
    r"\Astarted background (?:job|task) (\S+)\Z|; moved to background job (\S+)\]\n[^\n]*\Z"
)
_JOB_EXIT = re.compile(r"exit code: (-?\d{1,10})")
_JOB_ENDED = re.compile(r"\[status: (?:completed|failed|killed)")
_ERROR_TYPES = {
    "DENIED": "denied",
    "ABORTED": "interrupted",
    "INVALID_ARG": "invalid",
    "UNKNOWN_TOOL": "invalid",
}
_CHILD = re.compile(r"started (?:subagent (\S+)\Z|background )")


class Tools:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._open: dict[str, ToolCalled] = {}
        self._childless: dict[str, str] = {}  # open delegating calls, to their descriptions
        self._approvals: dict[str, str] = {}
        self._denied: set[str] = set()
        self._running: set[str] = set()
        self._settled: dict[str, BackgroundEnded] = {}  # jobs that ended before their call returned

    def call(self, data: Data, time: int) -> list[Event]:
        call_id, name = as_text(data.sub_call_id or data.call_id), as_text(data.name)
        if not call_id or not name:
            raise BadRecord("a tool call has no id or name")
        call = usual_call(call_id, name, data.arguments, time=time, agent=self._agent, format="dsh")
        self._open[call_id] = call
        if not name.startswith(("subagent", "spawn_teammate")):
            return [call]
        arguments = as_object(data.arguments)
        self._childless[call_id] = first_text(arguments, "description")
        prompt = first_text(arguments, "prompt")
        return [call, AgentSpawned(time=time, agent=self._agent, call_id=call_id, prompt=prompt)]

    def dispatched(self, data: Data, time: int) -> list[Event]:
        """The end of a call made by a `run_code` program. Early logs record no start."""
        started = [] if as_text(data.sub_call_id) in self._open else self.call(data, time)
        return [*started, *self.result(data, time)]

    def result(self, data: Data, time: int) -> list[Event]:
        call_id, content, flagged = _result_parts(data)
        if not call_id:
            raise BadRecord("a tool result has no call id")
        result = ToolReturned(time=time, agent=self._agent, id=call_id, output=content_text(content))
        if flagged:
            code = first_text(as_object(data.error), "code")
            result.error_type = "denied" if call_id in self._denied else _error_type(code)
        self._childless.pop(call_id, None)
        call = self._open.pop(call_id, None)
        events: list[Event] = [result]
        if call is None or flagged:
            return events
        if call.touch == "shell":
            _read_markers(result, ends_with_command=call.name in ("bash", "pwsh"))
            if ended := self._settled.pop(result.background_id, None):
                events.append(ended)
            elif result.background_id:
                self._running.add(result.background_id)
        elif call.name == "write" and call.effects and as_object(data.meta).get("operation") == "create":
            content = first_text(as_object(call.arguments), "content")
            result.changes = (changes.created(call.effects[0].target, content),)
        elif call.name in ("job_output", "task_output"):
            status = result.output.rstrip().rpartition("\n")[2]
            job = first_text(as_object(call.arguments), "job_id", "task_id")
            if _JOB_ENDED.match(status) and job in self._running:
                events += self.job_settled(job, status, time)
        elif call.name.startswith("subagent") and (started := _CHILD.match(result.output)):
            child = started[1] or ""
            events.insert(
                0, AgentSpawned(time=time, agent=self._agent, call_id=call_id, child=child, background=True)
            )
        if not self._open:
            self._settled.clear()
        return events

    def job_settled(self, job: str, detail: str, time: int) -> list[Event]:
        code = _JOB_EXIT.search(detail)
        ended = BackgroundEnded(
            time=time, agent=self._agent, background_id=job, exit_code=int(code[1]) if code else None
        )
        if job in self._running:
            self._running.remove(job)
            return [ended]
        self._settled[job] = ended
        return []

    def child_started(self, data: Data, time: int) -> list[Event]:
        """The record names a child and its label, but not the call that asked for it."""
        labelled = (call_id for call_id, label in self._childless.items() if label == data.label)
        workflows = (call.id for call in self._open.values() if call.name in ("workflow", "ralph"))
        call_id = next(labelled, "") or next(workflows, "") or next(iter(self._childless), "")
        self._childless.pop(call_id, None)
        child = as_text(data.child_id)
        return (
            [AgentSpawned(time=time, agent=self._agent, call_id=call_id, child=child)]
            if call_id and child
            else []
        )

    def approval_asked(self, data: Data, time: int) -> list[Event]:
        if not (call_id := as_text(data.call_id)):
            return []
        self._approvals[as_text(data.id)] = call_id
        return [ApprovalRequested(time=time, agent=self._agent, call_id=call_id)]

    def approval_decided(self, data: Data, time: int) -> list[Event]:
        if not (call_id := self._approvals.pop(as_text(data.id), "")):
            return []
        approved = as_text(data.outcome).startswith("allowed")
        if not approved:
            self._denied.add(call_id)
        return [ApprovalResolved(time=time, agent=self._agent, call_id=call_id, approved=approved)]


def _error_type(code: str) -> str:
    for word, error_type in _ERROR_TYPES.items():
        if word in code:
            return error_type
    return code or "tool_error"


def _result_parts(data: Data) -> tuple[str, object, bool]:
    """A result is flat (early format 0, nested calls), a block in a message (to 3) or a message (4)."""
    if not (message := as_object(data.message)):
        return as_text(data.sub_call_id or data.call_id), data.content, data.is_error is True
    blocks = map(as_object, as_list(message.get("content")))
    holder = next((block for block in blocks if block.get("type") == "tool-result"), message)
    call_id = first_text(holder, "toolCallId") or first_text(as_object(message.get("source")), "callId")
    return call_id, holder.get("content"), holder.get("isError") is True


def _read_markers(result: ToolReturned, *, ends_with_command: bool) -> None:
    if background := _BACKGROUND.search(result.output[-400:]):
        result.background_id = background[1] or background[2]
        return
    if not ends_with_command:
        return
    result.exit_code = 0
    # The markers are the last lines; a persistent shell that died adds a sentence after them.
    lines = result.output[-1000:].rstrip().splitlines()
    if len(lines) > 1 and lines[-2].startswith("[shell "):
        lines.pop()
    exited = _EXITED.fullmatch(lines[-1]) if lines else None
    for line in reversed(lines):
        if not (line.startswith("[") and line.endswith("]")):
            break
        if stopped := _STOPPED.match(line):
            result.error_type, result.exit_code = stopped.lastgroup or "", None
    if exited:
        result.exit_code = int(exited[1])
        result.output = result.output.rstrip().removesuffix(exited[0])  # or it would pass for the error
