"""Which sessions `watch` and hooks have already sent, and where."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from pathlib import Path

from otelbridge.export.outbox import Outbox, decoded
from otelbridge.export.signals import Signal
from otelbridge.live.watch.state import Progress, key
from otelbridge.storage.database import StorageError


def already_sent(state_dir: Path, sessions: Iterable[str], backends: Mapping[Signal, str]) -> int:
    """Release 0.1.0 did not note where its spans went, so they may have gone anywhere."""
    count = 0
    with contextlib.suppress(StorageError), Outbox(state_dir) as outbox:
        for session in sessions:
            if progress := decoded(outbox.cursor(key("progress", session)), Progress):
                sent = progress.sent_to or [("traces", backends.get("traces", ""))]
                count += any(pair in sent for pair in backends.items())
    return count
