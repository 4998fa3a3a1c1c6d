"""Prompts typed while the agent is at work. Some versions record them only as they pass through a queue."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from otelbridge.events import Event
from otelbridge.formats.base import parse_time
from otelbridge.formats.claude_code.prompts import notified, sort_of
from otelbridge.formats.claude_code.records import Record
from otelbridge.formats.loose import content_text

_LONGEST_DELAY = 60 * 10**9  # of a prompt's own record, behind hooks; the next may be queued meanwhile


class Queued(NamedTuple):
    id: str
    text: str  # empty for anything but a prompt that no other record holds
    time: int = 0
    is_command: bool = False


class Queue:
    def __init__(self) -> None:
        self.taken: list[Queued] = []  # given to the model in the middle of a turn
        self._waiting: list[Queued] = []
        self._seen: set[tuple[object, ...]] = set()
        self._dequeued = False

    def operate(self, record: Record, is_new: bool) -> Iterator[Event]:
        content, time = content_text(record.content), parse_time(record.timestamp)
        sort, text = sort_of([content])
        if sort == "notification":  # it is here from the moment that its work ended
            yield from notified(text, time)
        key = record.operation, time, hash(content)
        # Several prompts are taken in one instant, by records that are all alike.
        if not is_new or (record.operation == "enqueue" and key in self._seen):
            return
        self._seen.add(key)
        if record.operation == "enqueue":
            if not content.startswith('{"task_id"'):  # a list of tasks, which shares the record
                prompt = text if sort == "prompt" else ""
                self._waiting.append(
                    Queued(f"queued {record.timestamp}", prompt, time, content.startswith("/"))
                )
        elif record.operation == "remove":
            self._take(text, time)
        elif record.operation == "dequeue":  # it gets a message of its own
            self._dequeued = True
            del self._waiting[:1]
        elif record.operation == "popAll":  # back into the editor
            self._waiting.clear()

    def _take(self, text: str, time: int) -> None:
        # A command waits for the turn's end.
        able = (it for it in self._waiting if (it.text == text if text else not it.is_command))
        # A prompt is taken ahead of any notification, which may wait much longer.
        if entry := min(able, key=lambda it: not it.text, default=None):
            self._waiting.remove(entry)
            if entry.text:
                self.taken.append(entry._replace(time=time))

    def recorded(self, text: str, time: int, *, opens_turn: bool) -> None:
        """Another record holds this prompt."""
        self.taken = [entry for entry in self.taken if entry.text not in text]
        if opens_turn and not self._dequeued:
            # Older ones were left by a process that has gone.
            self._waiting = [it for it in self._waiting if it.time > time - _LONGEST_DELAY]
        self._waiting = [it._replace(text="") if it.text in text else it for it in self._waiting]
        self._dequeued = False
