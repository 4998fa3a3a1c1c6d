"""The project rule, for sessions in files on this machine."""

from __future__ import annotations

import os
from itertools import chain, islice
from pathlib import Path

from otelbridge.engine.parsing import read_alone
from otelbridge.engine.projects import Projects, Visits, first_folder
from otelbridge.engine.transcript import Session
from otelbridge.inputs.homes import agent_folders
from otelbridge.inputs.observations import observed_paths
from otelbridge.inputs.sessions import Finder
from otelbridge.inputs.transcripts import chunks_of, source_of

_CHUNKS_SEARCHED = 8


def is_allowed(session: Session, projects: Projects) -> bool:
    """By all of its transcripts, also those that were not asked for. An exclusion has them read whole."""
    if not projects.has_rules:
        return True
    whole = _whole(session)
    transcripts = {it.identity: it for it in (*whole.transcripts, *session.transcripts)}.values()
    events = (event for it in transcripts for event in read_alone(source_of(it), chunks_of(it)))
    return projects.allows(
        folder_of(whole),
        chain((it.header.cwd for it in transcripts), Visits().new_paths(events), observed_paths(whole)),
    )


def folder_of(session: Session) -> str:
    """Where it began; empty if that is unknown."""
    main = session.transcripts[0]
    if main.header.cwd:
        return main.header.cwd
    for transcript in (*session.notes, *session.transcripts):
        events = read_alone(source_of(transcript), islice(chunks_of(transcript), _CHUNKS_SEARCHED))
        if folder := first_folder(events):
            return folder
    # Some logs lie inside their project. One in an agent's own folder could be of any project.
    path = main.path.absolute()
    homes = (home for homes in agent_folders(os.environ, Path.home()).values() for home in homes)
    return "" if any(map(path.is_relative_to, homes)) else str(path.parent)


def _whole(session: Session) -> Session:
    if not session.transcripts[0].header.parent_id:
        return session
    finder = Finder(session.format)
    finder.ask_for(finder.top_of(session.transcripts[0]))
    return finder.sessions()[0]
