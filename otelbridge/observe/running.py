"""One run: the command, its observer, and what is known once it has ended."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from otelbridge.config import Settings
from otelbridge.engine.transcript import Session
from otelbridge.errors import OtelbridgeError
from otelbridge.inputs.checkouts import find_git_root
from otelbridge.observations import VARIABLE, VERSION, Header
from otelbridge.observations import Observer as ObserverName
from otelbridge.observe.folding import Folding
from otelbridge.observe.job_control import run_to_its_end
from otelbridge.observe.mcp_servers import known_servers
from otelbridge.observe.recorder import Process, Recorder
from otelbridge.observe.sessions import SessionSearch
from otelbridge.observe.store import Store
from otelbridge.redaction import Redactor

_FLUSH_EVERY = 25_000_000
_LAST_WORDS = 300_000_000  # what the agent has told to end, such as its MCP servers, needs a moment


class Observer(Protocol):
    def start(self, command: Sequence[str], environ: Mapping[str, str]) -> subprocess.Popen[bytes]: ...
    def step(self) -> int: ...
    def close(self) -> None: ...


@dataclass
class Outcome:
    code: int = 0
    failure: str = ""  # why observing ended early
    sessions: list[Session] = field(default_factory=list)
    sent_by_sdk: set[str] = field(default_factory=set)  # sessions' ids
    left_running: list[Process] = field(default_factory=list)


def find_strace() -> str:
    """Raises OtelbridgeError, with the reason why it cannot be used."""
    if sys.platform == "linux":
        from otelbridge.observe.strace import check

        return check()
    raise OtelbridgeError("strace is for Linux")


class Run:
    """With no `strace`, it polls. Whatever goes wrong with observing, the command runs to its end."""

    def __init__(self, settings: Settings, strace: str, keep_in: Sequence[Path] = ()) -> None:
        self._settings, self._strace, self._keep_in = settings, strace, keep_in
        self._project = find_git_root(cwd := os.path.realpath(Path.cwd())) or cwd
        self._start, self._ended_at = time.time_ns(), 0
        self._search = SessionSearch(self._start, self._project, is_told=bool(strace))
        self._outcome = Outcome()

    def __call__(self, command: Sequence[str], on_failure: Callable[[str], None]) -> Outcome:
        """Raises OSError if the command cannot be started."""
        outcome, header = self._outcome, Header(VERSION, self._observer_name, self._start, self._project)
        with contextlib.ExitStack() as stack:
            try:
                store = stack.enter_context(contextlib.closing(Store(header, self._keep_in)))
                recorder = self._recorder(store, command)
                observer = self._observer(recorder)
            except Exception as error:
                on_failure(failure := _cause(error))
                code = run_to_its_end(lambda: subprocess.Popen(command, close_fds=False))
                self._search.stop_relying_on_observer()
                return self._with_sessions(Outcome(code, failure))
            thread = threading.Thread(target=self._observe, args=(observer, recorder), daemon=True)

            def start() -> subprocess.Popen[bytes]:
                child = observer.start(command, {**os.environ, VARIABLE: str(store.path)})
                thread.start()
                return child

            outcome.code = run_to_its_end(start)
            self._ended_at = time.time_ns()
            thread.join()
            outcome.sent_by_sdk = store.sent_by_sdk
            if outcome.failure:
                on_failure(outcome.failure)
                self._search.stop_relying_on_observer()
                with contextlib.suppress(OSError):
                    recorder.flush(self._ended_at, is_last=True)
            else:
                outcome.left_running = [it for it in recorder.running.values() if not it.is_ours]
        return self._with_sessions(outcome)

    @property
    def _observer_name(self) -> ObserverName:
        return "strace" if self._strace else "poll"

    def _recorder(self, store: Store, command: Sequence[str]) -> Recorder:
        settings, project = self._settings, self._project
        folding = Folding(project, os.path.realpath(Path.home()), os.path.realpath(tempfile.gettempdir()))
        redactor, servers = Redactor(settings.file.redact), known_servers(project, command)
        return Recorder(store, self._search, folding, project, redactor, settings.projects, servers)

    def _observer(self, recorder: Recorder) -> Observer:
        if sys.platform == "linux" and self._strace:
            from otelbridge.observe.strace import Strace

            return Strace(self._strace, recorder)
        from otelbridge.observe.polling import Polling

        return Polling(recorder, self._project)

    def _observe(self, observer: Observer, recorder: Recorder) -> None:
        until = flushed = self._start
        try:
            with contextlib.closing(observer):
                while not self._ended_at or until < self._ended_at + _LAST_WORDS * bool(recorder.running):
                    if (until := observer.step()) - flushed >= _FLUSH_EVERY:
                        recorder.flush(flushed := until)
            self._outcome.failure = recorder.blind_spot
        except EOFError:
            if recorder.running:
                self._outcome.failure = "strace ended before the command"
        except Exception as error:
            self._outcome.failure = _cause(error)
        try:
            recorder.stop(max(until, self._ended_at), self._outcome.failure)
        except Exception as error:
            self._outcome.failure = self._outcome.failure or _cause(error)

    def _with_sessions(self, outcome: Outcome) -> Outcome:
        list(self._search.look(is_last=True))
        outcome.sessions = [it for it in self._search.sessions() if it.id not in outcome.sent_by_sdk]
        return outcome


def _cause(error: Exception) -> str:
    """Only the system's own words: any other message might quote what was observed."""
    if isinstance(error, OSError):
        return ": ".join(map(str, filter(None, (error.filename, error.strerror)))) or str(error)
    return f"a fault in otelbridge ({type(error).__name__})"
