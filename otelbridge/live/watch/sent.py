"""Which sessions `watch` and hooks have already sent to a destination."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from otelbridge.config import Settings
from otelbridge.export.outbox import decoded
from otelbridge.live.watch.state import Progress
from otelbridge.outboxes import folder_of, peek
from otelbridge.words import storable


def already_sent(state_dir: Path, sessions: Iterable[str], settings: Settings) -> int:
    if (folder := folder_of(state_dir, settings)) is None:
        return 0
    rows = peek(folder, "SELECT key, value FROM cursors WHERE key GLOB 'watch/?/progress/*'")
    known = {key.split("/", 3)[3]: value for key, value in rows}
    found = (decoded(known.get(storable(session)), Progress) for session in sessions)
    return sum(not set(it.signals).isdisjoint(settings.wanted_signals) for it in found if it)
