"""Bringing the index up to date. If no file has changed, none is opened."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache

from otelbridge.history import retention
from otelbridge.history.job import Job, Need
from otelbridge.history.listing import (
    Scope,
    is_gone,
    scan,
    stamp_of_all,
    state_of,
)
from otelbridge.history.monitor import Monitor
from otelbridge.history.rows import Charge, Key, Summary
from otelbridge.inputs.opening import Stamp


class Refresh(Job):
    def rows_in(self, scope: Scope) -> dict[int, Summary]:
        """One for each session that the scope's files hold, or have held."""
        store, rows = self.store, self.store.rows
        stamps = scan(scope, self.monitor.problems.append)
        retention.apply_new_rules(store, self.settings)
        view = store.view(scope.name)
        elsewhere = rows.keys() - (set(view.shown) - set(view.retained))
        stale = self._retire_deleted(elsewhere, stamps)
        unshown = {id: rows[id] for id in elsewhere - set(view.shown)}
        keys = {rows[id].key for id in view.shown if id in rows} if unshown else set()
        found = [
            id for id, row in unshown.items() if _is_of(scope, row) and (row.kept or row.key not in keys)
        ]
        state = state_of(self.salt, stamps, [stamp_of_all([path], stamps) for path in view.companions])
        if state != view.state or found or any(id not in rows for id in view.shown):
            from otelbridge.history.updating import Update  # loads the formats and the engine

            before, view = view, Update(self, scope, stamps).run(view, found)
            if view != before:
                store.save_view(scope.name, view)
            self.is_unfinished |= bool(view.pending)
        keys_of = {id: rows[id].key for id in view.shown}
        self._follow([id for id in stale if id in rows], stamps)
        shown = {id: rows[id] for id in self._successors(keys_of)}
        self._reprice(shown)
        if not self.settings.projects.has_rules:
            return shown
        # A narrower `include` only hides a session.
        allows = cache(lambda folder: self.settings.projects.allows_folder(folder.decode(errors="replace")))
        return {id: row for id, row in shown.items() if allows(row.folders[0])}

    def _retire_deleted(self, ids: Iterable[int], stamps: dict[str, Stamp]) -> list[int]:
        """Gives those whose files have changed in any way."""
        rows = self.store.rows
        stale = [id for id in ids if rows[id].stamp != stamp_of_all(rows[id].paths, stamps)]
        retention.retire(self.store, [id for id in stale if is_gone(rows[id].paths[0])])
        return stale

    def _follow(self, ids: list[int], stamps: dict[str, Stamp]) -> None:
        """Whatever is asked about, a row follows its files, or it would keep what is edited out of them."""
        rows = self.store.rows
        ids = [id for id in ids if rows[id].stamp != stamp_of_all(rows[id].paths, stamps)]
        while ids:
            # Copies of one session in different places stay apart.
            batch = list({rows[id].key: id for id in ids}.values())
            paths = dict.fromkeys(os.fsdecode(path) for id in batch for path in rows[id].paths)
            scope = Scope(list(paths), is_default=False)
            present = {path: stamp for path, stamp in scan(scope, lambda problem: None).items() if stamp}
            if present:
                from otelbridge.history.updating import Update

                quiet = Monitor(self.monitor.jobs, self.monitor.progress)
                Update(Job(self.store, self.settings, quiet, Need()), scope, present).follow(batch)
            done = [id for id in batch if id in rows]
            for id in done:
                rows[id].stamp = stamp_of_all(rows[id].paths, present)
            self.store.save_summaries(done)
            ids = [id for id in set(ids).difference(batch) if id in rows]

    def _successors(self, shown: dict[int, Key]) -> list[int]:
        """A row that was read again has a new id."""
        rows = self.store.rows
        if all(id in rows for id in shown):
            return list(shown)
        latest = {rows[id].key: id for id in sorted(rows)}
        return [id if id in rows else latest[key] for id, key in shown.items() if key in latest]

    def _reprice(self, rows: dict[int, Summary]) -> None:
        version = self.pricing.version
        if ids := [id for id, row in rows.items() if row.priced_by != version]:
            for id, charges in zip(ids, self.store.each("charges", ids, list[Charge]), strict=True):
                rows[id].tallies, rows[id].priced_by = self.pricing.tallies(charges), version
            self.store.save_summaries(ids)


def _is_of(scope: Scope, row: Summary) -> bool:
    return (scope.is_default and row.is_usual and row.kept) or any(map(scope.covers, row.places))
