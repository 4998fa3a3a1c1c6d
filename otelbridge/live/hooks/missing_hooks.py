"""Telling hooks that never ran from hooks that had nothing to send. An agent skips them without a word."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from otelbridge.errors import OtelbridgeError
from otelbridge.inputs.homes import agent_folders
from otelbridge.inputs.opening import stamp_of
from otelbridge.inputs.walking import walk
from otelbridge.live.hooks.agents import AGENTS, installed
from otelbridge.live.hooks.entry import ANNOUNCEMENTS


def silent_hooks(state_dir: Path, project: Path) -> Iterator[tuple[str, bool]]:
    """If no hook has ever run: each agent that has ours, and whether it has had a session since."""
    if (state_dir / ANNOUNCEMENTS).exists():
        return
    folders = agent_folders(os.environ, Path.home())
    for name, agent in AGENTS.items():
        files = agent.settings_file(None, os.environ), agent.settings_file(project, os.environ)
        with contextlib.suppress(OtelbridgeError):  # doctor says what is wrong with a settings file
            if since := min((stamp_of(str(file))[:1] for file in files if installed(file)), default=()):
                paths = (path for it in folders.get(name, ()) for path in walk(str(it), lambda *error: None))
                yield name, any(stamp_of(path)[:1] >= since for path in paths)
