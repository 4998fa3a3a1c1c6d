"""The way in for the commands and the Python API: choose sessions, bring them up to date, and ask."""

# ruff: noqa: PTH100, PTH111
from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TypeVar

from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError
from otelbridge.history.folders import agents_scope, further_folders
from otelbridge.history.job import Need
from otelbridge.history.listing import Scope
from otelbridge.history.monitor import Monitor
from otelbridge.history.pricing import FOREVER
from otelbridge.history.projects import ProjectNames
from otelbridge.history.questions import Selection
from otelbridge.history.refresh import Refresh
from otelbridge.history.rows import Summary
from otelbridge.history.store import FILE_NAME, Store, using
from otelbridge.inputs.checkouts import find_git_root, find_repository
from otelbridge.inputs.naming import may_be_id
from otelbridge.storage.database import DAMAGED_SUFFIX, StorageError
from otelbridge.words import counted

T = TypeVar("T")

_MOST_LISTED = 5
_EVERYTHING = Need()


@dataclass
class Index:
    state_dir: Path
    settings: Settings
    monitor: Monitor = field(default_factory=Monitor)
    # Of the last question
    covered: list[Summary] = field(default_factory=list)  # its sessions, before any filter
    notes: list[str] = field(default_factory=list)  # how its answer is to be read
    is_unfinished: bool = False  # it was answered before all had been read; see `finish`

    def ask(
        self,
        question: Callable[[Selection], T],
        names: Sequence[str] = (),
        *,
        since: int = 0,
        until: int = FOREVER,
        project: str = "",
        need: Need = _EVERYTHING,
    ) -> T:
        """`names` are paths and ids; with none, the agents' own folders."""

        def work(store: Store) -> T:
            self.monitor.problems.clear()
            for cached in find_git_root, find_repository:  # a program may ask again, much later
                cached.cache_clear()
            refresh = Refresh(store, self.settings, self.monitor, need)
            rows = self._rows(refresh, names)
            self.covered, self.is_unfinished = list(rows.values()), refresh.is_unfinished
            self.monitor.problems += [row.problem for row in self.covered if row.problem and not row.kept]
            rows = {id: row for id, row in rows.items() if row.start}
            projects = ProjectNames(rows.values())
            if project:
                wanted = self._projects_named(project, projects, is_certain=not refresh.older)
                rows = {id: row for id, row in rows.items() if projects.name_of(row) in wanted}
            active = {id: row for id, row in rows.items() if row.end >= since and row.start < until}
            selection = Selection(store, active, projects, refresh.pricing, since, until)
            answer = question(selection)
            self.notes = selection.notes
            if not answer:
                self.notes += _outside(rows.values(), since, until, 0 if project else refresh.older)
            return answer

        return using(self.state_dir, work, self.monitor.warn, must_keep=False)

    def finish(self, names: Sequence[str]) -> None:
        """Reads what the last question could do without, while the transcripts are still there."""
        quiet = Monitor(self.monitor.jobs, self.monitor.progress)
        index = Index(self.state_dir, self.settings, quiet)

        def work(store: Store) -> None:
            index._rows(Refresh(store, self.settings, quiet, _EVERYTHING), names)

        with contextlib.suppress(StorageError):  # the question has said so
            using(self.state_dir, work, self.monitor.warn, must_keep=True)

    def find(self, ids: Sequence[str]) -> list[Summary]:
        """The sessions whose ids begin so."""

        def work(store: Store) -> list[Summary]:
            return [
                *self._named(
                    Refresh(store, self.settings, self.monitor, Need(counts_only=True)), ids
                ).values()
            ]

        return using(self.state_dir, work, self.monitor.warn, must_keep=False)

    def of_project(self, project: str, names: Sequence[str], since: int) -> list[Summary]:
        return self.ask(
            lambda it: [*it.rows.values()],
            names,
            since=since,
            project=project,
            need=Need(since, counts_only=True),
        )

    def forget(self, ids: Sequence[str], project: str, everything: bool) -> list[Summary]:
        """The rows that were removed. A session has one for each place that it was read from."""
        from otelbridge.inputs.observations import remove_observations

        def work(store: Store) -> list[Summary]:
            rows = store.rows
            keys = {_one_named(id, rows).key for id in ids}
            if project:
                projects = ProjectNames(rows.values())
                wanted = self._projects_named(project, projects)
                if project in wanted:
                    wanted = {project}
                elif len(wanted) > 1 and not (os.path.isabs(project) or project.startswith((".", "~"))):  # noqa: PTH117
                    raise OtelbridgeError(
                        f"{project}: {len(wanted):,} projects are called so; name one: {_listed(wanted)}"
                    )
                keys |= {row.key for row in rows.values() if projects.name_of(row) in wanted}
            chosen = {id: row for id, row in rows.items() if everything or row.key in keys}
            with store.transaction():
                store.remove(chosen)
                store.bury(row.key for row in chosen.values())
                store.drop_views()  # its forks now own what they had copied
            return list(chosen.values())

        removed = using(self.state_dir, work, self.monitor.warn, must_keep=True)
        try:
            remove_observations(None if everything else (row.id for row in removed))
        except OSError as error:
            self.monitor.warn(f"{error.filename} may still hold their paths and commands: {error.strerror}")
        for damaged in self.state_dir.glob(f"{FILE_NAME}{DAMAGED_SUFFIX}*"):
            if everything:
                damaged.unlink()
            elif not damaged.name.endswith(("-wal", "-shm")):
                self.monitor.warn(f"{damaged} may still hold them; delete it")
        return removed

    def _rows(self, refresh: Refresh, names: Sequence[str]) -> dict[int, Summary]:
        ids = [name for name in names if may_be_id(name) and not _was_a_path(name, refresh.store)]
        if not names:
            return self._usual(refresh)
        paths = {os.path.abspath(os.path.expanduser(name)): name for name in names if name not in ids}
        rows = refresh.rows_in(Scope(list(paths))) if paths else {}
        for path, name in paths.items():
            covers = Scope([path]).covers
            has_sessions = refresh.older or any(covers(it) for row in rows.values() for it in row.places)
            if not has_sessions and not os.path.isfile(path) and not self.settings.projects.has_rules:  # noqa: PTH113
                cause = "no transcripts in this folder" if os.path.isdir(path) else "no such file or folder"  # noqa: PTH112
                self.monitor.problems.append(f"{name}: {cause}")
        known = {row.key for row in rows.values()}
        return rows | {id: row for id, row in self._named(refresh, ids).items() if row.key not in known}

    def _named(self, refresh: Refresh, ids: Sequence[str]) -> dict[int, Summary]:
        """Among the agents' own sessions, or else among those of any path that was indexed."""
        if not ids:
            return {}
        problems, found = list(self.monitor.problems), dict[int, Summary]()
        refresh.need = refresh.need._replace(since=0)
        usual = self._usual(refresh)
        for name in ids:
            is_usual = any(row.id.startswith(name) for row in usual.values())
            rows = usual if is_usual else refresh.store.rows
            chosen = _one_named(name, rows)
            if not is_usual:
                rows = refresh.rows_in(Scope([os.fsdecode(chosen.paths[0])]))
                _one_named(chosen.id, rows)
            found |= {id: row for id, row in rows.items() if row.key == chosen.key}
        self.monitor.problems[:] = problems  # other sessions' are not this command's
        return found

    def _usual(self, refresh: Refresh) -> dict[int, Summary]:
        return refresh.rows_in(agents_scope(refresh.store, further_folders(self.settings, self.monitor.warn)))

    def _projects_named(self, text: str, projects: ProjectNames, is_certain: bool = True) -> set[str]:
        if not (found := projects.matching(text)):
            self.monitor.warn(
                f"no session{'' if is_certain else ' since then'} is of a project {text!r}; "
                "`otelbridge usage --by project` lists them"
            )
        return found


