"""Which records of a rollout are new: neither repeated nor copied from another thread."""

from __future__ import annotations

import re
from collections import Counter

from otelbridge.digests import digest
from otelbridge.formats.base import Context
from otelbridge.formats.codex.records import Line, Payload
from otelbridge.formats.loose import as_text, content_text

_UUID_V7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
# A copy is written in one burst, so a longer pause ends it.
_PAUSE = 1_000_000_000


def minted_at(identifier: str) -> int:
    """When a version 7 UUID was made, in nanoseconds; 0 for any other id."""
    match = _UUID_V7.fullmatch(identifier)
    return int(match[1] + match[2], 16) * 1_000_000 if match else 0


class Repeats:
    """Most records have no id, so one is known by its time and what it says."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._previous = self._previous_content = 0

    def is_repeat(self, line: Line, payload: Payload) -> bool:
        item = payload.item or payload
        name = item.call_id or item.id or item.event_id or item.response_id
        said = name or content_text(item.content or item.summary) or as_text(item.message) or item.info
        key = content = hash(
            (as_text(line.timestamp), line.ordinal, line.type, item.type, item.role, payload.turn_id, said)
        )
        if not name and not line.timestamp:
            # With no time either, only its place tells a second "go on" from a repeat of the first.
            if content == self._previous_content:
                return True
            key = hash((content, self._previous))
        self._previous, self._previous_content = key, content
        if key in self._seen:
            return True
        self._seen.add(key)
        return False


class Copies:
    """A fork opens with its original's records under new timestamps, and nothing marks their end.

    Turn ids survive the copy and hold the time when they were made: a turn older than the thread is
    not its own. Where turns have no such ids, the copy ends at a pause or at a prompt that the
    original lacks.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._born = minted_at(context.header.id) or context.header.created
        self._possible = self._copying = bool(context.header.forked_from)
        self._dated = self._imported = False
        self._first_own_ordinal: int | None = None
        self._time = 0
        self._prompts: Counter[str] = Counter()

    def see_meta(self, meta: Payload, *, is_first: bool) -> None:
        if meta.id == self._context.header.id:
            if is_first and (meta.forked_from_id or meta.subagent_history_start_ordinal):
                self._first_own_ordinal = meta.subagent_history_start_ordinal
                self._possible = self._copying = True
        else:
            # The original's own first line, or that of a fork which someone has appended to it.
            self._born = max(self._born, minted_at(meta.id or ""))
            self._possible = self._copying = True

    def is_copy(self, line: Line, payload: Payload, time: int) -> bool:
        opens_turn = line.type == "turn_context" or payload.type in ("task_started", "turn_started")
        if opens_turn:  # another agent's conversation, which counts in that agent's transcript
            self._imported = (payload.turn_id or "").startswith("external-import-turn")
        if self._imported:
            self._imported = payload.type not in ("task_complete", "turn_complete")
            return True
        if not self._dated and payload.type == "user_message":
            self._see_prompt(as_text(payload.message))
        if not self._possible and self._dated:
            return False
        if opens_turn and (minted := minted_at(payload.turn_id or "")):
            self._dated = True
            self._possible = self._copying = self._possible and minted < self._born
        elif not self._dated:
            if self._first_own_ordinal is not None and line.ordinal is not None:
                self._copying = line.ordinal < self._first_own_ordinal
            elif self._time and time - self._time > _PAUSE:
                self._copying = False
        self._time = time or self._time
        return self._copying

    def _see_prompt(self, text: str) -> None:
        said = digest(text)
        self._prompts[said] += 1
        if self._context.owns(f"prompt {said} {self._prompts[said]}") and self._copying:
            self._copying = self._context.copied is None  # only the original can tell
