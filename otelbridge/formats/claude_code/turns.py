"""Where the main agent's turns and wakeups begin and end."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from otelbridge.events import Event, Limit, TurnEnded, TurnStarted, WakeupStarted
from otelbridge.formats.claude_code.prompts import Sort

_LIMITS: dict[str, Limit] = {"error_max_turns": "turns", "error_max_budget_usd": "budget"}


class _Trigger(NamedTuple):
    """What will have opened a turn or a wakeup, if the model runs."""

    id: str
    time: int
    cause: str = ""  # empty for a command, which is a person's
    prompt: str = ""


class Turns:
    def __init__(self) -> None:
        self.awaits_model = False
        self._in_turn = self._unanswered_command = False
        self._trigger: _Trigger | None = None

    def input(self, sort: Sort, text: str, sender: str, record_id: str, time: int) -> Iterator[Event]:
        if sort == "local":
            self._trigger = None
        elif sort == "command":
            self._trigger = _Trigger(record_id, time, prompt=text)
        elif sort == "prompt" and sender in ("", "human"):
            self._trigger, self._in_turn, self.awaits_model = None, True, True
            self._unanswered_command = text.startswith("/")
            yield TurnStarted(time=time, id=record_id, prompt=text)
        elif sort != "context" or not (self._in_turn or self._trigger):
            if self._in_turn and not self.awaits_model:  # some versions do not record a turn's end
                yield self.end(0)
            cause = sender if sort in ("prompt", "context") and sender else sort
            self._trigger = _Trigger(record_id, time, cause)

    def headless(self, record_id: str, time: int, *, notified: bool) -> Iterator[Event]:
        """A stream has no prompts, so whatever makes the model run next is taken for one."""
        if self._in_turn:
            yield self.end(0)
        self._trigger = _Trigger(record_id, time, "notification" * notified)

    def model_runs(self, record_id: str, time: int) -> tuple[Event, ...]:
        trigger, self._trigger = self._trigger, None
        was_in_turn, self._in_turn, self._unanswered_command = self._in_turn, True, False
        if trigger and not trigger.cause:
            skill = trigger.prompt.removeprefix("/").split(maxsplit=1)[:1]
            return (
                TurnStarted(time=trigger.time, id=trigger.id, prompt=trigger.prompt, skill="".join(skill)),
            )
        if was_in_turn:
            return ()
        trigger = trigger or _Trigger(record_id, time, "unknown")
        return (WakeupStarted(time=trigger.time, id=trigger.id, cause=trigger.cause),)

    def command_ran_locally(self, time: int) -> Iterator[Event]:
        self._trigger = None
        if self._in_turn and self._unanswered_command:  # a skill that ran wholly in a sub-agent
            yield self.end(time)

    def end(self, time: int, error_type: str = "", message: str = "") -> Event:
        self._in_turn = self.awaits_model = False
        return ended(time, error_type, message)


def ended(time: int, error_type: str, message: str, agent: str = "") -> TurnEnded:
    limit = _LIMITS.get(error_type, "")
    return TurnEnded(time=time, agent=agent, error_type=error_type, message=message, limit=limit)
