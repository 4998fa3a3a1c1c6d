"""Edits as unified diffs, for `otelbridge show` and the page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from otelbridge.redaction import REDACTED
from otelbridge.report.blocks import command_line, joined, relative
from otelbridge.spans.facts import FileChange
from otelbridge.spans.span import Span
from otelbridge.words import counted, printable

LineKind = Literal["note", "file", "hunk", "added", "removed", "same"]
Line = tuple[LineKind, str]

_KINDS: dict[str, LineKind] = {"@": "hunk", "+": "added", "-": "removed"}
_MOST_NAMED = 10


def diff_of(span: Span) -> Iterator[Line]:
    for change in span.changes:
        yield from _lines(change, span.project_folder)


def _lines(change: FileChange, folder: str) -> Iterator[Line]:
    def name(side: str, path: str) -> str:
        inside = relative(path, folder)
        return printable(path if inside == path else f"{side}/" + inside.replace("\\", "/"))

    lines = change.diff.removesuffix("\n").split("\n") if change.diff else []
    if gaps := joined(
        "the record lacks some of this change, such as what the file held before" * change.partial,
        "the record has no line numbers" * any(it[:2] == "@@" and it[:4] != "@@ -" for it in lines),
        "a secret is redacted" * (REDACTED in change.diff),
        f"+{change.added} -{change.removed}, whose text needs --content full"
        * bool(not lines and change.added + change.removed),
    ):
        yield "note", f"# Not exact: {gaps}"
    yield (
        "file",
        f"--- {'/dev/null' if change.kind == 'created' else name('a', change.moved_from or change.path)}",
    )
    yield "file", f"+++ {'/dev/null' if change.kind == 'deleted' else name('b', change.path)}"
    yield from ((_KINDS.get(line[:1], "same"), line) for line in lines)


class _Origin(NamedTuple):
    time: int
    id: bytes
    call: str


class Changes:
    """All of a session's, by file, with those whose text no record holds."""

    def __init__(self) -> None:
        self._edits: defaultdict[str, list[tuple[_Origin, FileChange]]] = defaultdict(list)
        self._untold: defaultdict[str, list[tuple[_Origin, str]]] = defaultdict(list)
        self._unseen: list[_Origin] = []
        self._missing_agents = 0
        self._folder = ""

    def add(self, span: Span) -> None:
        self._folder = self._folder or span.project_folder
        origin = _Origin(span.end, span.span_id, command_line(span.command) or span.tool or span.kind)
        for change in span.changes:
            self._edits[change.path].append((origin, change))
        told = {path for change in span.changes for path in (change.path, change.moved_from)}
        for effect in span.effects:
            if effect.action in ("written", "deleted") and effect.target not in told:
                self._untold[effect.target].append((origin, f"{effect.action} ({effect.evidence})"))
        for it in span.folded:
            if it.action != "read":
                self._untold[it.folder].append(
                    (origin, f"{counted(it.count, 'file')} {it.action} (observed)")
                )
        if span.agent_missing:
            self._missing_agents += 1
        elif span.effects_incomplete or (span.unfinished and span.touch == "edit"):
            self._unseen.append(origin)

    def lines(self, clock: Callable[[int], str]) -> Iterator[Line]:
        """A file's edits stand in order of time, each against the file as the one before left it."""

        def by(origin: _Origin) -> str:
            return f"{clock(origin.time)} {origin.id.hex()[:8]} {origin.call}"

        def note(text: str) -> Line:
            return "note", printable(f"# {text}")

        changes = [change for edits in self._edits.values() for _, change in edits]
        added, removed = sum(it.added for it in changes), sum(it.removed for it in changes)
        yield note(
            f"{counted(len(changes), 'edit')} of {counted(len(self._edits), 'file')}: +{added} -{removed}"
        )
        if self._untold:
            yield note("The record does not hold the text of these changes:")
        for path, untold in sorted(self._untold.items()):
            origin, action = max(untold)
            earlier = f", and {counted(len(untold) - 1, 'time')} before" if len(untold) > 1 else ""
            yield note(f"  {relative(path, self._folder)}: {action}{earlier}, at {by(origin)}")
        if unseen := sorted(self._unseen):
            yield note(f"{counted(len(unseen), 'call')} may have changed other files unseen; the latest:")
            yield from (note(f"  {by(origin)}") for origin in unseen[-_MOST_NAMED:])
        if self._missing_agents:
            yield note(
                f"The record of {counted(self._missing_agents, 'sub-agent')} that ran tools is missing."
            )
        for path in sorted(self._edits, key=self._first_name):
            for origin, change in sorted(self._edits[path], key=lambda edit: edit[0].time):
                yield note(by(origin))
                yield from _lines(change, self._folder)

    def _first_name(self, path: str) -> tuple[str, int]:
        """A file that was moved comes after its edits under the name that it had."""
        origin, change = min(self._edits[path], key=lambda edit: edit[0].time)
        return change.moved_from or path, origin.time
