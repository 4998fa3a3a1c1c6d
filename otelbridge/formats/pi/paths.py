"""What a session file's path says of whose it is."""

from __future__ import annotations

import re

SESSION_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d-]+Z_(.+)")
SUFFIX = re.compile(r"\.jsonl(?:\.\w+)?$")


def id_at(path: str) -> str:
    """The header id of the file at this path: a session's own, or `SESSION/TASK` for a sub-agent's.

    An omp parent knows its sub-agents only by their task ids, which name their files.
    """
    parts = re.split(r"[/\\]", SUFFIX.sub("", path))
    for index in reversed(range(len(parts))):
        if session := SESSION_NAME.fullmatch(parts[index]):
            return "/".join([session[1], *parts[index + 1 :]])
    return ""
