"""Copilot's tool calls, and the permissions that they wait for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from otelbridge import events as ev
from otelbridge.formats import changes
from otelbridge.formats.copilot.records import Data, Request
from otelbridge.formats.loose import as_int, as_object, as_objects, as_text, first_text
from otelbridge.formats.usual_tools import describe_mcp, usual_call

_EXITED = re.compile(r"\n?<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,10})>\Z")
_RUNNING = re.compile(
    r"<command (?:with shellId: (\S+) is still running|started in [a-z ]*shellId: ([^\s>]+))"
)
_ERROR_TYPES = {"denied": "denied", "rejected": "denied", "timeout": "timeout"}
_DECIDERS = {"human_response": "person", "assisted_approval": "classifier"}


class Tools:
    def __init__(self) -> None:
        self._calls: dict[str, list[ev.ToolCalled]] = {}  # a gateway may give several one id
        self._asked: dict[str, str] = {}  # call ids, by the id of the request for permission

    def agent_of(self, call_id: str) -> str:
        """Of an open call."""
        return self._calls[call_id][0].agent if call_id in self._calls else ""

    def requested(self, requests: Iterable[Request], time: int, agent: str) -> Iterator[ev.Event]:
        """Those of one response."""
        calls: dict[str, list[ev.ToolCalled]] = {}
        for request in requests:
            if request.tool_call_id:
                call = usual_call(
                    request.tool_call_id, request.name, request.arguments, time=time, agent=agent
                )
                call.mcp_server = request.mcp_server_name or ""
                if call.mcp_server:
                    describe_mcp(call, call.name.removeprefix(f"{call.mcp_server}-"), request.arguments)
                calls.setdefault(call.id, []).append(call)
                yield call
        self._calls |= calls

    def started(self, request: Request, time: int, agent: str) -> Iterable[ev.Event]:
        """Most calls have been told of by their response."""
        return () if request.tool_call_id in self._calls else self.requested([request], time, agent)

    def returned(self, data: Data, time: int) -> Iterator[ev.Event]:
        call_id = as_text(data.tool_call_id)
        if call_id not in self._calls:
            return  # such as that of a person's own command
        call, error = self._calls[call_id].pop(0), as_object(data.error)
        agent = call.agent
        if not self._calls[call_id]:
            del self._calls[call_id]
        output = first_text(as_object(data.result), "content") or first_text(error, "message")
        result = ev.ToolReturned(time=time, agent=agent, id=call_id, output=output)
        if exited := _EXITED.search(output, max(len(output) - 200, 0)):
            result.output, result.exit_code = output[: exited.start()], int(exited[1])
        elif running := call.command and _RUNNING.search(output):
            result.background_id = running[1] or running[2]
        if (code := as_int(as_object(data.shell_execution).get("exitCode"))) is not None:
            result.exit_code = code
        if data.success is False and not result.exit_code:
            result.error_type = _ERROR_TYPES.get(first_text(error, "code"), "tool_error")
        if call.touch == "edit" and len(call.effects) == 1 and not result.error_type:
            shown = changes.of_diff(
                call.effects[0].target, first_text(as_object(data.result), "detailedContent")
            )
            result.changes = (shown,) if shown.diff else ()
        if not call.effects:
            result.effects = tuple(
                ev.Effect("deleted" if edit.get("kind") == "delete" else "written", path)
                for edit in as_objects(data.file_edits)
                if (path := first_text(edit, "path"))
            )
        if call.name.startswith("read_") and result.exit_code is not None:
            shell = first_text(as_object(call.arguments), "shellId")
            yield ev.BackgroundEnded(
                time=time, agent=agent, background_id=shell, exit_code=result.exit_code, call_id=call.id
            )
        yield result

    def asked(self, data: Data, time: int) -> Iterator[ev.Event]:
        call_id = first_text(as_object(data.permission_request), "toolCallId")
        if call_id in self._calls:
            self._asked[as_text(data.request_id)] = call_id
            yield ev.ApprovalRequested(time=time, agent=self.agent_of(call_id), call_id=call_id)

    def answered(self, data: Data, time: int) -> Iterator[ev.Event]:
        call_id = self._asked.pop(as_text(data.request_id), as_text(data.tool_call_id))
        if call_id in self._calls:
            answer, source = first_text(as_object(data.result), "kind"), as_text(data.decision_source)
            by = _DECIDERS.get(source) or (
                "hook" if "hook" in answer else "rule" if source or "rule" in answer else "person"
            )
            approved = answer.startswith("approved")
            yield ev.ApprovalResolved(
                time=time, agent=self.agent_of(call_id), call_id=call_id, approved=approved, by=by
            )
