"""From the paths that a person names to whole sessions, with the files that belong to them."""

from __future__ import annotations

import contextlib
import glob
import json
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path, PureWindowsPath

from otelbridge.engine.grouping import Key, ancestors, group, holder_of
from otelbridge.engine.transcript import Identity, Session, Transcript
from otelbridge.formats import all_formats, format_named, format_names
from otelbridge.formats.base import Header, Reference
from otelbridge.inputs.opening import Unreadable
from otelbridge.inputs.transcripts import first_records, holds, is_garbled, recognise
from otelbridge.inputs.walking import SharedGlob, matching, walk, why_unreachable
from otelbridge.storage.paths import openable

__all__ = ["Finder", "Session", "files_under", "relative_patterns"]

_MAX_DIAGNOSED_BYTES = 50_000_000
_PARENT_WITHIN = 5  # folders above a sub-agent's file


def files_under(folder: Path, on_problem: Callable[[str], None]) -> Iterator[Path]:
    for path in walk(str(folder), lambda path, cause: on_problem(f"{path}: {cause}")):
        if _is_file(path):
            yield Path(path)
        elif cause := why_unreachable(path):
            on_problem(f"{path}: {cause}")


def relative_patterns(path: Path, format: str, header: Header) -> list[str]:
    """Where a transcript's sub-agents and originals may be."""
    path = path.absolute()
    relatives = format_named(format).relatives(path, header)
    return [os.path.normpath(f"{glob.escape(str(path.parent))}/{relative}") for relative in relatives]


class Finder:
    """Collects transcripts, then groups them. `problems` has a line for each path that failed."""

    def __init__(self, only: str | None = None) -> None:
        self.problems: list[str] = []
        self.failed: set[str] = set()  # the paths that cannot be read
        self.unrelated: Container[str] = ()  # files that need not be opened in a search for relatives
        self._only = only
        self._known: dict[str, list[Transcript]] = {}
        self._asked: list[Transcript] = []
        self._unreadable: defaultdict[Identity, dict[str, str]] = defaultdict(dict)
        self._patterns: set[str] = set()
        self._glob = SharedGlob()
        self._by_id: defaultdict[str, list[Transcript]] = defaultdict(list)
        self._children: defaultdict[Key, list[Transcript]] = defaultdict(list)

    def add(self, path: Path, name: str = "") -> None:
        """A file, which must be a transcript, or a folder, in which other files are passed over.

        `name` is for a stream that was saved to `path`, and so has no neighbours.
        """
        before, path = (len(self._asked), len(self.problems)), Path(openable(str(path)))
        is_folder = os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
        for file in files_under(path, self.problems.append) if is_folder else [path]:
            self._asked += self.look_at(file, name)
        if before == (len(self._asked), len(self.problems)) and os.path.abspath(path) not in self.failed:  # noqa: PTH100
            cause = "no transcripts in this folder" if is_folder else self._why_not(path)
            self.problems.append(f"{name or path}: {cause}")

    def look_at(self, path: Path, name: str = "") -> list[Transcript]:
        """The transcripts in a file, without asking for them."""
        try:
            return self._recognise(path, self._only, name)
        except Unreadable as error:
            if (key := os.path.abspath(path)) not in self.failed:  # noqa: PTH100
                self.problems.append(f"{name or path}: {error}")
                self.failed.add(key)
            return []

    def ask_for(self, transcript: Transcript) -> None:
        self._asked.append(transcript)

    def top_of(
        self, transcript: Transcript, hints: Callable[[str], Iterable[str]] = lambda id: ()
    ) -> Transcript:
        """A sub-agent's furthest ancestor that can be found. `hints` gives further files to try for an id."""

        def named(id: str) -> list[Transcript]:
            for path in chain(_parent_candidates(transcript, id), hints(id)):
                with contextlib.suppress(Unreadable):
                    self._recognise_unasked(Path(path), transcript.format)
                if found := [it for it in self._by_id.get(id, ()) if it.format == transcript.format]:
                    return found
            return []

        return [transcript, *ancestors(transcript.header, named)][-1]

    def sessions(self) -> list[Session]:
        """Each session once, oldest first."""
        links: dict[Identity, list[tuple[Reference, Transcript]]] = {}
        queue = list(self._asked)
        for transcript in queue:  # grows as it goes
            if transcript.identity in links:
                continue
            if _has_neighbours(transcript):
                self._look_around(transcript)
            found = [
                (ref, hit) for ref in transcript.header.references if (hit := self._follow(transcript, ref))
            ]
            links[transcript.identity] = found
            queue += [hit for _, hit in found] + self._children.pop(
                (transcript.format, transcript.header.id), []
            )
        known = [it for found in self._known.values() for it in found]
        sessions = group(self._asked, [_in_its_lineage(it, known) for it in known], links)
        for session in sessions if self._unreadable else ():
            for transcript in session.transcripts:
                session.unreadable |= self._unreadable.get(transcript.identity, {})
        return sessions

    def _why_not(self, path: Path) -> str:
        if not path.stat().st_size:
            return "it is empty"
        if fault := _syntax_error(path):
            return f"not valid JSON: line {fault.lineno}: {fault.msg}"
        records = first_records(path)
        for format in [format_named(self._only)] if self._only else all_formats():
            if cause := format.why_not(records):
                return cause
        if self._only:
            return f"no {self._only} session in it"
        return f"not a session in any known format ({', '.join(format_names())})"

    def _recognise(self, path: Path, only: str | None, name: str = "") -> list[Transcript]:
        key = os.path.abspath(path)  # noqa: PTH100 (also folds "..", and is quick)
        if key not in self._known:
            self._known[key] = recognise(path, only, name)
            for transcript in self._known[key]:
                self._by_id[transcript.header.id].append(transcript)
                self._children[transcript.format, transcript.header.parent_id].append(transcript)
                if sidecar := format_named(transcript.format).sidecar(path):  # no format need try it
                    self._known.setdefault(key.removesuffix(path.name) + sidecar, [])
        return self._known[key]

    def _recognise_unasked(self, path: Path, only: str | None) -> list[Transcript]:
        return self._recognise(path, only) if _is_file(path) else []

    def _recognise_relative(self, of: Transcript, path: str, only: str | None) -> list[Transcript]:
        try:
            return self._recognise_unasked(Path(path), only)
        except Unreadable as error:
            self._cannot_read(of, path, str(error))
            return []

    def _cannot_read(self, of: Transcript, path: str, cause: str) -> None:
        if path not in self.failed:
            self.failed.add(path)
            self._unreadable[of.identity][path] = cause

    def _look_around(self, transcript: Transcript) -> None:
        """Recognise the files where this one's sub-agents and originals may be."""
        fail = partial(self._cannot_read, transcript)
        folder = glob.escape(str(transcript.path.absolute().parent))
        for pattern in relative_patterns(transcript.path, transcript.format, transcript.header):
            if pattern in self._patterns:
                continue
            self._patterns.add(pattern)
            is_its_own = transcript.header.id in pattern.removeprefix(folder)
            for path in matching(pattern, fail, self._glob):
                if path in self.unrelated and not is_its_own:
                    continue
                found = self._known.get(path) or self._recognise_relative(transcript, path, transcript.format)
                if is_its_own and not found and (cause := _fault_in(path)):
                    fail(path, cause)

    def _follow(self, transcript: Transcript, reference: Reference) -> Transcript | None:
        candidates = self._by_id.get(reference.id, [])
        # A path from a transcript may be a URL or another machine's. It is never followed off this one.
        if reference.path and _has_neighbours(transcript) and not reference.path.startswith(("//", "\\\\")):
            folder = transcript.path.parent
            places = (
                folder / reference.path,
                Path(transcript.header.cwd, reference.path),
                folder / PureWindowsPath(reference.path).name,
            )
            found = (self._recognise_relative(transcript, str(place), None) for place in places)
            candidates = next(filter(None, found), candidates)
        kin = [t for t in candidates if (t.format == transcript.format) != (reference.role == "subject")]
        others = [t for t in kin if t.identity != transcript.identity]
        others.sort(key=lambda t: t.path != transcript.path)  # each copy of a store has its own
        # A store holds many sessions, and then the id picks one.
        return next((t for t in others if t.header.id == reference.id or len(others) == 1), None)


