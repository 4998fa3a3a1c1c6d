"""The side effects of one running tool call, as they are recorded or observed."""

from __future__ import annotations

import time
from typing import NamedTuple, cast

from opentelemetry.context import Context

from otelbridge.events import Effect, EffectRecorded, Evidence
from otelbridge.sdk.context import COLLECTOR
from otelbridge.sdk.limits import MOST_EFFECTS
from otelbridge.spans.side_effects import Touched


class Spawn(NamedTuple):
    """A child process that is about to be started."""

    time: int
    thread: int
    key: str


class EffectCollector:
    __slots__ = ("_touches", "dropped", "is_open", "spawns")

    def __init__(self) -> None:
        self.is_open = True
        self.dropped = 0
        self.spawns: list[Spawn] = []  # only under `otelbridge run`
        self._touches: dict[tuple[str, str], Touched] = {}

    def add(self, effect: Effect, evidence: Evidence) -> None:
        key = effect.action, effect.target
        known = self._touches.get(key)
        if known is not None:
            if effect.digest:
                self._touches[key] = Touched(effect, known.time, known.evidence)
        elif len(self._touches) < MOST_EFFECTS:
            self._touches[key] = Touched(effect, time.time_ns(), evidence)
        else:
            self.dropped += 1

    def close(self) -> list[Touched]:
        self.is_open = False
        return list(self._touches.values()) if self._touches else []


def as_events(touches: list[Touched], agent: str, call_id: str) -> list[EffectRecorded]:
    return [
        EffectRecorded(time=it.time, agent=agent, call_id=call_id, effect=it.effect, evidence=it.evidence)
        for it in touches
    ]


def collector_in(context: Context) -> EffectCollector | None:
    collector = cast("EffectCollector | None", context.get(COLLECTOR))
    return collector if collector is not None and collector.is_open else None
