"""What a session's steps share."""

from __future__ import annotations

import contextlib
import os
import sys
import uuid
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from msgspec import structs
from opentelemetry import trace

from otelbridge import events as ev
from otelbridge.effects.paths import resolve
from otelbridge.engine.projects import Visits
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.observations import SENT_BY_SDK, VARIABLE
from otelbridge.sdk.handover import TotalsFile
from otelbridge.sdk.limits import MOST_OPEN
from otelbridge.sdk.runtime import process
from otelbridge.spans.totals import Totals
from otelbridge.words import encodable

E = TypeVar("E", bound=ev.Event)

_PRIVATE = frozenset(("arguments", "command", "cwd", "effects", "output", "changes", "commits"))


class Run:
    """A run that is `excluded`, or whose folder is, has no tracer and no log."""

    def __init__(
        self, agent_name: str, session_id: str, cwd: str = "", *, excluded: bool = False, log_file: str = ""
    ) -> None:
        runtime = self.runtime = process.current()
        self.process_cwd = working_folder()
        self.cwd = absolute_folder(cwd)
        self.git_root = find_git_root(self.cwd) if self.cwd else None
        self.describe, self.options = runtime.describe.for_session(self.cwd, self.git_root), runtime.options
        self.name = self.describe.names[agent_name or program_name()]
        self.project_folder = self.describe.project_folder(self.cwd, self.git_root) if self.cwd else ""
        self.id = self.describe.identifier(encodable(session_id) or str(uuid.uuid4()))
        self.allows = runtime.allows
        self.is_excluded = excluded or not self.allows(self.cwd)
        self.tracer = trace.NoOpTracer() if self.is_excluded else runtime.tracer(self.name)
        self.log = None if self.is_excluded else runtime.log(self.id, log_file)
        self.observes, self.new_collector = runtime.observes, runtime.new_collector
        if runtime.is_under_run and runtime.is_on:
            _tell_run(self.id)
        self.is_wanted = self.log is not None
        self.turns = 0
        self.traced_responses: deque[str] = deque(maxlen=64)  # the ids that instrumentation has seen
        self.totals_file: TotalsFile | None = None  # once it may have a child process
        self.shared: dict[int, Callable[[Totals], None]] = {}  # the scopes that one may count in
        self._private_calls: set[tuple[str, str]] = set()
        with process.lock:
            process.folders[self.id] = self.cwd
            if len(process.folders) > MOST_OPEN:
                del process.folders[next(iter(process.folders))]

    def screened(self, event: E) -> E:
        """A call that reaches into an excluded project keeps only its name, times and outcome."""
        if self.is_excluded or not (projects := self.runtime.settings.projects).has_exclusions:
            return event
        paths = Visits().new_paths([ev.SessionDescribed(cwd=self.cwd), event])
        is_private = any(map(projects.excludes, paths))
        if isinstance(event, ev.ToolCalled | ev.ToolReturned):
            call = event.agent, event.id
            is_private |= call in self._private_calls
            is_open = is_private and isinstance(event, ev.ToolCalled)
            (self._private_calls.add if is_open else self._private_calls.discard)(call)
        if not is_private:
            return event
        fields = _PRIVATE.intersection(event.__struct_fields__)
        return structs.replace(event, **{name: type(getattr(event, name))() for name in fields})

    def collect_totals(self) -> None:
        with process.lock:
            for scope, totals in self.totals_file.take() if self.totals_file else ():
                if count := self.shared.get(scope):
                    count(totals)


def _tell_run(session_id: str) -> None:
    """So that `run` does not send the same work again from its transcript."""
    path = os.environ.get(VARIABLE, "")
    with contextlib.suppress(OSError):
        if os.path.exists(path):  # noqa: PTH110 (never raises)
            with open(path + SENT_BY_SDK, "a", encoding="utf-8") as file:  # noqa: PTH123
                print(session_id, file=file)


def working_folder() -> str:
    try:
        return os.getcwd()  # noqa: PTH109
    except OSError:  # it has been removed
        return ""


def absolute_folder(cwd: str) -> str:
    return resolve(working_folder(), cwd) or working_folder()


def program_name() -> str:
    program = Path(sys.argv[0] if sys.argv else "")
    name = program.parent.name if program.stem == "__main__" else program.stem
    return name if name and not name.startswith("-") else "agent"
