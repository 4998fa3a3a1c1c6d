"""What becomes of a stored session when its files go, or the settings forbid more than they did."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from otelbridge import events as ev
from otelbridge.config import Settings
from otelbridge.engine.projects import Visits
from otelbridge.history.listing import link
from otelbridge.history.rows import Parts
from otelbridge.history.store import Store
from otelbridge.redaction import Redactor

_FILE_ACTIONS: tuple[ev.Action, ...] = "read", "written", "deleted"


def retire(store: Store, ids: Iterable[int]) -> None:
    """Their transcripts have gone. The facts stay, and the prose goes."""
    if not (ids := [id for id in ids if not store.rows[id].kept]):
        return
    with store.transaction():
        for id in ids:
            parts = store.parts(id)
            summary, parts.prose = parts.summary, ""
            summary.kept, summary.signature, summary.is_counted_only, summary.extents = True, b"", False, []
            summary.title = "" if summary.is_titled_by_prompt else summary.title
            store.change(id, parts)


def rules_of(settings: Settings) -> list[bytes]:
    file = settings.file
    return [*map(link, file.redact), *(link(f"exclude {pattern}") for pattern in file.exclude)]


def apply_new_rules(store: Store, settings: Settings) -> None:
    """They also hold for sessions that cannot be read again, or that this command does not cover."""
    rules = {*rules_of(settings)}
    if not rules or not (ids := [id for id, row in store.rows.items() if not rules.issubset(row.rules)]):
        return
    redactor, patterns = Redactor(settings.file.redact), {*map(link, settings.file.redact)}
    excludes = cache(settings.projects.excludes)
    with store.transaction():
        for id in ids:
            parts = store.parts(id)
            summary = parts.summary
            if settings.projects.has_exclusions and any(map(excludes, _visited(parts))):
                store.remove([id])
                continue
            if not patterns.issubset(summary.rules):
                _redact(parts, redactor)
                summary.signature = summary.priced_by = b""
            summary.rules = [*{*summary.rules, *rules}]
            store.change(id, parts)


def _visited(parts: Parts) -> Iterator[str]:
    """As `Visits` would find in its transcript."""
    folders = [folder.decode(errors="replace") for folder in parts.summary.folders]
    calls = (
        ev.ToolCalled(
            id="",
            name="",
            command=call.command,
            effects=tuple(
                ev.Effect(action, it.target)
                for it in call.effects
                for action in _FILE_ACTIONS
                if it.action == action
            ),
        )
        for call in parts.calls
    )
    events = chain([ev.SessionDescribed(cwd=folder) for folder in folders[:1]], calls)
    return chain(folders, Visits().new_paths(events))


def _redact(parts: Parts, redactor: Redactor) -> None:
    redact = cache(redactor.redact)

    def fields(of: object, *names: str) -> None:
        for name in names:
            setattr(of, name, redact(getattr(of, name)))

    fields(parts.summary, "title", "checkout", "repository", "remote", "branch", "folder")
    for charge in parts.charges:
        fields(charge, "model", "priced_as", "branch", "subagent", "skill")
    for call in parts.calls:
        fields(call, "tool", "command", "error")
        for effect in call.effects:
            fields(effect, "target")
    parts.prose, parts.summary.tallies = redactor.redact(parts.prose), []
