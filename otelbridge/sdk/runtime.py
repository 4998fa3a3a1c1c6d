"""The process's one set of settings, and what has to happen at a fork and at exit."""

from __future__ import annotations

import atexit
import math
import os
import random
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, get_args

from opentelemetry import trace

from otelbridge import __version__
from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.export.settings import FILE
from otelbridge.observations import VARIABLE
from otelbridge.redaction import Redactor
from otelbridge.sdk import pricing
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.effects import EffectCollector
from otelbridge.sdk.handover import Handover, from_parent
from otelbridge.sdk.limits import EXIT_PATIENCE, EXIT_SECONDS
from otelbridge.spans.describe import Describer
from otelbridge.spans.options import Content, Options
from otelbridge.spans.span import SCHEMA_URL

if TYPE_CHECKING:
    from otelbridge.sdk.event_log import LogFolder, SessionLog
    from otelbridge.sdk.pipeline import Pipeline

SCOPE_NAME = "otelbridge"


class Unfinished(Protocol):
    def abandon(self) -> None:
        """The process is exiting."""

    def expect_child(self) -> object:
        """The process is about to fork."""

    def forked(self) -> None:
        """In the child."""


class Runtime:
    """Wrong settings turn tracing off: they may have been meant to keep something private."""

    def __init__(
        self,
        settings: Settings,
        provider: trace.TracerProvider | None = None,
        observe: bool = False,
        event_log: Path | None = None,
        outbox: Path | None = None,
    ) -> None:
        if parent := from_parent():
            settings = _under(parent, settings)
            observe = observe or parent.observe
            event_log = Path(parent.event_log) if parent.event_log else event_log
            outbox = outbox or (Path(parent.outbox) if parent.outbox else None)
        self.settings = settings
        self.provider = provider
        self.is_under_run = VARIABLE in os.environ
        self.observes = observe = observe or self.is_under_run
        self.new_collector = EffectCollector
        self.is_on = True
        self._outbox = outbox
        self._logs: LogFolder | None = None
        try:
            self.options, _ = settings.options, settings.projects
            if settings.choice("span_names")[1] == "default":  # the host's backend may group by name
                self.options = replace(self.options, span_names="plain")
        except OtelbridgeError as error:
            warn(f"{error}; tracing is off")
            self.options, self.is_on = Options(), False
        self.describe = Describer(self.options)
        if observe:
            from otelbridge.sdk.audit_hooks import AuditCollector, install_hook

            install_hook()
            self.new_collector = AuditCollector
        if event_log:
            from otelbridge.sdk.event_log import LogFolder

            secrets = self.options.redactor
            if (
                not secrets.hides_paths
            ):  # `replay` could not resolve a path against a `~`, and writes it itself
                secrets = Redactor(settings.file.redact if self.is_on else ())
            self._logs = LogFolder(event_log, replace(self.options, redactor=secrets))
        if outbox and self.is_on and not process.captured_by:
            self.pipeline.open()  # sends what an earlier run left
            pricing.loader.start()
            pricing.loader.wait()  # or a crash could take a span that is waiting for its price

    @cached_property
    def pipeline(self) -> Pipeline:
        """Equal settings share one, so that calling `configure` again and again starts no more threads."""
        from otelbridge.sdk.pipeline import Pipeline

        settings = self.settings
        variables = sorted(item for item in settings.environ.items() if item[0].startswith("OTEL"))
        key = repr((settings.endpoint, settings.path, self._outbox, variables))
        with process.lock:
            if key not in process.pipelines:
                process.pipelines = process.pipelines | {
                    key: Pipeline(settings, self._outbox, process.folders)
                }
            return process.pipelines[key]

    @property
    def host_provider(self) -> trace.TracerProvider | None:
        """Looked up for each session, since the host may set its provider late."""
        found = process.captured_by or self.provider or trace.get_tracer_provider()
        return None if isinstance(found, trace.ProxyTracerProvider) else found

    def allows(self, cwd: str) -> bool:
        return self.is_on and self.settings.projects.allows_folder(cwd)

    def tracer(self, agent_name: str) -> trace.Tracer:
        provider = self.host_provider
        if provider is not None:
            process.join(provider)
        if provider is None or (self._outbox and not process.captured_by):
            provider = self.pipeline.provider(agent_name, provider)
        return provider.get_tracer(SCOPE_NAME, __version__, SCHEMA_URL)

    def log(self, session_id: str, file: str = "") -> SessionLog | None:
        return self._logs.open(session_id, file) if self._logs else None

    def handover(self) -> Handover:
        settings = self.settings
        return Handover(
            version=1,
            content=self.options.content if self.is_on else "none",
            config=str(settings.path) if settings.path.exists() else "",
            endpoint=settings.endpoint or "",
            observe=self.observes,
            event_log=str(self._logs.path) if self._logs else "",
            outbox=str(self._outbox or ""),
        )


