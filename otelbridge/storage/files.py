"""Small JSON files of our own, readable only by their owner."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from otelbridge.storage.database import StorageError

T = TypeVar("T")


def read_json(path: Path, shape: type[T]) -> T | None:
    """None for one that is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=shape)
    except (OSError, ValueError):
        return None


def write_json(path: Path, value: object) -> None:
    """Whole or not at all."""
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(value))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
