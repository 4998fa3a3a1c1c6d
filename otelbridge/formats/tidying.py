"""What holds for the events of every format, and so is done once, after the parser."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from otelbridge import events as ev

# Not a path, as in "/tmp is full".
_COMMAND = re.compile(r"/(?!(?:bin|dev|etc|home|mnt|opt|root|srv|tmp|usr|var)\s)[A-Za-z][\w:-]{0,63}(?=\s|$)")
_MOST_COMPARED = 64  # of the earlier calls with an id
_ABOUT_A_CALL = frozenset((ev.AgentSpawned, ev.ApprovalRequested, ev.ApprovalResolved, ev.EffectRecorded))


class _Use(Struct, gc=False):
    """One call's use of an id."""

    id: str
    content: int
    returned: int = 0  # when
    response: str = ""  # the one that asked for it


class Tidier:
    """Names each turn's slash command, and tells apart the calls that a gateway gave one id."""

    def __init__(self) -> None:
        self._uses: dict[tuple[str, str], list[_Use]] = {}
        self._response = ""
        self._open: dict[tuple[str, str], list[_Use]] = {}

    def tidy(self, events: list[Any]) -> list[ev.Event]:
        for event in events:
            kind = type(event)
            if kind is ev.ModelResponded:
                self._response = event.id
            elif kind is ev.ToolCalled:
                self._called(event)
            elif kind is ev.ToolReturned:
                self._returned(event)
            elif kind is ev.TurnStarted:
                if not event.command and (command := _COMMAND.match(event.prompt)):
                    event.command = command[0]
            elif kind in _ABOUT_A_CALL and (uses := self._open.get((event.agent, event.call_id))):
                is_new = kind is ev.AgentSpawned and event.prompt  # it follows its call at once
                event.call_id = uses[-1 if is_new else 0].id
        return events

    def _called(self, call: ev.ToolCalled) -> None:
        key, content = (call.agent, call.id), hash((call.name, call.arguments, call.command))
        if key not in self._uses:
            use = _Use(call.id, content, 0, self._response)
            self._uses[key], self._open[key] = [use], [use]
            return
        uses, waiting = self._uses[key], self._open.setdefault(key, [])
        for use in uses[: -_MOST_COMPARED - 1 : -1]:
            # The same again is a repeated record, unless it was made after the result.
            if use.content == content and not (use.returned and call.time > use.returned):
                break
        else:
            use = _Use(f"{call.id}#{len(uses) + 1}", content)
            uses.append(use)
        if uses[1:]:  # one that has waited since an earlier response will get no result
            waiting[:] = [it for it in waiting[-_MOST_COMPARED:] if it.response == self._response]
        use.response = self._response
        if use not in waiting:
            waiting.append(use)
        call.id = use.id

    def _returned(self, result: ev.ToolReturned) -> None:
        key = result.agent, result.id
        if waiting := self._open.get(key):
            use = waiting.pop(0)
            result.id, use.returned = use.id, use.returned or result.time
            if not waiting:
                del self._open[key]
