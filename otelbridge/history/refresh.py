"""Bringing the index up to date. If no file has changed, none is opened."""

from __future__ import annotations

import os
from functools import cache

from otelbridge.config import Settings
from otelbridge.history import retention
from otelbridge.history.listing import ALWAYS, Scope, cache_key, digest, packages_stamp, scan
from otelbridge.history.monitor import Monitor
from otelbridge.history.rows import Summary
from otelbridge.history.store import Store


def refresh(store: Store, scope: Scope, settings: Settings, monitor: Monitor) -> dict[int, Summary]:
    """The rows of the sessions in this scope."""
    projects, file = settings.projects, settings.file
    stamps = scan(scope, monitor.problems.append)
    rows = store.summaries()
    retention.remove_excluded(store, rows, projects)
    retention.keep_without_source(store, rows, stamps)
    view = store.view(scope.name)
    if not rows.keys() >= set(view.shown):
        view.listing, view.shown = {}, [id for id in view.shown if id in rows]

    method = cache_key(settings)
    salt = digest(method, file.include, file.exclude, packages_stamp())
    entries = {digest(salt, path, stamped): path for path, stamped in stamps.items()}
    shown = {rows[id].key: id for id in view.shown}
    # Another scope may have read a session, or more of it, before its transcript was deleted.
    found = [id for id, row in rows.items() if row.kept and id > shown.get(row.key, 0)]
    found = [id for id in found if scope.covers(os.fsdecode(rows[id].paths[0]))]
    is_same = entries.keys() == view.listing.keys() and not found and (view.listing or not view.shown)
    if not is_same or any(links.startswith(ALWAYS) for links in view.listing.values()):
        from otelbridge.history.updating import Update  # loads the formats and the engine

        view = Update(store, scope, settings, monitor, rows, stamps, method).run(view, entries, found)
    retention.redact_again(store, rows, file.redact)

    # A narrower `include` hides what is kept without its source. Only `exclude` removes it.
    allows = cache(lambda folder: projects.allows_folder(os.fsdecode(folder)))
    return {id: rows[id] for id in view.shown if not rows[id].kept or allows(rows[id].folders[0])}
