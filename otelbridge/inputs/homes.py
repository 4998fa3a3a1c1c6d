"""Where each agent keeps its sessions, as its format says."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from otelbridge.formats import all_formats
from otelbridge.formats.base import Folder, Home
from otelbridge.inputs.walking import why_unreachable
from otelbridge.storage.paths import openable


class Whereabouts(NamedTuple):
    """Where one agent's sessions would be."""

    folders: list[tuple[bytes, str]]  # each a path, with a pattern below it or none
    in_project: str


def agent_folders(environ: Mapping[str, str], home: Path, cwd: Path | None = None) -> dict[str, list[Path]]:
    """By format name, the folders or files that exist. An agent's variable moves its folder.

    With `cwd`, also those that are kept in the project around it.
    """
    found = {name: list(dict.fromkeys(existing(it, cwd))) for name, it in whereabouts(environ, home).items()}
    return {name: paths for name, paths in found.items() if paths}


def whereabouts(environ: Mapping[str, str], home: Path) -> dict[str, Whereabouts]:
    return {
        format.name: Whereabouts(
            [(os.fsencode(base), pattern) for base, pattern in format.folders(Home(home, environ))],
            format.project_folder,
        )
        for format in all_formats()
    }


def existing(agent: Whereabouts, cwd: Path | None) -> Iterator[Path]:
    for base, pattern in agent.folders:
        yield from map(Path, _below(os.fsdecode(base), pattern.split("/") if pattern else []))
    if cwd and agent.in_project:
        above = (folder / agent.in_project for folder in (cwd, *cwd.parents))
        yield from list(filter(os.path.isdir, above))[:1]


def _below(path: str, patterns: list[str]) -> Iterator[str]:
    """As `glob`, but a place that cannot be read is given too, so that whoever reads it says so."""
    path = openable(path)
    if not patterns:
        if os.path.exists(path) or why_unreachable(path):  # noqa: PTH110 (never raises)
            yield path
        return
    try:
        names = fnmatch.filter(os.listdir(path), patterns[0]) if "*" in patterns[0] else patterns[:1]  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        yield path
        return
    for name in sorted(names):
        yield from _below(os.path.join(path, name), patterns[1:])  # noqa: PTH118


def shipped_patterns(environ: Mapping[str, str], home: PurePath) -> list[str]:
    """For the files that a Collector can ship line by line, on any system."""
    found = (
        (base / below / pattern).as_posix()
        for format in all_formats()
        for base, below in format.folders(Home(home, environ))
        for pattern in format.shipped
    )
    return list(dict.fromkeys(found))


def folder_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those of these variables that move some agent's folder."""

    def folders(environ: Mapping[str, str]) -> list[Folder]:
        return [folder for format in all_formats() for folder in format.folders(Home(PurePath("~"), environ))]

    usual = folders({})
    return {name: value for name, value in sorted(environ.items()) if folders({name: value}) != usual}