def _was_a_path(name: str, store: Store) -> bool:
    covers = Scope([os.path.abspath(name)]).covers
    return any(covers(row.paths[0]) for row in store.rows.values())


def _outside(rows: Collection[Summary], since: int, until: int, unread: int) -> Iterator[str]:
    """An empty window is not an empty history."""
    older, newer = [it.end for it in rows if it.end < since], [it.start for it in rows if it.start >= until]
    if older or unread:
        latest = f"; the latest ended on {_day(max(older))}" if not unread else ""
        yield f"--since leaves out {counted(len(older) + unread, 'older session')}{latest}."
    if newer:
        first = f"the first began on {_day(min(newer))}"
        yield f"--until leaves out {counted(len(newer), 'newer session')}; {first}."


def _day(time: int) -> date:
    return date.fromtimestamp(time / 1e9)


def _one_named(start: str, rows: dict[int, Summary]) -> Summary:
    found = {row.key: row for _, row in sorted(rows.items()) if row.id.startswith(start)}
    sessions = [row for row in found.values() if row.id == start] or list(found.values())
    if not sessions:
        raise OtelbridgeError(f"{start}: no such file or folder, and no session's id begins so")
    if len(sessions) > 1:
        listed = _listed([row.id for row in sessions])
        raise OtelbridgeError(f"{start}: the ids of {len(sessions):,} sessions begin so: {listed}")
    return sessions[0]


def _listed(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:_MOST_LISTED]) + ", …" * (len(names) > _MOST_LISTED)
