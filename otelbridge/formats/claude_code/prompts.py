"""Telling a person's prompt from the other things that Claude Code files under "user"."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal

from otelbridge.events import AgentEnded, BackgroundEnded, Event

Sort = Literal["prompt", "command", "local", "interrupt", "context", "notification", "teammate", "hook"]

_SORTS = re.compile(
    r"""\s*(?:
      (?P<command>      <command-(?:name|message)>)
    | (?P<local>        <(?:local-command-std|bash-input|bash-std|user-memory-input)
                        |Unknown\ (?:skill|slash\ command):)
    | (?P<interrupt>    \[Request\ interrupted\ by\ user)
    | (?P<notification> <(?:task|bash|agent)-notification>)
    | (?P<teammate>     <teammate-message\b)
    | (?P<hook>         Stop\ hook\ feedback:)
    | (?P<context>      <(?:ide_\w+|local-command-caveat|user-prompt-submit-hook|session-start-hook|tick)>
                        |Caveat:\ The\ messages\ below|This\ session\ is\ being\ continued\ from\ a\ previous)
    )""",
    re.VERBOSE,
)
_NOTIFIED_TASK = re.compile(r"<(?:task|shell|agent)-id>([^<]{1,200})</")
_NOTIFIED_STATUS = re.compile(r"<status>(completed|failed|killed|stopped)</status>")
_NOTIFIED_CALLS = re.compile(r"tool_uses(?:>|: )(\d{1,9})")
_NOTIFIED_CODE = re.compile(r"exit code (-?\d{1,10})\)?\.?</summary>")
_FROM_THE_EDITOR = re.compile(r"(?:\s*<(ide_\w+)>.*?</\1>)++\s*", re.DOTALL)
_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")


def sort_of(texts: list[str]) -> tuple[Sort, str]:
    """What a message is, and its text without the context that was put around it."""
    own = []
    for text in texts:
        text = _without_reminders(text)
        known = _SORTS.match(text)
        if known and known.lastgroup == "command":
            return "command", " ".join(_COMMAND.findall(text)).strip()
        if known and known.lastgroup != "context":
            return known.lastgroup, text  # type: ignore[return-value]
        if text and not known:
            own.append(text)
    return ("prompt" if own or not texts else "context"), "\n".join(own)


def notified(text: str, time: int) -> Iterator[Event]:
    """A notification ends a background command or a sub-agent. The assembler knows which the id names."""
    for notice in text.split("</task-notification>"):
        task, status = _NOTIFIED_TASK.search(notice), _NOTIFIED_STATUS.search(notice)
        if task and status:
            code = _NOTIFIED_CODE.search(notice)
            yield BackgroundEnded(time=time, background_id=task[1], exit_code=int(code[1]) if code else None)
            yield AgentEnded(agent=task[1], error_type="agent_failed" if status[1] == "failed" else "")


def calls_notified(text: str) -> Iterator[tuple[str, int]]:
    """Each sub-agent that a notification names, with how many tool calls it made."""
    for notice in text.split("</task-notification>"):
        if (task := _NOTIFIED_TASK.search(notice)) and (counts := _NOTIFIED_CALLS.findall(notice)):
            yield task[1], int(counts[-1])


def _without_reminders(text: str) -> str:
    """An editor's context, too, may share a text with the prompt."""
    if text.startswith("<system-reminder>"):
        text = text.rpartition("</system-reminder>")[2].lstrip()
    return text[closed.end() :] if (closed := _FROM_THE_EDITOR.match(text)) else text
