"""The project rule, for files from other machines."""

from __future__ import annotations

import contextlib
from functools import partial

from otelbridge.engine.grouping import ancestors, reading_order
from otelbridge.engine.parsing import Source, read_alone
from otelbridge.engine.projects import Projects, first_folder
from otelbridge.engine.transcript import session_key
from otelbridge.inputs.collector.files import File, Files
from otelbridge.inputs.transcripts import recognise_bytes
from otelbridge.words import encodable


class ProjectRules:
    def __init__(self, projects: Projects, files: Files) -> None:
        self._projects, self._files = projects, files
        self._barred: set[str] = set()  # sessions with an excluded sub-agent, maybe not yet joined

    def notice(self, file: File) -> None:
        """A new file waits before it joins its session, which must not be read on meanwhile."""
        if not self._projects.has_rules or file.session or file.ignored:
            return
        found = None
        with contextlib.suppress(Exception):  # the assigner meets the same fault, and reports it
            found = recognise_bytes(self._files.data(file.id), file.name)
        if found and found[1].parent_id and self._projects.excludes(found[1].cwd, on_this_machine=False):
            format, child = found[0].name, found[1]
            top = [child, *(it.header for it in ancestors(child, partial(self._files.with_id, format)))][-1]
            self._barred.add(session_key(format, top.parent_id or top.id))

    def allow(self, session: str, files: list[File]) -> bool:
        """Asked at each reading, since the rules can change at a restart, and a sub-agent can come late."""
        projects, known = self._projects, [file for file in files if file.known_as]
        if not projects.has_rules:
            return True
        if session in self._barred or any(
            projects.excludes(it.header.cwd, on_this_machine=False) for it in known
        ):
            return False
        first = min(known, key=reading_order)
        if not first.header.cwd and not first.folder:
            events = read_alone(Source(first.format, first.header), self._files.data(first.id))
            self._files.update(first, folder=encodable(first_folder(events)))
        return projects.allows_folder(first.header.cwd or first.folder, on_this_machine=False)
