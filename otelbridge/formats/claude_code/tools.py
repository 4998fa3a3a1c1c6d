"""What Claude Code's tools do, read from their arguments and results."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

from otelbridge.digests import digest
from otelbridge.events import BackgroundEnded, Change, Effect, ToolCalled, ToolReturned
from otelbridge.formats import changes
from otelbridge.formats.base import Json
from otelbridge.formats.claude_code.records import Block, Decision, Outcome, Record
from otelbridge.formats.loose import (
    as_int,
    as_list,
    as_object,
    as_objects,
    as_text,
    content_text,
    decoded,
    first_text,
    mcp_server_of,
)
from otelbridge.formats.usual_tools import kind_of, usual_call

_KILLING = frozenset(("KillBash", "KillShell", "TaskStop"))
WATCHING = _KILLING | {"BashOutput", "TaskOutput"}
NO_OUTCOME = Outcome()

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,10})\b")
_BACKGROUND = re.compile(r"Command [^\n]{0,80}?background(?:ed by user)? (?:with |\()ID: (\w+)")
_ENDINGS = {
    "stopped_during_run": "interrupted",
    "stopped_before_run": "denied",
    "target_unavailable": "invalid",
}
_ERROR_TYPES = re.compile(
    r"(?P<denied>The user doesn't want to|User rejected|Permission (?:to use|for this)"
    r"|Claude requested permissions|This command requires approval|PreToolUse:|Hook PreToolUse)"
    r"|(?P<interrupted>\[Request interrupted|Interrupted by user)"
    r"|(?P<timeout>Command timed out)"
    r"|(?P<cancelled>(?:<tool_use_error>)?(?:Sibling tool call errored|Cancelled: parallel tool call))"
    r"|(?P<invalid><tool_use_error>)"
)


def called(block: Block, time: int, agent: str, cwd: str) -> ToolCalled:
    name = block.name or ""
    call = usual_call(
        block.id or "", name, block.input, time=time, agent=agent, cwd=cwd, format="claude-code"
    )
    call.mcp_server, call.hosted = block.server_name or call.mcp_server, block.type != "tool_use"
    return call


def returned(block: Block, call: Block | None, outcome: Outcome, time: int, agent: str) -> ToolReturned:
    """`call` is None where the result was written first."""
    content, kind = block.content, kind_of(call.name or "", "claude-code") if call else "other"
    if isinstance(content, list):
        output = "\n".join([part.text for part in content if part.text])
    elif isinstance(content, msgspec.Raw):
        output = content_text(decoded(bytes(content) or b"null"))
    else:
        output = as_text(content)
    result = ToolReturned(time=time, agent=agent, id=block.tool_use_id or "", output=output)
    if block.is_error:
        if code := _EXIT_CODE.match(output):
            result.exit_code, result.output = int(code[1]), output[code.end() :].lstrip("\n")
        known = _ERROR_TYPES.match(result.output)
        result.error_type = (known.lastgroup or "") if known else "" if result.exit_code else "tool_error"
    elif outcome.background_task_id:
        result.background_id = as_text(outcome.background_task_id)
    elif kind == "shell":
        if outcome is NO_OUTCOME and (running := _BACKGROUND.match(output)):  # as in a sub-agent's file
            result.background_id = running[1]
        # An exit code that Claude Code finds harmless, such as grep's 1, is explained and not given.
        elif outcome.stdout and not outcome.interrupted and not outcome.return_code_interpretation:
            result.exit_code = 0
    elif call and (outcome.file or outcome.original_file):
        result.effects = tuple(_digested(call.name, as_object(call.input), outcome))
    if kind == "edit" and call and not block.is_error:
        result.changes = tuple(_changes(as_object(call.input), outcome, output))
    has_details = (
        outcome.bash_edit_diff or outcome.git_operation or outcome.duration_ms or outcome.duration_seconds
    )
    if call and has_details and not mcp_server_of(call.name or ""):
        _add_details(result, outcome)
    return result


def returned_by_provider(block: Block, time: int, agent: str) -> ToolReturned:
    """The result of a tool that the provider ran, which is part of the response."""
    result = returned(block, None, NO_OUTCOME, time, agent)
    if isinstance(block.content, dict):
        fields = {key: decoded(bytes(value)) for key, value in block.content.items()}
        result.output = first_text(fields, "error_code", "text", "stdout")
        result.exit_code = as_int(fields.get("return_code"))
        if as_text(fields.get("type")).endswith("_error"):
            result.error_type = "tool_error"
    return result


def _add_details(result: ToolReturned, outcome: Outcome) -> None:
    if diff := as_object(outcome.bash_edit_diff):
        result.effects, result.lists_all_changes = _changed_files(diff)
        result.changes = tuple(map(_shown_change, as_objects(diff.get("files"))))
    if done := as_object(outcome.git_operation):
        commit, request = as_object(done.get("commit")), as_object(done.get("pr"))
        if sha := as_text(commit.get("sha")):
            result.commits = (sha,)
        if request.get("changed") is not False and (
            name := as_text(request.get("url")) or as_int(request.get("number"))
        ):
            result.pull_requests = (str(name),)
    seconds = outcome.duration_seconds
    run_ms = seconds * 1000 if isinstance(seconds, int | float) else outcome.duration_ms
    if isinstance(run_ms, int | float) and 0 <= run_ms < 10**12:
        result.run_ms = round(run_ms)


def _changes(arguments: Json, outcome: Outcome, output: str) -> Iterator[Change]:
    """A sub-agent's file has no outcomes, so there only the result's words tell of a new file."""
    path = as_text(arguments.get("file_path"))
    if outcome.type == "create" or output.startswith("File created successfully"):
        yield changes.created(path, first_text(arguments, "content", "new_string"))
    elif outcome.structured_patch or (outcome.type == "update" and outcome.original_file):
        yield changes.of_hunks(path, outcome.structured_patch)


def _shown_change(file: Json) -> Change:
    change = changes.of_hunks(as_text(file.get("filePath")), file.get("hunks"))
    kind = "created" if file.get("created") else "deleted" if file.get("deleted") else ""
    return msgspec.structs.replace(change, kind=kind, partial=not change.diff)


def _changed_files(diff: Json) -> tuple[tuple[Effect, ...], bool]:
    """What Claude Code saw a command change in the repository, and whether that is all of it."""
    shown = as_objects(diff.get("files"))
    deleted = {as_text(file.get("filePath")) for file in shown if file.get("deleted")}
    deleted.update(map(as_text, as_list(diff.get("deletedFiles"))))
    named = *as_list(diff.get("changedFiles")), *(file.get("filePath") for file in shown)
    paths = dict.fromkeys(filter(None, map(as_text, named)))
    effects = tuple(Effect("deleted" if path in deleted else "written", path) for path in paths)
    gave_up = diff.get("unavailable") or diff.get("skipped") or "files" not in diff
    return effects, not gave_up and len(paths) >= len(shown) + (as_int(diff.get("moreFiles")) or 0)


def stated_error(record: Record) -> str:
    """Newer versions say why a call failed. A command that was stopped is worded as if it had been denied."""
    if ending := _ENDINGS.get(as_text(record.tool_call_ended)):
        return ending
    permission = record.permission_decision
    rejected = isinstance(permission, Decision) and permission.decision == "reject"
    return "denied" if rejected or record.tool_denial_kind else ""


def background_ends(call: Block, outcome: Outcome, time: int, agent: str) -> Iterator[BackgroundEnded]:
    """What a successful poll or kill says of a background command."""
    task = as_object(outcome.task)
    if call.name in _KILLING:
        task_id, code = first_text(as_object(call.input), "shell_id", "task_id"), None
    elif outcome.shell_id and outcome.status != "running":
        task_id, code = as_text(outcome.shell_id), outcome.exit_code
    elif task.get("status") in ("completed", "failed", "killed"):
        task_id, code = as_text(task.get("task_id")), task.get("exitCode")
    else:
        return
    yield BackgroundEnded(
        time=time, agent=agent, background_id=task_id, exit_code=as_int(code), call_id=call.id or ""
    )


def _digested(tool: str | None, arguments: Json, outcome: Outcome) -> Iterator[Effect]:
    """The effect again with a digest, where the result holds the whole file."""
    path, file = as_text(arguments.get("file_path")), as_object(outcome.file)
    if not path:
        return
    if tool == "Read" and isinstance(file.get("content"), str):
        if file.get("numLines") == file.get("totalLines") and not {"offset", "limit"} & arguments.keys():
            yield Effect("read", path, digest(file["content"]))
    elif tool == "Edit" and not outcome.user_modified:
        before, old = as_text(outcome.original_file), as_text(arguments.get("old_string"))
        new = as_text(arguments.get("new_string"))
        if old and new and old in before:  # a deletion may also take a newline
            yield Effect(
                "written", path, digest(before.replace(old, new, -1 if arguments.get("replace_all") else 1))
            )
