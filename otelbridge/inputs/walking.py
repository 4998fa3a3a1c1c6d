"""Listing the files below a folder. It does without pathlib, which is several times slower."""

# ruff: noqa: PTH118, PTH119, PTH120, PTH207
from __future__ import annotations

import errno
import glob
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from otelbridge.storage.paths import openable, plain_path, real_path

NEVER_TRANSCRIPTS = frozenset((".git", "node_modules", "__pycache__", ".venv"))

_GLOBBED_ALONE = 8  # so few patterns do not repay listing every folder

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


def matching(
    pattern: str, on_error: OnError, expand: Callable[[str], list[str]] = glob.glob
) -> Iterator[str]:
    """As `glob`, where `**` may stand before the file's name. It tells of a folder that it cannot list."""
    above, name = os.path.split(pattern)
    is_deep = os.path.basename(above) == "**"
    for folder in sorted(expand(os.path.join(openable(os.path.dirname(above) if is_deep else above), ""))):
        paths = (
            walk(folder, on_error) if is_deep else (openable(it.path) for it in _entries(folder, on_error))
        )
        for path in paths:
            if fnmatchcase(base := os.path.basename(path), name) and not base.startswith("."):
                yield path


class SharedGlob:
    """As `glob`, for many patterns such as `projects/*/ID/`. What `*` stands for is listed only once."""

    def __init__(self) -> None:
        self._holders: dict[str, defaultdict[str, list[str]]] = {}  # by the name of what they hold
        self._asked = 0

    def __call__(self, pattern: str) -> list[str]:
        above, star, rest = pattern.partition(f"{os.sep}*{os.sep}")
        name = rest.partition(os.sep)[0]
        self._asked += bool(name)
        if not name or glob.escape(name) != name or self._asked <= _GLOBBED_ALONE:
            return glob.glob(pattern)
        if above not in self._holders:
            holders = self._holders[above] = defaultdict(list)
            for folder in glob.glob(above + star):
                try:
                    names = os.listdir(folder)  # noqa: PTH208
                except OSError:
                    names = [""]  # it may hold any
                for each in names:
                    holders[each.lower()].append(folder)
        folders = self._holders[above][name.lower()] + self._holders[above][""]
        return [path for folder in folders for path in glob.glob(glob.escape(folder) + rest)]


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
