"""Where each agent keeps its sessions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path


def agent_folders(environ: Mapping[str, str], home: Path, cwd: Path | None = None) -> dict[str, list[Path]]:
    """By format name, the folders or files that exist. An agent's variable moves its folder.

    With `cwd`, also those that Treeship and Atomic keep in the project around it.
    """
    found: dict[str, list[Path]] = {}
    for name, place in (*_places(environ, home), *(_project_places(cwd) if cwd else ())):
        if place.exists() and place not in found.get(name, []):
            found.setdefault(name, []).append(place)
    return found


def _places(environ: Mapping[str, str], home: Path) -> Iterator[tuple[str, Path]]:
    def moved(variable: str, default: Path) -> Path:
        value = environ.get(variable, "")
        return home / value[2:] if value.startswith(("~/", "~\\")) else Path(value) if value else default

    yield "claude-code", moved("CLAUDE_CONFIG_DIR", home / ".claude") / "projects"
    codex = moved("CODEX_HOME", home / ".codex")
    yield "codex", codex / "sessions"
    yield "codex", codex / "archived_sessions"
    yield "gemini", moved("GEMINI_CLI_HOME", home) / ".gemini" / "tmp"


def _project_places(cwd: Path) -> Iterator[tuple[str, Path]]:
    for name in ("treeship", "atomic"):
        places = (folder / f".{name}" / "sessions" for folder in (cwd, *cwd.parents))
        if nearest := next((place for place in places if place.is_dir()), None):
            yield name, nearest
