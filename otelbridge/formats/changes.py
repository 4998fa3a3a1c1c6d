"""What an edit did to each file's text: as its result states it, or else as its arguments ask."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.structs import replace

from otelbridge.effects.patches import patch_effects
from otelbridge.events import Change, ToolCalled, ToolReturned
from otelbridge.formats.base import Json
from otelbridge.formats.loose import as_list, as_object, as_objects, as_text, first_text

_OLD = "old_string", "oldString", "old_str", "old_text", "oldText"
_NEW = "new_string", "newString", "new_str", "new_text", "newText", "insert_text"
_WHOLE = "content", "contents", "file_text"
_CODEX_FILE = re.compile(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?", re.M)
_CODEX_MARKER = re.compile(r"^\*\*\* .*\n?", re.M)
_NEXT_FILE = re.compile(r"^(?=diff --git |Index: |--- .*\n\+\+\+ .*\n@@)", re.M)
_MOST_PAIRS = 250_000  # of lines to compare; past it, all between the first and last difference counts


def changes_of(call: ToolCalled, result: ToolReturned | None) -> tuple[Change, ...]:
    """A file may have several. Paths are as the source spells them. An edit that failed has none."""
    if result is None or result.changes:
        return result.changes if result else ()
    if call.touch != "edit" or result.error_type or result.exit_code:
        return ()
    fields = as_object(call.arguments)
    words = as_list(fields.get("command"))  # Codex's `["apply_patch", PATCH]`
    patch = first_text(fields, "patch", "patchText", "input") or as_text(words and words[-1])
    if changes := tuple(of_patch(patch if fields else call.arguments)):
        return changes
    if call.name == "Delete":  # Cursor's
        return (deleted(first_text(fields, "path"), None),)
    written = [effect.target for effect in result.effects or call.effects if effect.action == "written"]
    path = written[0] if written else first_text(fields, "file_path", "path")
    edits = as_objects(fields.get("edits")) or [fields]
    return tuple(change for edit in edits if path and (change := _asked_for(path, edit)))


def hunks(change: Change) -> str:
    """Unified hunks, without a header. Where the record has no line numbers, one opens with a bare `@@`."""
    if change.diff or change.old == change.new:
        return change.diff
    old, new = _lines(change.old), _lines(change.new)
    lines = [f"@@ -{_range(old)} +{_range(new)} @@" if change.kind else "@@"]
    lines += (mark + line for mark, run in _compared(old, new) for line in run)
    return "\n".join(lines) + "\n"


def of_texts(path: str, old: str, new: str) -> Change:
    runs = list(_compared(_lines(old), _lines(new)))
    added, removed = (sum(len(run) for mark, run in runs if mark == sign) for sign in "+-")
    return Change(path, added, removed, old=old, new=new)


def created(path: str, content: str) -> Change:
    return Change(path, added=len(_lines(content)), new=content, kind="created")


def deleted(path: str, content: str | None) -> Change:
    old = content or ""
    return Change(path, removed=len(_lines(old)), old=old, kind="deleted", partial=content is None)


def of_diff(path: str, diff: str) -> Change:
    """From one file's unified diff, with or without its header."""
    header, opening, rest = f"\n{diff}".partition("\n@@")
    body = f"@@{rest}".removesuffix("\n") + "\n" if opening else ""
    change = Change(path, body.count("\n+"), body.count("\n-"), body)
    if "\n--- /dev/null" in header or "\n--- a/dev/null\n" in header:  # the second is Copilot's
        return replace(change, kind="created")
    return replace(change, kind="deleted") if "\n+++ /dev/null" in header else change


def of_hunks(path: str, listed: object) -> Change:
    """From the objects that the npm package `diff` calls a structured patch."""
    lines: list[str] = []
    for it in as_objects(listed):
        lines.append(
            f"@@ -{it.get('oldStart')},{it.get('oldLines')} +{it.get('newStart')},{it.get('newLines')} @@"
        )
        lines += as_list(it.get("lines"))
    try:
        diff = "\n".join([*lines, ""])
    except TypeError:  # a line that is no text must not cost the result
        return Change(path, partial=True)
    return Change(path, diff.count("\n+"), diff.count("\n-"), diff)


def of_patch(text: str) -> Iterator[Change]:
    """From a patch of any number of files, in Codex's format or as a unified diff."""
    _, *parts = _CODEX_FILE.split(text.replace("\r\n", "\n"))
    for start in range(0, len(parts), 4):
        verb, path, moved_to, body = ((part or "") for part in parts[start : start + 4])
        path, moved_to, body = path.strip(), moved_to.strip(), _CODEX_MARKER.sub("", body)
        if verb == "Add":
            yield created(path, "".join(f"{line[1:]}\n" for line in _lines(body) if line[:1] == "+"))
        elif verb == "Delete":
            yield deleted(path, None)
        else:
            change = of_diff(moved_to or path, body if body[:2] in ("@@", "") else f"@@\n{body}")
            yield replace(change, moved_from=path) if moved_to else change
    for diff in () if parts else _NEXT_FILE.split(text):
        if "\n@@" in diff and (effects := patch_effects(diff)):
            yield of_diff(effects[-1].target, diff)


def _asked_for(path: str, edit: Json) -> Change | None:
    old, new, whole = (
        next((text for key in keys if isinstance(text := edit.get(key), str)), None)
        for keys in (_OLD, _NEW, _WHOLE)
    )
    if edit.get("command") == "create" and whole is not None:
        return created(path, whole)
    if old is not None or (new is not None and edit.get("insert_line") is not None):
        is_repeated = edit.get("replace_all") or edit.get("replaceAll") or edit.get("allow_multiple")
        return replace(of_texts(path, old or "", new or ""), partial=bool(is_repeated))
    content = new if whole is None else whole
    return None if content is None else replace(of_texts(path, "", content), partial=True)


def _compared(old: list[str], new: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Runs of lines, each with its mark in a diff."""
    shorter, head, tail = min(len(old), len(new)), 0, 0
    while head < shorter and old[head] == new[head]:
        head += 1
    while tail < shorter - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    before, after, done, resumed = old[head : len(old) - tail], new[head : len(new) - tail], 0, 0
    yield " ", old[:head]
    if len(before) * len(after) <= _MOST_PAIRS and not set(before).isdisjoint(after):
        from difflib import SequenceMatcher

        for left, right, size in SequenceMatcher(None, before, after).get_matching_blocks():
            yield from (("-", before[done:left]), ("+", after[resumed:right]))
            yield " ", before[left : left + size]
            done, resumed = left + size, right + size
    yield from (("-", before[done:]), ("+", after[resumed:]), (" ", old[len(old) - tail :]))


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _range(lines: list[str]) -> str:
    return f"{int(bool(lines))},{len(lines)}"