def _under(parent: Handover, own: Settings) -> Settings:
    """A child may send elsewhere, but shows no more than its parent does."""
    config = Path(parent.config) if parent.config else None
    content: Content | None = parent.content
    try:
        asked, source = own.choice("content")
        if source not in (FILE, "default"):
            content = min(asked, parent.content, key=get_args(Content).index)
    except SettingError:
        return own  # which turns tracing off
    return replace(own, content=content, endpoint=own.endpoint or parent.endpoint or None, config=config)


class Process:
    def __init__(self) -> None:
        self.runtime: Runtime | None = None
        self.captured_by: trace.TracerProvider | None = None  # a test's, which beats every setting
        self.lock = threading.RLock()
        self.forks = 0  # what began under a smaller number is the parent process's to end
        self.random = random.Random()  # not the shared one, which the host may seed
        self.open: dict[Unfinished, None] = {}
        self.delayed: dict[Callable[[], None], None] = {}  # each sends a span that waits for a model call
        self.new_processor: Callable[[], object] | None = None  # reads other instrumentation's spans
        self.pipelines: dict[str, Pipeline] = {}
        self.folders: dict[str, str] = {}  # of the latest sessions, by their ids
        self._joined: list[trace.TracerProvider] = []
        self._hooked_at: int | None = None
        self._is_backend_down = self._is_exiting = False

    def current(self) -> Runtime:
        with self.lock:
            self.runtime = self.runtime or Runtime(Settings())
        self.hook_exit()
        return self.runtime

    def join(self, provider: trace.TracerProvider) -> None:
        """Watch a provider for other instrumentation's calls."""
        with self.lock:
            if provider in self._joined or not hasattr(provider, "add_span_processor"):
                return
            self._joined = [*self._joined[-99:], provider]
        if self.new_processor:
            provider.add_span_processor(self.new_processor())
        # Exit handlers run newest first, and ours must end its spans before the provider shuts down.
        atexit.unregister(self._exit)
        atexit.register(self._exit)

    def hook_exit(self) -> None:
        if self._hooked_at == self.forks:
            return
        first, self._hooked_at = self._hooked_at is None, self.forks
        if first:
            atexit.register(self._exit)
        if first and hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork, after_in_parent=self._in_parent, after_in_child=self._in_child
            )
        if (workers := sys.modules.get("multiprocessing.process")) and workers.parent_process():
            from multiprocessing.util import Finalize  # such a worker skips atexit

            Finalize(None, self._exit, exitpriority=0)

    @property
    def may_skip_exit(self) -> bool:
        """Whether our exit handler may never run.

        A pool terminates its workers, and that signal is the host's to handle. Nor does a handler run that
        was registered by another one.
        """
        workers, main = sys.modules.get("multiprocessing.process"), threading.main_thread()
        is_worker = workers and workers.parent_process() and workers.current_process().daemon
        return bool(is_worker) or (threading.current_thread() is main and not main.is_alive())

    def send_now(self) -> None:
        """Once the backend has let us down, the host is not kept waiting until it takes spans again."""
        if self._is_exiting:
            return
        self._is_backend_down = not self.flush(0 if self._is_backend_down else EXIT_SECONDS, EXIT_PATIENCE)
        for provider in self._joined:
            provider.force_flush(round(EXIT_PATIENCE * 1000))  # type: ignore[attr-defined]

    def end_delayed(self) -> None:
        for end in reversed(list(self.delayed)):
            guarded(end)()

    def flush(self, seconds: float, patience: float = math.inf) -> bool:
        deadline = time.monotonic() + seconds
        self.end_delayed()
        if pricing.loader.holds_work:
            pricing.loader.wait()
        done = [it.flush(max(deadline - time.monotonic(), 0), patience) for it in self.pipelines.values()]
        return all(done)

    @guarded
    def _exit(self) -> None:
        self._is_exiting = True
        for unfinished in reversed(list(self.open)):
            unfinished.abandon()
        self.flush(EXIT_SECONDS, EXIT_PATIENCE)
        for pipeline in self.pipelines.values():
            pipeline.close()

    def _before_fork(self) -> None:
        pricing.loader.wait()  # a child would inherit half an import
        self.lock.acquire()
        for unfinished in list(self.open):
            guarded(unfinished.expect_child)()
        for pipeline in self.pipelines.values():
            pipeline.before_fork()

    def _in_parent(self) -> None:
        for pipeline in self.pipelines.values():
            pipeline.after_fork(in_child=False)
        self.lock.release()

    def _in_child(self) -> None:
        self.lock = threading.RLock()
        self.forks += 1
        self.random.seed()
        for unfinished in self.open:
            unfinished.forked()
        self.open, self.delayed = {}, {}
        for pipeline in self.pipelines.values():
            pipeline.after_fork(in_child=True)


process = Process()


def new_id() -> str:
    return process.random.getrandbits(64).to_bytes(8).hex()
