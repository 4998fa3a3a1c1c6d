"""The files that a patch changes, in Codex's `*** Begin Patch` format or as a unified diff."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.events import Effect

_CODEX_HEADER = re.compile(r"^\*\*\* (Add File|Update File|Delete File|Move to): (.+)", re.MULTILINE)
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_NO_FILE = "/dev/null"


def patch_effects(text: str, strip: int | None = None) -> list[Effect]:
    """What applying the patch writes and deletes, with paths as the patch spells them.

    `strip` is the `-p` of `patch`. By default only Git's `a/` and `b/` are dropped.
    """
    changes = _codex_changes(text) or _diff_changes(text, strip)
    return [effect for effect in dict.fromkeys(changes) if effect.target]


def _codex_changes(text: str) -> list[Effect]:
    changes: list[Effect] = []
    for verb, path in _CODEX_HEADER.findall(text):
        if verb == "Move to" and changes:
            origin = changes.pop().target
            if origin != path.strip():
                changes.append(Effect("deleted", origin, renamed=True))
        changes.append(Effect("deleted" if verb == "Delete File" else "written", path.strip()))
    return changes


def _diff_changes(text: str, strip: int | None) -> Iterator[Effect]:
    old: str | None = None
    git_path = ""  # empty and binary files have no `---` and `+++` lines
    old_lines = new_lines = 0
    for line in text.replace("\r\n", "\n").split("\n"):
        mark = line[:1]
        if (old_lines > 0 or new_lines > 0) and mark in " +-\\":  # content may look like a header
            old_lines -= mark in " -"
            new_lines -= mark in " +"
            continue
        old_lines = new_lines = 0
        if hunk := _HUNK.match(line):
            old_lines, new_lines = int(hunk[1] or 1), int(hunk[2] or 1)
        elif line.startswith("diff --git "):
            git_path = _header_path(line[line.rfind(" b/") + 1 :], strip) if " b/" in line else ""
        elif line.startswith(("new file mode ", "GIT binary patch")):
            yield Effect("written", git_path)
        elif line.startswith("deleted file mode "):
            yield Effect("deleted", git_path)
            git_path = ""
        elif line.startswith("rename from "):
            yield Effect("deleted", _unquote(line.split(" ", 2)[2]), renamed=True)
        elif line.startswith(("rename to ", "copy to ")):
            yield Effect("written", _unquote(line.split(" ", 2)[2]))
        elif line.startswith("+++ ") and old is not None:
            new = _header_path(line[4:], strip)
            if new != _NO_FILE:
                yield Effect("written", new)
            elif old != _NO_FILE:
                yield Effect("deleted", old)
        old = _header_path(line[4:], strip) if line.startswith("--- ") else None


def _header_path(field: str, strip: int | None) -> str:
    path = _unquote(field.partition("\t")[0].strip())
    if path == _NO_FILE:
        return path
    if strip is None:
        return path[2:] if path.startswith(("a/", "b/")) else path
    return path.split("/", strip)[-1]


def _unquote(path: str) -> str:
    """Git quotes an unusual name as a C string, with its UTF-8 bytes in octal."""
    if len(path) < 2 or path[0] != '"' or path[-1] != '"':
        return path
    escapes = {b"n": b"\n", b"t": b"\t"}
    return re.sub(
        rb"\\(?:([0-3][0-7]{2})|(.))",
        lambda found: bytes([int(found[1], 8)]) if found[1] else escapes.get(found[2], found[2]),
        path[1:-1].encode(errors="replace"),
    ).decode(errors="replace")
