"""Which process is which MCP server, from the settings in which agents are told how to start them."""

from __future__ import annotations

import contextlib
import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from otelbridge.observations import server_key, words_key

_FILES = (
    *(".mcp.json", ".claude.json", ".codex/config.toml", ".gemini/settings.json", ".qwen/settings.json"),
    *(".copilot/mcp-config.json", ".cursor/mcp.json", "opencode.json", ".config/opencode/opencode.json"),
)
_TABLES = ("mcpServers", "mcp_servers", "mcp")


def known_servers(project: str, command: Sequence[str]) -> dict[str, str]:
    """From the key of a server's arguments to that of its name. Settings may also be among `command`."""
    folders = dict.fromkeys((Path.home(), Path(project), Path.cwd()))
    given = [word.removeprefix("--mcp-config=") for word in command]
    places = [*(str(folder / name) for folder in folders for name in _FILES), *given]
    servers: dict[str, str] = {}
    for place in places:
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, RecursionError):
            servers |= dict(_servers_in(_settings(place)))
    return servers


def _settings(place: str) -> Any:
    if place.endswith((".json", ".toml")) and Path(place).is_file():
        return (tomllib if place.endswith(".toml") else json).loads(Path(place).read_text("utf-8-sig"))
    return json.loads(place) if place.startswith("{") else {}


def _servers_in(settings: Any) -> Iterator[tuple[str, str]]:
    for scope in settings, settings.get("projects", {}).get(str(Path.cwd()), {}):
        for name, server in (it for table in _TABLES for it in scope.get(table, {}).items()):
            if isinstance(server, dict) and (program := server.get("command")):
                words = [program, *server.get("args", ())] if isinstance(program, str) else program
                yield words_key(list(map(os.path.expandvars, words))), server_key(name)
