"""What Gemini CLI's tools do, read from their arguments and results."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.digests import digest, digest_if_text
from otelbridge.effects.network import connection_of
from otelbridge.events import AgentEnded, AgentSpawned, Change, Effect, Event, ToolReturned
from otelbridge.formats import changes
from otelbridge.formats.base import Json
from otelbridge.formats.gemini.prompts import parts_of, text_of
from otelbridge.formats.gemini.records import Call, Display
from otelbridge.formats.loose import as_list, as_object, as_text, first_text
from otelbridge.formats.usual_tools import describe_mcp, usual_call

FINISHED = frozenset(("success", "error", "cancelled"))

_SPAWNING = frozenset(("invoke_agent", "delegate_to_agent"))
_RANGES = frozenset(("offset", "limit", "start_line", "end_line"))
_NOT_THE_FILE = re.compile(r"\s*(?:IMPORTANT: The file content|Binary content|Cannot display content)")
_URL = re.compile(r"https?://[^\s\"'<>,)]+")
_ERROR_TYPES = re.compile(
    r"(?P<denied>Tool execution (?:for \S+ )?(?:denied|blocked)|Command rejected"
    r"|\[Operation Cancelled\] Reason: User (?:denied|did not allow))"
    r"|(?P<invalid>Tool \"[^\"]*\" not found|params\b)"
    r"|(?P<interrupted>\[Operation Cancelled\]|Response was lost)"
)
_STOPPED = re.compile(
    r"Command was (?:(?P<timeout>automatically cancelled)|(?P<interrupted>cancelled by user))"
)
_BACKGROUND = re.compile(r"Command (?:moved to|is running in) background\W+PID: (\d+)")
_HEAD = re.compile(r"(?:Command: .*?\nDirectory: [^\n]*\n)?(?:Output|Stdout): ", re.DOTALL)
_TAIL = re.compile(
    r"(?:\nError: \(none\))?(?:\nExit Code: (?:(?P<code>-?\d{1,10})|\(none\)))?(?:\nSignal: (?P<signal>\S+))?"
    r"(?:\nBackground PIDs: [^\n]*)?(?P<group>\nProcess Group PGID: \S+)?\Z"
)
_LONGEST_TAIL = 400


def called(call: Call, time: int, agent: str) -> Iterator[Event]:
    name, arguments = call.name, as_object(call.args)
    event = usual_call(call.id, name, call.args, time=time, agent=agent)
    event.effects = ()  # the result tells them better
    if name.startswith("mcp_"):
        event.mcp_server = name.split("_")[1]
        describe_mcp(event, name.split("_", 2)[-1], call.args)
    yield event
    if name in _SPAWNING:
        kind, prompt = as_text(arguments.get("agent_name")), as_text(arguments.get("prompt"))
        yield AgentSpawned(agent=agent, call_id=call.id, name=kind, prompt=prompt)


def returned(call: Call, time: int, agent: str) -> Iterator[Event]:
    response = _response_to(call)
    output = first_text(response, "error", "output")
    if output.startswith("<untrusted_context>\n"):
        output = output.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
    result = ToolReturned(time=time, agent=agent, id=call.id, output=output)
    display = call.result_display if isinstance(call.result_display, Display) else Display()
    if call.status != "success" or response.get("error"):
        known = _ERROR_TYPES.match(output)
        otherwise = "interrupted" if call.status == "cancelled" else "tool_error"
        result.error_type = (known and known.lastgroup) or otherwise
    if call.name == "run_shell_command":
        read_shell_frame(result)
    elif not result.error_type:
        result.effects = tuple(_effects(call.name, as_object(call.args), output, display))
        result.changes = shown_change(as_object(call.args), display)
    if child := call.agent_id:
        name = as_text(display.agent_name) or ("" if call.name in _SPAWNING else call.name)
        reason = as_text(display.terminate_reason)
        yield AgentSpawned(agent=agent, call_id=call.id, child=child, name=name)
        yield AgentEnded(agent=child, error_type="" if reason == "GOAL" else reason.lower())
    yield result


def shown_change(arguments: Json, display: Display) -> tuple[Change, ...]:
    path = as_text(display.file_path) or first_text(arguments, "file_path")
    if display.is_new_file is True:
        return (changes.created(path, as_text(display.new_content)),)
    change = changes.of_diff(path, as_text(display.file_diff))
    return (change,) if path and change.diff else ()


def _response_to(call: Call) -> Json:
    """Once history is restated, each call's result holds those of its whole batch."""
    replies = [reply for part in parts_of(call.result) if (reply := as_object(part.get("functionResponse")))]
    if not replies:
        return {"output": text_of(call.result)}
    return as_object(next((it for it in replies if it.get("id") == call.id), replies[0]).get("response"))


def read_shell_frame(result: ToolReturned) -> None:
    """A command's status is success whatever its exit code, which stands in lines around its output."""
    output = result.output
    if running := _BACKGROUND.match(output):
        result.background_id = running[1]
    elif stopped := _STOPPED.match(output):
        result.error_type = stopped.lastgroup or ""
    elif (tail := _TAIL.search(output, max(len(output) - _LONGEST_TAIL, 0))) and (
        tail["code"] or tail["group"]
    ):
        head = _HEAD.match(output)
        text = output[head.end() if head else 0 : tail.start()]
        result.output = "" if text == "(empty)" else text
        if tail["signal"] not in (None, "(none)", "0") and tail["code"] in (None, "0"):
            result.error_type = result.error_type or "signal"
        elif tail["code"] and int(tail["code"]):
            result.exit_code, result.error_type = int(tail["code"]), ""
        elif not result.error_type:
            result.exit_code = 0


def _effects(name: str, arguments: Json, output: str, display: Display) -> Iterator[Effect]:
    path = first_text(arguments, "file_path", "absolute_path")
    if name == "read_file" and path:
        is_whole = not (_RANGES & arguments.keys() or _NOT_THE_FILE.match(output))
        yield Effect("read", path, digest(output) if is_whole else "")
    elif name in ("write_file", "replace") and path:
        content = arguments.get("content") if display.new_content is None else display.new_content
        mark = digest_if_text(content)
        yield Effect("written", as_text(display.file_path) or path, mark)
    elif name == "read_many_files":
        yield from (Effect("read", file) for file in as_list(display.files) if as_text(file))
    elif name == "web_fetch":
        urls = _URL.findall(first_text(arguments, "url", "prompt"))
        yield from (Effect("connection", host) for url in urls if (host := connection_of(url)))
