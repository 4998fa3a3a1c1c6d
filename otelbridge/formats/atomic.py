"""Atomic's session records, `REPO/.atomic/sessions/ID.json`: a state, replaced whole at each hook."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import msgspec

from otelbridge import events as ev
from otelbridge.effects.paths import resolve
from otelbridge.formats.base import (
    BadRecord,
    Context,
    Format,
    Header,
    Json,
    Parser,
    Reference,
    parse_time,
)
from otelbridge.formats.loose import Count, as_text, first_text
from otelbridge.words import rfc3339

_PHASES: dict[str, ev.Phase] = {
    "idle": "idle",
    "active": "active",
    "activerecorded": "active",
    "ended": "ended",
}


class _Record(msgspec.Struct, gc=False):
    """Its prompts and its `mac_key`, a secret, are never decoded."""

    session_id: str
    phase: str
    turn_count: Count | None = None
    view_name: str | None = None
    stack_name: str | None = None  # the older spelling
    agent_name: str | None = None
    agent_display_name: str | None = None
    agent_vendor: str | None = None
    model: str | None = None
    started_at: Any = None
    last_interaction: Any = None
    ended_at: Any = None
    files_touched: list[str] | None = None


class AtomicParser(Parser):
    decoder = msgspec.json.Decoder(_Record)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._touched: set[str] = set()

    def read(self, record: _Record) -> Iterator[ev.Event]:
        phase = _PHASES.get(record.phase.lower().replace("_", ""))
        if phase is None:
            raise BadRecord(f"unknown phase {record.phase[:40]!r}")
        started, repository = parse_time(record.started_at), self.context.header.cwd
        last = parse_time(record.last_interaction) or started
        yield ev.SessionStarted(time=started, agent_name=record.agent_name or "")
        yield ev.SessionDescribed(
            provider=record.agent_vendor or "",
            model=record.model or "",
            cwd="" if self.context.has_subject else repository,
            phase=phase,
            attributes={
                "otelbridge.session.turn_count": record.turn_count or 0,
                "otelbridge.session.last_interaction": rfc3339(last) if last else "",
                "otelbridge.agent.display_name": record.agent_display_name or "",
                "otelbridge.atomic.phase": record.phase,
                "otelbridge.atomic.view": record.view_name or record.stack_name or "",
            },
        )
        for path in record.files_touched or ():
            if path not in self._touched:
                self._touched.add(path)
                yield ev.EffectRecorded(time=last, effect=ev.Effect("written", resolve(repository, path)))
        if phase == "ended":
            yield ev.SessionEnded(time=parse_time(record.ended_at) or last)
        else:  # it was still there, or was entered again, at its last interaction
            yield ev.SessionStarted(time=last)


def _detect(records: Sequence[Json], path: PurePath) -> Header | None:
    record = records[0]
    session_id = as_text(record.get("session_id"))
    if not (session_id and first_text(record, "view_name", "stack_name") and "phase" in record):
        return None
    repository = str(path.parents[2]) if path.parts[-3:-1] == (".atomic", "sessions") else ""
    subject = Reference("subject", session_id, as_text(record.get("transcript_path")))
    return Header(
        session_id, created=parse_time(record.get("started_at")), cwd=repository, references=(subject,)
    )


FORMAT = Format("atomic", _detect, AtomicParser, project_folder=".atomic/sessions")
