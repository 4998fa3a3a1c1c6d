"""What Codex types into a program that it left running. It may be a command, code, or a password."""

from __future__ import annotations

import re

from otelbridge.events import ToolCalled, ToolReturned
from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_text

_LAST_PROGRAM = r"(?:^|&&|[;\n])\s*(?P<program>(?:exec |sudo |env |\w+=\S* )*(?:\S*[/\\])?(?:%s))\s*\Z"
_SHELL = re.compile(_LAST_PROGRAM % r"(?:(?:ba|z|da|k|fi)?sh|pwsh|powershell|cmd)(?:\.exe)?(?: +-[\w-]+)*")
_READS_CODE = re.compile(
    _LAST_PROGRAM % r"(?:python[\d.]*|node)(?: +-\w*)*"
    r"|(?:psql|mysql|mariadb|sqlite3|mongosh|redis-cli|ssh|(?:docker|podman|kubectl) exec)(?: [^;&|<\n]*)?"
)
_ASKS_FOR_A_SECRET = re.compile(r"(?:pass(?:word|phrase|code)|token|secret|key|code|pin)\b.*[:?>]\s*\Z", re.I)
_LONGEST_START = 2000


class Terminals:
    def __init__(self) -> None:
        self._started_by: dict[str, ToolCalled] = {}
        self._lines: dict[str, str] = {}  # typed, and not yet entered
        self._asking: set[str] = set()

    def printed(self, session: str, call: ToolCalled, result: ToolReturned) -> None:
        if result.exit_code is not None:
            self._started_by.pop(session, None)
        elif session:
            if call.name != "write_stdin" and len(call.command) < _LONGEST_START:
                self._started_by[session] = call
            if _ASKS_FOR_A_SECRET.search(result.output[-200:]):
                self._asking.add(session)
            elif result.output.strip():
                self._asking.discard(session)

    def typed(self, call: ToolCalled, arguments: Json) -> None:
        """Gives the call the lines that it enters as its command."""
        session, text = str(arguments.get("session_id")), as_text(arguments.get("chars"))
        start = self._started_by.get(session)
        if start is None or session in self._asking:
            return
        text = (self._lines.get(session, "") + text).rpartition("\x03")[2].replace("\r", "\n")
        entered, _, self._lines[session] = text.rpartition("\n")
        if not entered.strip():
            return
        call.cwd = start.cwd
        if shell := _SHELL.search(start.command):
            # A lone word answers a question as often as it names a program.
            if " " in entered.strip() or entered.startswith("./"):
                call.command = entered.strip()
                name = shell["program"].lower()
                call.shell = (
                    "powershell"
                    if "pwsh" in name or "powershell" in name
                    else "cmd"
                    if "cmd" in name
                    else "posix"
                )
        elif (reader := _READS_CODE.search(start.command)) and "TYPED" not in entered.split("\n"):
            # As a here-document, which is read for its effects and not exported by default.
            call.command, call.shell = f"{reader['program'].strip()} <<'TYPED'\n{entered}\nTYPED", "posix"
