"""What the process that hooks rely on leaves in the state folder."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from otelbridge.storage.locks import LockFile
from otelbridge.words import printable

LOG, FAILURE = "hook.log", "hook.failure"

_LOG_BYTES = 1_000_000


def take_charge(presence: LockFile, lock_path: Path) -> bool:
    """Become that process, if there is none."""
    if not presence.take():
        return False
    write_privately(lock_path.with_suffix(".pid"), str(os.getpid()))
    return True


def write_privately(path: Path, text: str) -> None:
    with contextlib.suppress(OSError):
        path.touch(0o600)
        path.write_text(text, "utf-8", "replace")


def log(state_dir: Path, message: str) -> None:
    path = state_dir / LOG
    with contextlib.suppress(OSError):
        path.touch(0o600)
        with path.open("a", encoding="utf-8") as file:
            print(time.strftime("%Y-%m-%d %H:%M:%S"), printable(message), file=file)
        if path.stat().st_size > _LOG_BYTES:
            path.replace(path.with_name(f"{LOG}.1"))
