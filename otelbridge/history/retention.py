"""What becomes of a stored session when its files go, or the settings forbid more than they did."""

from __future__ import annotations

import os
from collections.abc import Collection, Container, Sequence
from functools import cache

from otelbridge.engine.projects import Projects
from otelbridge.history.listing import link
from otelbridge.history.rows import END_OF_PROMPTS, Parts, Summary, searchable
from otelbridge.history.store import Store
from otelbridge.redaction import Redactor


def keep_without_source(store: Store, rows: dict[int, Summary], present: Container[str]) -> None:
    """Counts and the ledger stay, and the prompts go with their transcript."""
    mains = ((id, os.fsdecode(row.paths[0])) for id, row in rows.items() if not row.kept)
    if not (gone := [id for id, path in mains if path not in present and not os.path.exists(path)]):  # noqa: PTH110
        return
    with store.transaction():
        for id in gone:
            parts = store.parts(id, summary := rows[id])
            summary.kept, summary.signature = True, b""
            summary.title = "" if summary.is_titled_by_prompt else summary.title
            parts.text = END_OF_PROMPTS + parts.text.partition(END_OF_PROMPTS)[2]
            store.change(id, parts)
        store.outdate_views(gone)


def remove_excluded(store: Store, rows: dict[int, Summary], projects: Projects) -> None:
    excludes = cache(lambda folder: projects.excludes(os.fsdecode(folder)))
    if projects.has_rules and (ids := [id for id, row in rows.items() if any(map(excludes, row.folders))]):
        remove(store, rows, ids)


def remove(store: Store, rows: dict[int, Summary], ids: Collection[int]) -> None:
    with store.transaction():
        store.outdate_views(ids)
        store.remove(ids)
    for id in ids:
        del rows[id]


def redact_again(store: Store, rows: dict[int, Summary], patterns: Sequence[str]) -> None:
    """A new pattern also holds for sessions that cannot be read again, or that this command did not cover."""
    wanted = set(map(link, patterns))
    if not wanted or not (ids := [id for id, row in rows.items() if not wanted <= set(row.patterns)]):
        return
    redactor = Redactor(patterns)
    with store.transaction():
        for id in ids:
            parts = store.parts(id, rows[id])
            parts.summary.patterns, parts.summary.signature = [*{*parts.summary.patterns, *wanted}], b""
            store.change(id, _redacted(parts, redactor))
        store.outdate_views(ids)


def with_lost_agents(new: Parts, old: Parts, redactor: Redactor) -> Parts:
    """Adds the work of the sub-agents whose files have gone while the main one stayed."""
    lost = lost_agents(new.summary, old.summary) - {charge.agent for charge in new.charges}
    old = _redacted(old, redactor)
    new.summary.files |= {id: old.summary.files[id] for id in lost}
    new.summary.folders += [folder for folder in old.summary.folders[1:] if folder not in new.summary.folders]
    # The agent's own total, where it has one, has already made up for them.
    if all(charge.is_call or charge.agent for charge in new.charges):
        new.charges += [charge for charge in old.charges if charge.agent in lost]
    new.calls += [call for call in old.calls if call.agent in lost]
    new.text = searchable(new.text.partition(END_OF_PROMPTS)[0], new.calls)
    return new


def lost_agents(new: Summary, old: Summary) -> set[str]:
    return {id for id, path in old.files.items() if id not in new.files and not os.path.exists(path)}  # noqa: PTH110


def _redacted(parts: Parts, redactor: Redactor) -> Parts:
    redact = cache(redactor.redact)
    for name in "title", "checkout", "repository", "remote", "branch":
        setattr(parts.summary, name, redact(getattr(parts.summary, name)))
    for charge in parts.charges:
        charge.model, charge.branch = redact(charge.model), redact(charge.branch)
    for call in parts.calls:
        call.tool, call.command = redact(call.tool), redact(call.command)
        for effect in call.effects:
            effect.target = redact(effect.target)
    parts.text = searchable(redact(parts.text.partition(END_OF_PROMPTS)[0]), parts.calls)
    return parts
