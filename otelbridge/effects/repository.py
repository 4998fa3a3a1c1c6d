"""One key for all the checkouts of a repository."""

from __future__ import annotations

import re

from otelbridge.effects.paths import resolve

SHARED_BRANCH = (
    r"(?:refs/heads/)?(?:main|master|trunk|dev|develop(?:ment)?|staging|prod(?:uction)?|release.*)"
)
GIT_HOOK = r"(?:^|/)(?:\.git/hooks|\.husky)(?:/(?:pre-[a-z-]++|commit-msg|\*))?/?$"

# Tools that keep every repository's worktrees in one folder record only its name in the path.
_POOLED = re.compile(r"(.*?/\.codex/worktrees)/[^/]+(/[^/]+)")
_MARKERS = ("/.claude/worktrees/", "-worktrees/", "__worktrees/", "/.worktrees/", ".worktrees/")


def repository_key(cwd: str, git_root: str | None) -> str:
    """The repository's folder, with a worktree folded onto the repository that it belongs to.

    `git_root` is the nearest folder at or above `cwd` that holds `.git`, or None if that is unknown.
    """
    folder = resolve("", git_root or cwd)
    path = folder.replace("\\", "/")

    def is_worktree(end_of_marker: int) -> bool:
        return not git_root or "/" not in path[end_of_marker:]  # a root further down is another repository

    for marker in _MARKERS:
        start = path.rfind(marker) if git_root else path.find(marker)
        if start > 0 and is_worktree(start + len(marker)):
            parent = folder[:start]  # which may be a worktree in its turn
            return repository_key(parent, git_root and parent)
    if (pooled := _POOLED.match(path)) and is_worktree(pooled.end()):
        return folder[: pooled.end(1)] + folder[pooled.start(2) : pooled.end(2)]
    return folder
