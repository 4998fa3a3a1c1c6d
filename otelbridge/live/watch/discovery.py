"""From files that have changed to the sessions that they belong to."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from otelbridge.engine.grouping import originals
from otelbridge.engine.transcript import Session, Transcript, session_key
from otelbridge.inputs.changes import Changes
from otelbridge.inputs.opening import Unreadable
from otelbridge.inputs.sessions import Finder, relative_patterns
from otelbridge.inputs.transcripts import recognise
from otelbridge.live.session import record_keys
from otelbridge.live.watch.state import Lineage, WatchState, encode, key


class Discovery:
    """Files are opened only once they change, or when a sub-agent's parent has to be found."""

    def __init__(self, files: Changes, only: str | None, report: Callable[[str], None]) -> None:
        self._files = files
        self._only = only
        self._report = report
        self._held: dict[str, frozenset[str]] = {}  # each opened file's header ids

    def lone_sub_agent(self, path: str) -> Transcript | None:
        """The transcript in a file that holds just one, which names its parent and no other."""
        found = self._look_at(Finder(self._only), path)
        is_lone = len(found) == 1 and found[0].header.parent_id and not found[0].header.references
        return found[0] if is_lone else None

    def sessions(self, paths: Iterable[str], *, anywhere: bool = False) -> list[Session]:
        """Those that are watched, unless they may be `anywhere`."""
        finder = Finder(self._only)
        for path in paths:
            for transcript in self._look_at(finder, path):
                top = finder.top_of(transcript, partial(self._candidates, finder, transcript))
                if anywhere or self._files.covers(path) or self._files.covers(str(top.path)):
                    finder.ask_for(transcript)
                    finder.ask_for(top)
        sessions = finder.sessions()
        for problem in finder.problems:
            self._report(problem)
        for session in sessions:
            for path, cause in session.unreadable.items():
                self._report(f"{path}: {cause}")
            self.name_relatives(str(session.transcripts[0].path), session.transcripts)
        return sessions

    def name_relatives(self, main: str, transcripts: Iterable[Transcript]) -> None:
        """A file that was named by itself has no folder in which its sub-agents would be noticed."""
        if main in self._files.named:
            patterns = {it for t in transcripts for it in relative_patterns(t.path, t.format, t.header)}
            if not patterns <= self._files.named[main]:
                self._files.name(main, patterns)

    def _look_at(self, finder: Finder, path: str) -> list[Transcript]:
        if not os.path.isfile(path):  # noqa: PTH113
            self._held.pop(path, None)
            return []
        found = finder.look_at(Path(path))
        self._held[path] = frozenset(transcript.header.id for transcript in found)
        return found

    def _candidates(self, finder: Finder, child: Transcript, parent_id: str) -> Iterator[str]:
        """Where else among the watched files a parent may be, likeliest first."""
        yield from [path for path, held in self._held.items() if parent_id in held]
        nearby = str(child.path.parent.parent)
        unopened = [path for path in self._files.stamps if path not in self._held]
        for path in sorted(
            unopened, key=lambda path: (parent_id[:8] not in path, not path.startswith(nearby))
        ):
            self._look_at(finder, path)
            yield path


def with_known_originals(session: Session, state: WatchState) -> Session:
    """Adds what earlier runs knew of the sessions that it may have copied."""
    main = session.transcripts[0]
    found, earlier = session.originals, list[str]()
    if main.header.lineage and not main.header.parent_id:
        members = _members(session, state)
        order, related = list(members), list(found)
        earlier, present = order[: order.index(session.id)], {it.header.id for it in found}
        for id in [id for id in earlier if id not in present]:
            with contextlib.suppress(Unreadable):
                related += [it for it in recognise(Path(os.fsdecode(members[id]))) if it.header.id == id]
        found = originals(main, lambda id: [it for it in related if it.header.id == id], related, order)
    ids = [it.header.id for it in found]
    named = [it.header.forked_from for it in (*found, main) if it.header.forked_from]
    gone = [id for id in dict.fromkeys([*earlier, *named]) if id not in ids and id != session.id]
    known = replace(
        session, originals=found, stored_copies=record_keys(state.outbox, session.key).of_originals
    )
    return known.with_gone_originals(
        {id: record_keys(state.outbox, session_key(session.format, id)) for id in gone}
    )


def _members(session: Session, state: WatchState) -> dict[str, bytes]:
    name = session_key(session.format, session.transcripts[0].header.lineage)
    members = dict(state.read("lineage", name, Lineage) or ())
    if session.id not in members:
        members |= {it.header.id: os.fsencode(it.path) for it in (*session.originals, session.transcripts[0])}
        state.store("", {key("lineage", name): encode(list(members.items()))})
    return members
