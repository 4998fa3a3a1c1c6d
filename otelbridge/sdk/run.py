"""What a session's steps share."""

from __future__ import annotations

import os
import sys
import uuid
from collections import deque
from pathlib import Path

from opentelemetry import trace

from otelbridge.effects.paths import resolve
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.sdk.runtime import process
from otelbridge.words import encodable


class Run:
    """A run that is `excluded`, or whose folder is, has no tracer and no log."""

    def __init__(self, agent_name: str, session_id: str, cwd: str = "", *, excluded: bool = False) -> None:
        runtime = process.current()
        self.process_cwd = working_folder()
        self.cwd = absolute_folder(cwd)
        self.git_root = find_git_root(self.cwd) if self.cwd else None
        self.describe, self.options = runtime.describe.for_session(self.cwd, self.git_root), runtime.options
        self.name = self.describe.names[agent_name or _program_name()]
        self.id = self.describe.identifier(encodable(session_id) or str(uuid.uuid4()))
        self.allows = runtime.allows
        self.is_excluded = excluded or not self.allows(self.cwd)
        self.tracer = trace.NoOpTracer() if self.is_excluded else runtime.tracer(self.name)
        self.log = None if self.is_excluded else runtime.log(self.id)
        self.observes, self.new_collector = runtime.observes, runtime.new_collector
        self.is_wanted = self.log is not None
        self.turns = 0
        self.traced_responses: deque[str] = deque(maxlen=64)  # the ids that instrumentation has seen


def working_folder() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except OSError:  # it has been removed
        return ""


def absolute_folder(cwd: str) -> str:
    return resolve(working_folder(), cwd) or working_folder()


def _program_name() -> str:
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    return name if name and not name.startswith("-") else "agent"