def _in_its_lineage(fork: Transcript, known: list[Transcript]) -> Transcript:
    """A copy that begins in the middle of a history is kin to the neighbour that holds its beginning."""
    header = fork.header
    if not header.copied_record:
        return fork
    neighbours = (it for it in known if it.path.parent == fork.path.parent)
    original = holder_of(header, neighbours, lambda it: holds(it, header.copied_record, header.created))
    if original is None:
        return fork
    return fork._replace(header=replace(header, lineage=_in_its_lineage(original, known).header.lineage))


def _parent_candidates(child: Transcript, id: str) -> Iterator[str]:
    """Likeliest first: agents name files and folders after their sessions."""
    path = child.path.absolute()
    yield str(path)
    if _has_neighbours(child):
        folders = path.parents[:_PARENT_WITHIN]
        yield from (f"{folder}{path.suffix}" for folder in folders)
        # Where a fork of the parent would look for its original.
        for folder in (*folders[:3], path.parent.parent / id.replace("/", "")):
            for pattern in relative_patterns(folder / path.name, child.format, Header(id, forked_from=id)):
                yield from sorted(matching(pattern, lambda *error: None), key=lambda name: id[:8] not in name)


def _syntax_error(path: Path) -> json.JSONDecodeError | None:
    """What is wrong with the first value of a file that starts as JSON."""
    try:
        text = path.read_text("utf-8-sig") if path.stat().st_size < _MAX_DIAGNOSED_BYTES else ""
        if text.startswith(("{", "[")):
            json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        return error
    except (OSError, ValueError, RecursionError):
        pass
    return None


def _fault_in(path: str) -> str:
    """Why a file that was not recognised may yet have been a transcript."""
    if not _is_file(path):
        return "it is not a file, or is a link to nothing" if os.path.lexists(path) else ""
    try:
        return "it holds no JSON record" if is_garbled(Path(path)) else ""
    except Unreadable as error:
        return str(error)


def _has_neighbours(transcript: Transcript) -> bool:
    return transcript.name == str(transcript.path)


def _is_file(path: Path | str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (never raises)
