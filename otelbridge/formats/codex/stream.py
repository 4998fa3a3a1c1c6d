"""What `codex exec --json` prints: turns and tool calls, with no times, prompts, model or responses."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from otelbridge import events as ev
from otelbridge.formats.base import BadRecord
from otelbridge.formats.codex.records import Fields, Line
from otelbridge.formats.codex.tools import command_line, shell_named
from otelbridge.formats.loose import as_int, as_object, as_objects, as_text, content_text, json_text
from otelbridge.usage import growth

_SAID = frozenset(("agent_message", "reasoning", "plan"))
# The stream names kinds of item, not tools, so these are the names that a rollout has for them.
_NAMES = {
    "command_execution": "exec_command",
    "file_change": "apply_patch",
    "web_search": "web_search",
    "todo_list": "update_plan",
}
_ERROR_TYPES = {"declined": "denied", "failed": "tool_error"}


class Stream:
    def __init__(self) -> None:
        self._runs = 0  # each `exec resume` numbers its items afresh
        self._in_turn = False
        self._called: set[str] = set()
        self._total = ev.Usage()

    def read(self, line: Line) -> Iterator[ev.Event]:
        match line.type:
            case "thread.started":
                yield ev.SessionStarted(agent_name="codex")
            case "turn.started":
                yield from self._turn_runs()
            case "item.started" | "item.updated" | "item.completed" if line.item:
                yield from self._item(line.item, is_over=line.type == "item.completed")
            case "turn.completed":
                yield from self._turn_runs()
                if line.usage:  # of the whole thread so far
                    total = line.usage.usage()
                    grown = (ev.ModelTotal(usage=growth(self._total, total)),)
                    self._total = max(self._total, total, key=lambda usage: usage.input)
                    yield ev.UsageTotalled(id=f"{total.input} {total.output}", models=grown)
                yield self._turn_ends()
            case "turn.failed":
                yield self._turn_ends("error", as_text(as_object(line.error).get("message")))
            case "error":
                yield ev.ModelFailed(error_type="error", message=as_text(line.message))
            case "item.plan.delta" | "request_user_input":
                pass
            case _:
                raise BadRecord(f"unknown record type {line.type[:40]!r}")

    def _turn_runs(self) -> Iterator[ev.Event]:
        if not self._in_turn:
            self._in_turn, self._runs = True, self._runs + 1
            yield ev.TurnStarted(id=f"exec {self._runs}")

    def _turn_ends(self, error_type: str = "", message: str = "") -> ev.Event:
        self._in_turn = False
        return ev.TurnEnded(error_type=error_type, message=message)

    def _item(self, item: Fields, *, is_over: bool) -> Iterator[ev.Event]:
        if item.type in _SAID or item.type == "error":  # such an error is only a warning
            return
        if not item.id:
            raise BadRecord("an item has no id")
        yield from self._turn_runs()
        call_id = item.id if self._runs == 1 else f"{item.id}.{self._runs}"
        if call_id not in self._called:  # an item is printed again as it changes
            self._called.add(call_id)
            yield _call(item, call_id)
        if is_over or item.type == "todo_list":  # a list stays open until the turn ends
            output = as_text(item.aggregated_output) or content_text(as_object(item.result).get("content"))
            result = ev.ToolReturned(
                id=call_id, output=output or as_text(as_object(item.error).get("message"))
            )
            result.exit_code = None if item.exit_code == -1 else as_int(item.exit_code)
            result.error_type = "" if result.exit_code else _ERROR_TYPES.get(as_text(item.status), "")
            yield result


def _call(item: Fields, call_id: str) -> ev.ToolCalled:
    call = ev.ToolCalled(id=call_id, name=as_text(item.tool) or _NAMES.get(item.type, item.type))
    if item.type == "command_execution":
        call.touch, (call.command, call.shell) = "shell", _unwrapped(as_text(item.command))
        call.arguments = json_text({"cmd": call.command})
    elif item.type == "file_change":
        call.touch, call.arguments = "edit", json_text(item.changes)
        call.effects = tuple(
            ev.Effect("deleted" if change.get("kind") == "delete" else "written", path)
            for change in as_objects(item.changes)
            if (path := as_text(change.get("path")))
        )
    elif item.type == "web_search":
        call.touch, call.hosted, call.arguments = "search", True, json_text(item.action)
    else:
        call.mcp_server, call.arguments = as_text(item.server), json_text(item.arguments)
    return call


def _unwrapped(command: str) -> tuple[str, ev.Shell]:
    try:
        words = shlex.split(command)
    except ValueError:
        return command, ""
    script = command_line(words)
    return (script, shell_named(words[0])) if len(words) > 2 and script == words[-1] else (command, "")
