"""From the paths that a person names to whole sessions: main file, sub-agents, and what a fork copied."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from otelbridge.formats import format_named, format_names
from otelbridge.sources.opening import Unreadable
from otelbridge.sources.transcripts import Transcript, recognise

_NEVER_TRANSCRIPTS = frozenset((".git", "node_modules", "__pycache__", ".venv"))

_Key = tuple[str, str]  # a format and a header id


@dataclass
class Session:
    id: str
    format: str
    # The main agent's first, if present, and parents before their children.
    transcripts: list[Transcript]
    originals: list[Transcript] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(transcript.size for transcript in self.transcripts)


class Finder:
    """Collects transcripts, then groups them. `problems` has a line for each path that failed."""

    def __init__(self, only: str | None = None) -> None:
        self.problems: list[str] = []
        self._only = only
        self._known: dict[str, list[Transcript]] = {}
        self._asked: list[Transcript] = []
        self._patterns: set[str] = set()
        self._mains: defaultdict[_Key, list[Transcript]] = defaultdict(list)
        self._children: defaultdict[_Key, list[Transcript]] = defaultdict(list)
        self._lineages: defaultdict[_Key, list[Transcript]] = defaultdict(list)

    def add(self, path: Path, name: str = "") -> None:
        """A file, which must be a transcript, or a folder, in which other files are passed over."""
        shown = name or str(path)
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
            before = len(self._asked), len(self.problems)
            for file in self._walk(path):
                self._ask(file, "", required=False)
            if before == (len(self._asked), len(self.problems)):
                self.problems.append(f"{shown}: no transcripts in this folder")
        else:
            self._ask(path, name, required=True)

    def sessions(self) -> list[Session]:
        """Each session once, oldest first."""
        for transcript in self._asked:
            if transcript.name == str(transcript.path):  # not standard input
                self._look_around(transcript)
        mains = {(t.format, t.header.id) for t in self._asked if not t.header.parent_id}
        sessions = [self._session(key, self._mains[key]) for key in mains]
        taken = {transcript.identity for session in sessions for transcript in session.transcripts}
        strays = [transcript for transcript in self._asked if transcript.identity not in taken]
        return sorted(sessions + self._without_mains(strays), key=_age)

    def _walk(self, folder: Path) -> Iterator[Path]:
        def report(error: OSError) -> None:
            self.problems.append(f"{error.filename}: {error.strerror}")

        for parent, folders, names in os.walk(folder, onerror=report):
            folders[:] = sorted(set(folders) - _NEVER_TRANSCRIPTS)
            yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())

    def _ask(self, path: Path, name: str, *, required: bool) -> None:
        try:
            transcripts = self._recognise(path, name)
        except Unreadable as error:
            self.problems.append(f"{name or path}: {error}")
            return
        self._asked += transcripts
        if required and not transcripts:
            self.problems.append(f"{name or path}: {self._why_not(path)}")

    def _why_not(self, path: Path) -> str:
        if not path.stat().st_size:
            return "it is empty"
        if self._only:
            return f"no {self._only} session in it"
        return f"not a session in any known format ({', '.join(format_names())})"

    def _recognise(self, path: Path, name: str = "") -> list[Transcript]:
        key = os.path.abspath(path)  # noqa: PTH100 (also folds "..", and is quick)
        if key not in self._known:
            self._known[key] = recognise(path, self._only, name)
            for transcript in self._known[key]:
                header = transcript.header
                index = self._children if header.parent_id else self._mains
                index[transcript.format, header.parent_id or header.id].append(transcript)
                if header.lineage and not header.parent_id:
                    self._lineages[transcript.format, header.lineage].append(transcript)
        return self._known[key]

    def _look_around(self, transcript: Transcript) -> None:
        """Recognise the files where this one's sub-agents and originals may be."""
        folder = glob.escape(str(transcript.path.absolute().parent))
        for relative in format_named(transcript.format).relatives(
            transcript.path.absolute(), transcript.header
        ):
            pattern = os.path.normpath(f"{folder}/{relative}")
            if pattern in self._patterns:
                continue
            self._patterns.add(pattern)
            for name in sorted(glob.glob(pattern, recursive=True)):  # noqa: PTH207
                try:
                    if name not in self._known and Path(name).is_file():
                        self._recognise(Path(name))
                except (Unreadable, OSError):
                    continue  # nobody asked for this file

    def _session(self, key: _Key, mains: list[Transcript]) -> Session:
        format, session_id = key
        mains = sorted(mains, key=lambda main: (main.header.created, main.size, main.name))
        originals = self._originals(mains[0])
        if originals and not mains[0].header.forked_from:
            mains[0] = mains[0]._replace(header=replace(mains[0].header, forked_from=originals[-1].header.id))
        return Session(session_id, format, mains + self._descendants(format, session_id), originals)

    def _descendants(self, format: str, parent_id: str) -> list[Transcript]:
        found, parents = list[Transcript](), [parent_id]
        seen = set(parents)
        for parent in parents:  # grows as it goes
            children = self._children.get((format, parent), [])
            for child in list(children):
                if child.header.id not in seen and child.name == str(child.path):
                    self._look_around(child)
            children = sorted(children, key=lambda t: (t.header.created, t.header.id, t.size))
            found += [child for child in children if child.header.id not in seen]
            parents += (
                fresh := [id for id in dict.fromkeys(c.header.id for c in children) if id not in seen]
            )
            seen.update(fresh)
        return found

    def _originals(self, fork: Transcript) -> list[Transcript]:
        """The transcripts whose history this one may have copied, oldest first."""
        kin = self._lineages.get((fork.format, fork.header.lineage), [])
        found = {t.header.id: t for t in sorted(kin, key=_seniority) if _seniority(t) < _seniority(fork)}
        ancestors, current = {}, fork
        while (parents := self._mains.get((fork.format, current.header.forked_from))) and (
            parents[0].header.id not in ancestors
        ):
            current = ancestors[parents[0].header.id] = max(parents, key=lambda t: t.size)
        # A named ancestor is senior whatever the order of a lineage says, and so never takes from its fork.
        found = {
            id: t for id, t in found.items() if id not in ancestors and t.header.forked_from != fork.header.id
        }
        return [t for t in (*found.values(), *reversed(ancestors.values())) if t.header.id != fork.header.id]

    def _without_mains(self, strays: Iterable[Transcript]) -> list[Session]:
        """Sub-agents whose main file was not asked for still belong to its session."""
        sessions: dict[_Key, Session] = {}
        taken: set[tuple[Path, str]] = set()
        for stray in sorted(strays, key=lambda t: (t.header.created, t.name)):
            if stray.identity not in taken:
                key = stray.format, stray.header.parent_id
                family = [stray, *self._descendants(stray.format, stray.header.id)]
                sessions.setdefault(key, Session(key[1], key[0], [])).transcripts += family
                taken.update(transcript.identity for transcript in family)
        return list(sessions.values())


def _seniority(transcript: Transcript) -> tuple[bool, int, int, str]:
    header = transcript.header
    return bool(header.forked_from), header.created, transcript.size, header.id


def _age(session: Session) -> tuple[int, str, str]:
    return session.transcripts[0].header.created, session.format, session.id
