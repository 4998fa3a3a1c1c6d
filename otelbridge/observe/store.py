"""Writing a run's observations, and keeping their folder within bounds."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

from otelbridge.inputs.observations import PROGRESS, RUNNING, folder_name, observations_folder
from otelbridge.observations import SENT_BY_SDK, Header, Record
from otelbridge.words import encodable

MOST_BYTES = 32 * 2**20  # of one run
_MOST_KEPT, _LONGEST_KEPT = 512 * 2**20, 90 * 86_400
_ABANDONED = 7 * 86_400  # the file of a run that was killed; its sessions have their copies


class Store:
    """Each session gets the whole run, from when the session is found. Raises OSError."""

    def __init__(self, header: Header, also_in: Sequence[Path] = ()) -> None:
        self._folders = Path(observations_folder()), *also_in
        self.path = self._folders[0] / RUNNING / f"{header.time}-{os.getpid()}.jsonl"
        self._files = [_create(self.path)]
        self._progress = Path(f"{self.path}{PROGRESS}")
        self._progress.touch(0o600)
        self._encoder, self._waiting = msgspec.json.Encoder(), bytearray()
        self.size = 0
        self.add(header)
        self.flush(header.time)

    def add(self, record: Header | Record) -> None:
        try:
            line = self._encoder.encode(record)
        except UnicodeEncodeError:  # a name that is not Unicode
            line = encodable(json.dumps(msgspec.to_builtins(record), ensure_ascii=False)).encode()
        self._waiting += line + b"\n"
        self.size += len(line) + 1

    def keep_for(self, session_id: str) -> None:
        for folder in self._folders:
            self._files.append(file := _create(folder / folder_name(session_id) / self.path.name))
            with self.path.open("rb") as so_far:
                shutil.copyfileobj(so_far, file)
            file.flush()

    def flush(self, until: int) -> None:
        """All that happened before `until` has been added. Live readers wait for that."""
        lines, self._waiting = self._waiting, bytearray()
        for file in self._files if lines else ():
            file.write(lines)
            file.flush()
        os.utime(self._progress, ns=(until, until))

    @property
    def sent_by_sdk(self) -> set[str]:
        with contextlib.suppress(OSError):
            return set(Path(f"{self.path}{SENT_BY_SDK}").read_text("utf-8", "replace").splitlines())
        return set()

    def close(self) -> None:
        for file in self._files:
            with contextlib.suppress(OSError):
                file.close()
        with contextlib.suppress(OSError):
            Path(f"{self.path}{SENT_BY_SDK}").unlink(missing_ok=True)
            self._progress.unlink()
            self.path.unlink()
            _remove_old(self._folders[0])


def _create(path: Path) -> BinaryIO:
    for folder in reversed(path.parents[:3]):  # the state folder may be new too
        folder.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    return path.open("wb")


def _remove_old(folder: Path) -> None:
    now, kept = time.time(), 0
    found = [(path.stat(), path) for path in folder.glob("*/*.jsonl*")]
    for stat, path in sorted(found, key=lambda it: -it[0].st_mtime):
        kept += stat.st_size
        is_running = path.parent.name == RUNNING
        if now - stat.st_mtime > (_ABANDONED if is_running else _LONGEST_KEPT) or (
            kept > _MOST_KEPT and not is_running
        ):
            path.unlink()
            if not is_running and not any(path.parent.iterdir()):
                path.parent.rmdir()
