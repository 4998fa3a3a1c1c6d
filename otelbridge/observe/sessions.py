"""Finding the sessions that the command writes, while it runs."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from pathlib import Path

from otelbridge.effects.paths import is_within
from otelbridge.engine.transcript import Session, Transcript
from otelbridge.inputs.allowed import folder_of
from otelbridge.inputs.homes import agent_folders, whereabouts
from otelbridge.inputs.opening import Stamp, stamp_of
from otelbridge.inputs.recency import active_since
from otelbridge.inputs.sessions import Finder, files_under

_ENDINGS = (".jsonl", ".json", ".db", ".zstd", ".zst", ".sqlite")
_MOST_CANDIDATES = 5000
_RESTS = 10  # a search rests this many times as long as it took
_LONGEST_FIRST_REST = 0.1


class SessionSearch:
    """An observer that sees who writes a file `is_told` of it. Otherwise time and folder have to tell."""

    def __init__(self, start: int, project: str, *, is_told: bool) -> None:
        self.found: dict[tuple[str, str], Transcript] = {}  # main transcripts, by format and id
        self._start, self._project, self._is_told = start, project, is_told
        self._writers: dict[str, int] = {}
        self._stamps: dict[str, tuple[Stamp, Stamp]] = {}
        self._resting_until = 0.0
        agents = whereabouts(os.environ, Path.home()).values()
        bases = tuple(os.path.realpath(os.fsdecode(base)) for it in agents for base, _ in it.folders)
        self._homes = (*bases, *(os.path.join(project, it.in_project) for it in agents if it.in_project))  # noqa: PTH118

    def written(self, path: str, process: int) -> None:
        if path.endswith(_ENDINGS) and path.startswith(self._homes) and len(self._writers) < _MOST_CANDIDATES:
            self._writers.setdefault(path, process)

    def stop_relying_on_observer(self) -> None:
        self._is_told = False

    def look(self, *, is_last: bool = False) -> Iterator[tuple[str, int]]:
        """The ids of new sessions, each with the process that writes it, or 0."""
        if time.monotonic() < self._resting_until and not is_last:
            return
        began = time.thread_time()
        finder, known = Finder(), {str(it.path) for it in self.found.values() if not it.database_key}
        changed = [Path(path) for path in self._candidates() if path not in known and self._has_changed(path)]
        active = [(finder.top_of(it), it) for it in active_since(finder.look_at, changed, self._start)]
        for main, written in sorted(active, key=lambda it: -it[0].header.created):
            key = main.format, main.header.parent_id or main.header.id
            if key not in self.found and self._is_ours(main):
                self.found[key] = main
                yield key[1], self._writers.get(str(written.path), 0)
        rest = _RESTS * (time.thread_time() - began)
        # A live reader that does not find the observations in time sends a call without them.
        self._resting_until = time.monotonic() + (rest if self.found else min(rest, _LONGEST_FIRST_REST))

    def sessions(self) -> list[Session]:
        """As their files are now."""
        finder = Finder()
        for main in self.found.values():
            for transcript in finder.look_at(main.path):
                if transcript.header.id == main.header.id:
                    finder.ask_for(transcript)
        return finder.sessions()

    def _candidates(self) -> Iterator[str]:
        if self._is_told:
            yield from self._writers
            return
        for places in agent_folders(os.environ, Path.home(), Path.cwd()).values():
            for place in places:
                yield from map(str, [place] if place.is_file() else files_under(place, lambda problem: None))

    def _has_changed(self, path: str) -> bool:
        stamps = stamp_of(path), stamp_of(f"{path}-wal") if path.endswith(".db") else ()
        is_new = max(stamps)[:1] >= (self._start - 2 * 10**9,) and stamps != self._stamps.get(path)
        if is_new:
            self._stamps[path] = stamps
        return is_new

    def _is_ours(self, main: Transcript) -> bool:
        if self._is_told and not main.database_key:
            return True
        # An older session that is active beside a new one is another terminal's.
        is_new = main.header.created >= self._start
        folder = folder_of(Session(main.header.id, main.format, [main]))
        return (is_new or not self.found) and is_within(os.path.realpath(folder or os.sep), self._project)
