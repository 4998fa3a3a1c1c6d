"""The agents that have command hooks, and our entries in their settings."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from otelbridge.errors import OtelbridgeError
from otelbridge.formats.loose import as_objects
from otelbridge.live.hooks.edits import Edit, current_text

_OURS = re.compile(r"""otelbridge(?:\.exe)?["']? hook\b""")


class HookedAgent(NamedTuple):
    title: str
    folder: str  # in the home folder, and in a project
    variable: str  # moves the user's folder
    user_file: str
    project_file: str
    # The follower reads the rest from the transcript, so no tool call waits for a hook.
    events: tuple[str, ...]
    advice: str
    # For the hook at the end, which gets a second or so unless it asks. Python may start more slowly.
    end_timeout: int | None = None

    def settings_file(self, project: Path | None, environ: Mapping[str, str]) -> Path:
        if project:
            return project.absolute() / self.folder / self.project_file
        if not (moved := environ.get(self.variable)):
            return Path.home() / self.folder / self.user_file
        folder = Path(moved).expanduser().absolute()
        return (folder / self.folder if self.variable == "GEMINI_CLI_HOME" else folder) / self.user_file


_CLAUDE_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")

AGENTS = {
    "claude-code": HookedAgent(
        "Claude Code",
        ".claude",
        "CLAUDE_CONFIG_DIR",
        "settings.json",
        "settings.local.json",  # the command has this machine's paths in it
        _CLAUDE_EVENTS,
        "Start a new Claude Code session.",
        10,
    ),
    "codex": HookedAgent(
        "Codex",
        ".codex",
        "CODEX_HOME",
        "hooks.json",
        "hooks.json",
        _CLAUDE_EVENTS,
        "Codex skips hooks until you trust them: start codex, type /hooks, and trust otelbridge's.",
        3,  # the most that it allows
    ),
    "gemini": HookedAgent(
        "Gemini CLI",
        ".gemini",
        "GEMINI_CLI_HOME",
        "settings.json",
        "settings.json",
        ("SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"),
        "Start a new Gemini CLI session, in a folder that you have trusted.",
    ),
}


def shell_line(words: Sequence[str], agent: str) -> str:
    if sys.platform != "win32":
        return shlex.join(words)
    words = [word.replace("\\", "/") for word in words]  # which means the same to every shell there
    if not _uses_powershell(agent):
        return shlex.join(words)
    quoted = [it if re.fullmatch(r"[\w:/.~-]+", it) else "'" + it.replace("'", "''") + "'" for it in words]
    # To PowerShell, a line that begins with a quoted word is a string, not a command.
    return " ".join(quoted if quoted[0] == words[0] else ["&", *quoted])


def _uses_powershell(agent: str) -> bool:
    """Gemini CLI always does, and Codex by default. Claude Code does where there is no Git Bash."""
    return agent != "claude-code" or not (os.environ.get("CLAUDE_CODE_GIT_BASH_PATH") or shutil.which("git"))


def our_hooks(agent: HookedAgent, command: str) -> dict[str, list[Any]]:
    return {event: [{"hooks": [_entry(agent, event, command)]}] for event in agent.events}


def _entry(agent: HookedAgent, event: str, command: str | None) -> dict[str, Any]:
    timeout = {"timeout": agent.end_timeout} if agent.end_timeout and event == "SessionEnd" else {}
    return {"type": "command", "command": command, **timeout}


def why_ignored(name: str, settings: Mapping[str, Any]) -> str:
    """Why the agent would pass over a whole file of hooks."""
    unknown = sorted(settings.keys() - {"description", "hooks"}) if name == "codex" else []
    return f"Codex ignores the whole file for its unknown key {unknown[0]!r}" if unknown else ""


def installed(path: Path) -> dict[str, str]:
    """Our command for each event that has one."""
    settings = read_settings(path)
    return {event: hook["command"] for event, _, hook in _our_entries(settings.get("hooks", {}))}


def read_settings(path: Path) -> dict[str, Any]:
    return _parsed(current_text(path), path)


def edit_hooks(path: Path, agent: HookedAgent, command: str | None) -> Edit:
    """With None, takes our hooks out. Entries that are already there keep their places."""
    before = current_text(path)
    settings = _parsed(before, path)
    hooks = settings.setdefault("hooks", {})
    missing = our_hooks(agent, command) if command else {}
    changed = False
    for event, group, hook in list(_our_entries(hooks)):
        if missing.pop(event, None):
            wanted = _entry(agent, event, command) | hook | {"command": command}
            changed |= hook != wanted
            hook.update(wanted)
        elif not command or event in agent.events:
            changed = True
            group["hooks"] = [other for other in group["hooks"] if other is not hook]
            hooks[event] = [other for other in hooks[event] if other is not group or group["hooks"]]
            if not hooks[event]:
                del hooks[event]
    for event, groups in missing.items():
        if not isinstance(hooks.setdefault(event, []), list):
            raise OtelbridgeError(f"{path}: hooks.{event} is not a list; it was left as it is")
        hooks[event] += groups
    if not hooks:
        del settings["hooks"]
    if not changed and not missing:
        return Edit(path, before, before)
    return Edit(path, before, _styled(settings, before) if settings or path.is_symlink() else "")


def _our_entries(hooks: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    for event, groups in hooks.items():
        for group in as_objects(groups):
            for hook in as_objects(group.get("hooks")):
                if isinstance(hook.get("command"), str) and _OURS.search(hook["command"]):
                    yield event, group, hook


def _parsed(text: str, path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        is_comment = text[error.pos : error.pos + 2] in ("//", "/*")
        cause = "a comment, which rewriting would lose" if is_comment else f"not valid JSON ({error.msg})"
        raise OtelbridgeError(f"{path}:{error.lineno}: {cause}; it was left as it is") from None
    except (ValueError, RecursionError):
        raise OtelbridgeError(f"{path}: not valid JSON; it was left as it is") from None
    if not isinstance(settings, dict) or not isinstance(settings.get("hooks", {}), dict):
        raise OtelbridgeError(f"{path}: expected an object, with an object under hooks; it was left as it is")
    return settings


def _styled(settings: dict[str, Any], like: str) -> str:
    indent = re.search(r"\n([ \t]+)\S", like)
    text = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False)
    text += "\n" if like.endswith("\n") or not like else ""
    return text.replace("\n", "\r\n") if "\r\n" in like else text
