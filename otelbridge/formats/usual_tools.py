"""What a tool does, told from the names that agents usually give it, for sources with no fixed tool set."""

from __future__ import annotations

import shlex

from otelbridge.digests import digest
from otelbridge.effects.network import connection_of
from otelbridge.effects.patches import patch_effects
from otelbridge.events import Effect, ToolCalled, Touch
from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_object, as_text, first_text, json_text, mcp_server_of

_NAMES: dict[Touch, str] = {
    "read": "read readfile view viewfile viewimage openfile notebookread",
    "edit": "write writefile create createfile edit editfile multiedit notebookedit replace applypatch "
    "strreplace strreplaceeditor strreplacebasededittool fileeditor",
    "search": "glob grep search rg find ls listfiles listdirectory listdir searchfilecontent grepsearch",
    "shell": "bash shell powershell terminal bashcommand shellcommand execcommand executebash runcommand "
    "runshellcommand runterminalcmd localshell",
}
_TOUCHES = {name: touch for touch, names in _NAMES.items() for name in names.split()}
_FETCHING = ("webfetch", "fetch", "fetchurl", "browserfetch")
_ASKING = ("askuser", "askuserquestion", "askquestion", "exitplanmode")


def usual_call(call_id: str, name: str, arguments: object, *, time: int = 0, agent: str = "") -> ToolCalled:
    """`arguments` is an object or its JSON text. A name that is not known gives a call with no effects."""
    plain, fields = name.lower().replace("_", ""), as_object(arguments)
    call = ToolCalled(time=time, agent=agent, id=call_id, name=name, arguments=json_text(arguments))
    call.touch = _TOUCHES.get(plain, "other")
    call.asks_person, call.mcp_server = plain in _ASKING, mcp_server_of(name)
    if call.touch == "edit" and fields.get("command") == "view":  # an editor that also shows files
        call.touch = "read"
    if call.touch == "shell":
        call.command, call.cwd = (
            command_in(fields),
            first_text(fields, "workdir", "cwd", "directory", "working_directory"),
        )
    elif plain == "applypatch":
        call.effects = tuple(
            patch_effects(first_text(fields, "patch", "input", "patchText") or as_text(arguments))
        )
    elif call.touch in ("read", "edit"):
        call.effects = _file_effects(call.touch, fields)
    elif plain in _FETCHING and (host := connection_of(first_text(fields, "url"))):
        call.effects = (Effect("connection", host),)
    elif plain == "skill":
        call.skill = first_text(fields, "skill", "name")
    return call


def command_in(fields: Json) -> str:
    words = fields.get("command")
    if isinstance(words, list):
        return shlex.join(map(str, words))
    return first_text(fields, "command", "cmd", "keystrokes").removesuffix("\n")


def _file_effects(touch: Touch, fields: Json) -> tuple[Effect, ...]:
    path = first_text(fields, "file_path", "path", "filePath", "absolute_path", "notebook_path")
    if not path:
        return ()
    content = first_text(fields, "content", "contents", "file_text")
    return (
        Effect("read", path) if touch == "read" else Effect("written", path, content and digest(content)),
    )
