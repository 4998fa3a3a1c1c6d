"""Codex may compact its history for a prompt before it logs that prompt."""

from __future__ import annotations

from otelbridge.events import (
    ContextCompacted,
    Event,
    ToolCalled,
    TurnEnded,
    TurnStarted,
    WakeupStarted,
)


class Wakeups:
    """Holds a wakeup's events until it is plain that it is not the start of a person's turn."""

    def __init__(self) -> None:
        self.wakeup: WakeupStarted | None = None
        self._held: list[Event] = []
        self._compacted = False

    def pass_on(self, events: list[Event]) -> list[Event]:
        ready: list[Event] = []
        for event in events:
            if isinstance(event, WakeupStarted):
                ready += self.release()
                self.wakeup = event
            elif self.wakeup is None:
                ready.append(event)
            elif isinstance(event, TurnStarted) and self._compacted:
                event.time, self.wakeup = self.wakeup.time, None
                ready += [event, *self.release()]
            elif isinstance(event, ToolCalled | TurnEnded | TurnStarted):
                ready += [*self.release(), event]
            else:
                self._held.append(event)
                self._compacted |= isinstance(event, ContextCompacted)
        return ready

    def release(self) -> list[Event]:
        events: list[Event] = [self.wakeup, *self._held] if self.wakeup else self._held
        if self.wakeup and self._compacted:
            self.wakeup.cause = "compaction"
        self.wakeup, self._held, self._compacted = None, [], False
        return events
