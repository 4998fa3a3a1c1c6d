"""Finding and reading the files in which `otelbridge run` keeps what it saw.

Each session has a folder `ID.observed` with a file for each run, in the state folder or beside its
transcript. A run also has a file in `running` while it lasts, and beside that an
empty one whose time says how far it has written.
"""

# ruff: noqa: PTH116, PTH118, PTH119, PTH120, PTH123, PTH208
from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import msgspec

from otelbridge.engine.transcript import Session
from otelbridge.observations import VARIABLE, VERSION, Acted, Executed, Header, Record
from otelbridge.storage.paths import default_state_dir

RUNNING, PROGRESS = "running", ".until"

_SUFFIX = ".observed"
_SILENT = 3 * 10**9  # a run that has not written for this long is suspended, or was killed
_LONGEST_WAIT = 3.0

OnSkip = Callable[[str, int, str], None]


def observations_folder() -> str:
    return os.path.join(default_state_dir(), "observations")


def folder_name(session_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", session_id)[-120:] + _SUFFIX


def observation_files(session: Session) -> list[str]:
    """Oldest first."""
    return _files(session.id, (os.path.dirname(session.transcripts[0].path), observations_folder()))


def observed_paths(session: Session) -> Iterator[str]:
    """Where the session's processes have been, for the project rule."""
    for path in observation_files(session):
        for record in ObservationFile(path).read():
            if isinstance(record, Executed):
                yield record.cwd
            elif isinstance(record, Acted) and record.action not in ("port", "connection"):
                yield record.target


def remove_observations(session_ids: Iterable[str] | None) -> None:
    """With None, every session's. Copies that `--keep-in` made are the user's own. Raises OSError."""
    wanted = None if session_ids is None else {*map(folder_name, session_ids)}
    for folder in Path(observations_folder()).glob(f"*{_SUFFIX}"):
        if wanted is None or folder.name in wanted:
            shutil.rmtree(folder)


def _files(session_id: str, places: Iterable[str]) -> list[str]:
    name = folder_name(session_id)
    found = {file: os.path.join(it, name, file) for it in places for file in _listed(os.path.join(it, name))}
    return [found[file] for file in sorted(found)]


def _listed(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.endswith(".jsonl")]
    except (OSError, ValueError):
        return []


@cache
def _decoder() -> msgspec.json.Decoder[Record]:
    return msgspec.json.Decoder(Record)


class ObservationFile:
    def __init__(self, path: str, on_skip: OnSkip = lambda name, line, cause: None) -> None:
        self._path, self._on_skip = path, on_skip
        self._offset = self._line = 0
        self._is_refused = False

    def read(self) -> Iterator[Header | Record]:
        """The whole lines that are new, the header first."""
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                for line in file:
                    if self._is_refused or not line.endswith(b"\n"):
                        return
                    self._offset, self._line = self._offset + len(line), self._line + 1
                    try:
                        yield _header(line) if self._line == 1 else _decoder().decode(line)
                    except ValueError as error:
                        self._is_refused = self._line == 1
                        self._on_skip(self._path, self._line, f"not an observation: {error}")
        except OSError as error:
            if not self._is_refused:
                self._on_skip(self._path, self._line + 1, error.strerror or "it cannot be read")
            self._is_refused = True


def _header(line: bytes) -> Header:
    version = msgspec.json.decode(line, type=dict).get("otelbridge_observations")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"the file is of version {version}, which needs a later otelbridge")
    return msgspec.json.decode(line, type=Header)


class ObservationReader:
    """Called with a time, it gives each run's new records: for a live reader, all up to that time."""

    def __init__(
        self,
        files: Callable[[], Iterable[str]],
        on_skip: OnSkip = lambda name, line, cause: None,
        growing: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self._files, self._on_skip, self._growing = files, on_skip, growing
        self._open: dict[str, ObservationFile] = {}

    def __call__(self, until: int) -> Iterator[tuple[str, Iterable[Header | Record]]]:
        for path in self._growing() if until else ():
            _wait_for(path, until)
        for path in self._files():
            name = os.path.basename(path)
            if name not in self._open:
                self._open[name] = ObservationFile(path, self._on_skip)
            yield name, self._open[name].read()


def at_rest(session: Session, on_skip: OnSkip) -> ObservationReader | None:
    if not (found := observation_files(session)):
        return None
    files = iter(found)  # so that each is opened once
    return ObservationReader(lambda: files, on_skip)


def as_they_come(session_id: str, on_skip: OnSkip) -> ObservationReader:
    """Any run may turn out to be this session's, so all are waited for."""
    folder = observations_folder()
    running = os.path.join(folder, RUNNING)
    return ObservationReader(
        lambda: _files(session_id, [folder]),
        on_skip,
        lambda: [os.path.join(running, name) for name in _listed(running)],
    )


def from_this_run() -> ObservationReader:
    """For a process that `run` has started."""
    files = [path] if (path := os.environ.get(VARIABLE)) else []
    return ObservationReader(files.copy, growing=files.copy)


def _wait_for(path: str, until: int) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    with contextlib.suppress(OSError):
        while (
            time.time_ns() - _SILENT < os.stat(path + PROGRESS).st_mtime_ns < until
            and time.monotonic() < deadline
        ):
            time.sleep(0.005)
