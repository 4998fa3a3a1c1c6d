"""The way in for the commands and the Python API: choose sessions, bring them up to date, and ask."""

# ruff: noqa: PTH100, PTH111
from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError
from otelbridge.history import retention
from otelbridge.history.folders import agents_scope
from otelbridge.history.listing import Scope
from otelbridge.history.monitor import Monitor
from otelbridge.history.projects import ProjectNames
from otelbridge.history.questions import Selection
from otelbridge.history.refresh import refresh
from otelbridge.history.rows import Summary
from otelbridge.history.store import FILE_NAME, Store, using
from otelbridge.inputs.naming import may_be_id
from otelbridge.storage.database import DAMAGED_SUFFIX

T = TypeVar("T")

FOREVER = 2**63 - 1

_MOST_LISTED = 5


@dataclass
class Index:
    state_dir: Path
    settings: Settings
    monitor: Monitor = field(default_factory=Monitor)
    covered: list[Summary] = field(default_factory=list)  # by the last question, before any filter

    def ask(
        self,
        question: Callable[[Selection], T],
        names: Sequence[str] = (),
        *,
        since: int = 0,
        until: int = FOREVER,
        project: str = "",
    ) -> T:
        """`names` are paths and ids; with none, the agents' own folders."""

        def work(store: Store) -> T:
            self.monitor.problems.clear()
            rows = self._rows(store, names)
            self.covered = list(rows.values())
            self.monitor.problems += [row.problem for row in self.covered if row.problem and not row.kept]
            projects = ProjectNames(row for row in self.covered if row.start)
            rows = {
                id: row for id, row in rows.items() if row.start and row.end >= since and row.start < until
            }
            if project:
                wanted = self._projects_named(project, projects)
                rows = {id: row for id, row in rows.items() if projects.name_of(row) in wanted}
            return question(Selection(store, rows, projects, since, until))

        return using(self.state_dir, work, self.monitor.warn, must_keep=False)

    def find(self, ids: Sequence[str]) -> list[Summary]:
        """The sessions whose ids begin so."""
        return using(
            self.state_dir, lambda it: [*self._named(it, ids).values()], self.monitor.warn, must_keep=False
        )

    def forget(self, ids: Sequence[str], project: str, everything: bool) -> list[Summary]:
        """The sessions that were removed."""

        def work(store: Store) -> list[Summary]:
            rows = store.summaries()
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
            # Its forks now own what they had copied, and may be shown where it never was.
            store.outdate_views(rows)
            retention.remove(store, rows, chosen)
            return list({row.key: row for row in chosen.values()}.values())

        removed = using(self.state_dir, work, self.monitor.warn, must_keep=True)
        for damaged in self.state_dir.glob(f"{FILE_NAME}{DAMAGED_SUFFIX}*"):
            if everything:
                damaged.unlink()
            elif not damaged.name.endswith(("-wal", "-shm")):
                self.monitor.warn(f"{damaged} may still hold them; delete it")
        return removed

    def _rows(self, store: Store, names: Sequence[str]) -> dict[int, Summary]:
        ids = [name for name in names if may_be_id(name)]
        if not names:
            return self._refresh(store, agents_scope(store))
        paths = {os.path.abspath(os.path.expanduser(name)): name for name in names if name not in ids}
        rows = self._refresh(store, Scope(list(paths))) if paths else {}
        for path, name in paths.items():
            has_sessions = any(
                Scope([path]).covers(os.fsdecode(it)) for row in rows.values() for it in row.paths
            )
            if not has_sessions and not os.path.isfile(path) and not self.settings.projects.has_rules:  # noqa: PTH113
                cause = "no transcripts in this folder" if os.path.isdir(path) else "no such file or folder"  # noqa: PTH112
                self.monitor.problems.append(f"{name}: {cause}")
        known = {row.key for row in rows.values()}
        return rows | {id: row for id, row in self._named(store, ids).items() if row.key not in known}

    def _named(self, store: Store, ids: Sequence[str]) -> dict[int, Summary]:
        """Among the agents' own sessions, or else among those of any path that was indexed."""
        if not ids:
            return {}
        problems, found = list(self.monitor.problems), dict[int, Summary]()
        usual = self._refresh(store, agents_scope(store))
        for name in ids:
            is_usual = any(row.id.startswith(name) for row in usual.values())
            rows = usual if is_usual else store.summaries()
            chosen = _one_named(name, rows)
            if not is_usual:
                rows = self._refresh(store, Scope([os.fsdecode(chosen.paths[0])]))
                _one_named(chosen.id, rows)
            found |= {id: row for id, row in rows.items() if row.key == chosen.key}
        self.monitor.problems[:] = problems  # other sessions' are not this command's
        return found

    def _refresh(self, store: Store, scope: Scope) -> dict[int, Summary]:
        return refresh(store, scope, self.settings, self.monitor)

    def _projects_named(self, text: str, projects: ProjectNames) -> set[str]:
        if not (found := projects.matching(text)):
            self.monitor.warn(
                f"no session is of a project {text!r}; `otelbridge usage --by project` lists them"
            )
        return found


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
