"""The project rule, for files from other machines."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from itertools import chain

from otelbridge.engine.grouping import ancestors, reading_order
from otelbridge.engine.parsing import Source, read_alone
from otelbridge.engine.projects import Projects, Visits, first_folder
from otelbridge.engine.transcript import session_key
from otelbridge.events import Event
from otelbridge.inputs.collector.files import File, Files
from otelbridge.inputs.transcripts import recognise_bytes
from otelbridge.words import encodable


class ProjectRules:
    def __init__(self, projects: Projects, files: Files) -> None:
        self._projects, self._files = projects.elsewhere(), files
        self._barred: set[str] = set()  # sessions with an excluded sub-agent, maybe not yet joined

    def notice(self, file: File) -> None:
        """A new file waits before it joins its session, which must not be read on meanwhile."""
        if not self._projects.has_rules or file.session or file.ignored:
            return
        found = None
        with contextlib.suppress(Exception):  # the assigner meets the same fault, and reports it
            found = recognise_bytes(self._files.data(file.id), file.name)
        if found and found[1].parent_id and self._projects.excludes(found[1].cwd):
            format, child = found[0].name, found[1]
            top = [child, *(it.header for it in ancestors(child, partial(self._files.with_id, format)))][-1]
            self._barred.add(session_key(format, top.parent_id or top.id))

    def allow(self, session: str, files: list[File], *, by_records: bool = False) -> bool:
        """Asked at each reading, since the rules can change at a restart, and a sub-agent can come late.

        The engine judges the records that it reads, so `by_records` is for those that it has already read.
        """
        known = sorted((file for file in files if file.known_as), key=reading_order)
        if not self._projects.has_rules or not known:
            return True
        first = known[0]
        if not first.header.cwd and not first.folder:
            self._files.update(first, folder=encodable(first_folder(self._events([first]))))
        visited = Visits().new_paths(self._events(known if by_records else []))
        return session not in self._barred and self._projects.allows(
            first.header.cwd or first.folder, chain((it.header.cwd for it in known), visited)
        )

    def _events(self, files: list[File]) -> Iterator[Event]:
        for file in files:
            yield from read_alone(Source(file.format, file.header), self._files.data(file.id))
