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
from otelbridge.formats.loose import as_list, as_object, as_text, first_text, json_text, mcp_server_of

Kind = Touch | Literal["patch", "move", "delete", "fetch", "ask", "skill"]

# In lower case, without underscores. A name that could mean anything elsewhere follows its format's.
_NAMES: dict[Kind, str] = {
    "read": "read readfile view viewfile viewimage readimage openfile notebookread readmanyfiles "
    "cline:readfiles mcp:readtextfile mcp:readmediafile mcp:readmultiplefiles mcp:getfiletextbypath",
    "edit": "write writefile create createfile edit editfile multiedit notebookedit replace strreplace "
    "strreplaceeditor strreplacebasededittool fileeditor astedit pi:notebook cline:editor mcp:editblock "
    "mcp:createtextfile mcp:createnewfile mcp:replacetextinfile mcp:replacesymbolbody",
    "patch": "applypatch opencode:patch",
    "move": "mcp:movefile",
    "delete": "mcp:deletefile mcp:removefile",
    "search": "glob grep search rg find ls lsp listfiles listdirectory listdir searchfilecontent grepsearch "
    "grepfiles astgrep searchcodebase opencode:list codex:toolsearch codex:websearch dsh:websearch "
    "pi:websearch treeship:websearch",
    "shell": "bash shell powershell pwsh terminal bashcommand shellcommand execcommand executebash "
    "runcommand runshellcommand runterminalcmd localshell container.exec cline:runcommands "
    "claude-code:monitor codex:writestdin dsh:terminalsend mcp:executecommand "
    "mcp:executeterminalcommand mcp:runterminalcommand mcp:shellexecute "
    "mcp:startprocess mcp:executeshellcommand mcp:shellexec mcp:runshell mcp:exec treeship:exec",
    "fetch": "webfetch fetch fetchurl browserfetch",
    "ask": "askuser askuserquestion askquestion exitplanmode requestuserinput requestpermissions planexit "
    "opencode:question pi:ask",
    "skill": "skill activateskill cline:skills",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# With one of these, a path or a command is not on this machine.
_ELSEWHERE = frozenset(("repo", "repository", "owner", "project_id", "bucket", "host", "pod", "container"))
_PATHS = "file_path", "path", "filePath", "absolute_path", "notebook_path", "relative_path", "pathInProject"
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
    elif "__" in name:
        describe_mcp(call, name.rpartition("__")[2], arguments)
    return call


def describe_mcp(call: ToolCalled, tool: str, arguments: object) -> None:
    """`tool` is its name on its server. That may mean anything, so the arguments have to agree."""
    kind, fields = kind_of(tool.replace("-", "_"), "mcp"), as_object(arguments)
    if kind in ("other", "search", "ask", "skill") or not _ELSEWHERE.isdisjoint(fields):
        return
    plain = ToolCalled(id="", name=tool, cwd=call.cwd)
    _describe(plain, kind, fields)
    listed = [path for path in as_list(fields.get("paths")) if path and isinstance(path, str)]
    source, target = first_text(fields, "source"), first_text(fields, "destination")
    if kind == "read":
        plain.effects += tuple(Effect("read", path) for path in listed)
    elif kind == "move" and source and target:
        plain.effects = Effect("deleted", source, renamed=True), Effect("written", target)
    if (plain.command or plain.effects) and fields.get("dryRun") is not True:
        call.touch, call.command, call.effects, call.cwd = (
            plain.touch,
            plain.command,
            plain.effects,
            plain.cwd,
        )


def _describe(call: ToolCalled, kind: Kind, fields: Json) -> None:
    if kind == "shell":
        call.touch, call.command, call.shell = kind, command_in(fields), _SHELLS.get(call.name, "")
        call.cwd = (
            first_text(fields, "workdir", "cwd", "dir_path", "directory", "working_directory") or call.cwd
        )
    elif kind == "read" or kind == "edit":
        call.touch = "read" if fields.get("command") == "view" else kind  # an editor that also shows files
        if path := first_text(fields, *_PATHS):
            whole = digest_if_text(fields.get("content", fields.get("contents", fields.get("file_text"))))
            call.effects = (Effect("read", path) if call.touch == "read" else Effect("written", path, whole),)
    elif kind == "move" or kind == "delete":
        path = first_text(fields, *_PATHS)
        call.touch, call.effects = "edit", (Effect("deleted", path),) if path else ()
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
