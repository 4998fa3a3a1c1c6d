"""Listing the files below a folder. It does without pathlib, which is several times slower."""

# ruff: noqa: PTH118, PTH119, PTH120, PTH207
from __future__ import annotations

import errno
import glob
import os
from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from otelbridge.storage.paths import openable, plain_path, real_path

NEVER_TRANSCRIPTS = frozenset((".git", "node_modules", "__pycache__", ".venv"))

OnError = Callable[[str, str], None]  # a path and the cause


def walk(root: str, on_error: OnError) -> Iterator[str]:
    """All but folders, by name. Links to folders are followed last, and no folder is entered twice."""
    starts, seen = deque([root]), set[str]()
    while starts:
        start = starts.popleft()
        real = real_path(start)
        if start is not root and is_within(real_path(root), real):
            continue  # a link back up would bring in all that lies beside the root
        folders = [(start, real)]
        while folders:
            folder, real = folders.pop()
            if real in seen:
                continue
            seen.add(real)
            inner = []
            for entry in _entries(folder, on_error):
                if not _is_folder(entry):
                    yield openable(entry.path)
                elif entry.name in NEVER_TRANSCRIPTS:
                    continue
                elif entry.is_symlink():
                    starts.append(entry.path)
                else:
                    inner.append((entry.path, os.path.join(real, entry.name)))
            folders += reversed(inner)


def matching(pattern: str, on_error: OnError) -> Iterator[str]:
    """As `glob`, where `**` may stand before the file's name. It tells of a folder that it cannot list."""
    above, name = os.path.split(pattern)
    is_deep = os.path.basename(above) == "**"
    for folder in sorted(glob.glob(os.path.join(openable(os.path.dirname(above) if is_deep else above), ""))):
        paths = (
            walk(folder, on_error) if is_deep else (openable(it.path) for it in _entries(folder, on_error))
        )
        for path in paths:
            if fnmatchcase(base := os.path.basename(path), name) and not base.startswith("."):
                yield path


def is_within(path: str, folder: str) -> bool:
    path, folder = plain_path(path), plain_path(folder)
    return path == folder or path.startswith(os.path.join(folder, ""))


def why_unreachable(path: str) -> str:
    """Empty for a path that is there, and for one that plainly is not."""
    try:
        os.stat(path)  # noqa: PTH116
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return error.strerror or str(error)
    return ""


def _entries(folder: str, on_error: OnError) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(openable(folder)) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except FileNotFoundError:
        return []
    except OSError as error:
        on_error(folder, error.strerror or str(error))
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads to itself
        return False
