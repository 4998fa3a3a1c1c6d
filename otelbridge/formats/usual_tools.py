"""What a tool does, told from its name and arguments: one table for every format and the SDK."""

from __future__ import annotations

import shlex
from functools import lru_cache
from typing import Literal

from otelbridge.digests import digest_if_text
from otelbridge.effects.network import connection_of
from otelbridge.effects.patches import patch_effects
from otelbridge.events import Effect, Shell, ToolCalled, Touch
from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_object, as_text, first_text, json_text, mcp_server_of

Kind = Touch | Literal["patch", "fetch", "ask", "skill"]

# In lower case, without underscores. A name that could mean anything elsewhere follows its format's.
_NAMES: dict[Kind, str] = {
    "read": "read readfile view viewfile viewimage readimage openfile notebookread readmanyfiles "
    "cline:readfiles",
    "edit": "write writefile create createfile edit editfile multiedit notebookedit replace strreplace "
    "strreplaceeditor strreplacebasededittool fileeditor astedit pi:notebook cline:editor",
    "patch": "applypatch opencode:patch",
    "search": "glob grep search rg find ls lsp listfiles listdirectory listdir searchfilecontent grepsearch "
    "grepfiles astgrep searchcodebase opencode:list codex:toolsearch codex:websearch dsh:websearch "
    "pi:websearch",
    "shell": "bash shell powershell pwsh terminal bashcommand shellcommand execcommand executebash "
    "runcommand runshellcommand runterminalcmd localshell container.exec cline:runcommands "
    "claude-code:monitor codex:writestdin dsh:terminalsend",
    "fetch": "webfetch fetch fetchurl browserfetch",
    "ask": "askuser askuserquestion askquestion exitplanmode requestuserinput requestpermissions planexit "
    "opencode:question pi:ask",
    "skill": "skill activateskill cline:skills",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_SHELLS: dict[str, Shell] = {
    "Bash": "posix",
    "PowerShell": "powershell",
    "powershell": "powershell",
    "pwsh": "powershell",
}


@lru_cache(maxsize=1024)
def kind_of(name: str, format: str = "") -> Kind:
    plain = name.lower().replace("_", "")
    return _KINDS.get(plain) or _KINDS.get(f"{format}:{plain}", "other")


def usual_call(
    call_id: str,
    name: str,
    arguments: object,
    *,
    time: int = 0,
    agent: str = "",
    cwd: str = "",
    format: str = "",
) -> ToolCalled:
    """`arguments` is an object or its JSON text. A name that is not known gives a call with no effects."""
    call = ToolCalled(time=time, agent=agent, id=call_id, name=name, cwd=cwd, arguments=json_text(arguments))
    kind, call.mcp_server = kind_of(name, format), mcp_server_of(name)
    if kind != "other":
        _describe(call, kind, as_object(arguments))
    return call


def _describe(call: ToolCalled, kind: Kind, fields: Json) -> None:
    if kind == "shell":
        call.touch, call.command, call.shell = kind, command_in(fields), _SHELLS.get(call.name, "")
        call.cwd = (
            first_text(fields, "workdir", "cwd", "dir_path", "directory", "working_directory") or call.cwd
        )
    elif kind == "read" or kind == "edit":
        call.touch = "read" if fields.get("command") == "view" else kind  # an editor that also shows files
        if path := first_text(fields, "file_path", "path", "filePath", "absolute_path", "notebook_path"):
            whole = digest_if_text(fields.get("content", fields.get("contents", fields.get("file_text"))))
            call.effects = (Effect("read", path) if call.touch == "read" else Effect("written", path, whole),)
    elif kind == "patch":
        patch = first_text(fields, "patch", "input", "patchText") or call.arguments
        call.touch, call.effects = "edit", tuple(patch_effects(patch))
    elif kind == "search" or kind == "fetch":
        call.touch = "search" if kind == "search" else "other"
        if (url := as_text(fields.get("url"))) and (host := connection_of(url)):
            call.effects = (Effect("connection", host),)
    elif kind == "skill":
        call.skill = first_text(fields, "skill", "name", "id", "command")
    else:
        call.asks_person = kind == "ask"


def command_in(fields: Json) -> str:
    words = fields.get("command")
    if isinstance(words, list):
        return shlex.join(map(str, words))
    return first_text(fields, "command", "cmd") or first_text(fields, "keystrokes").removesuffix("\n")
