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
from typing import TYPE_CHECKING, Protocol

from opentelemetry import trace

from otelbridge import __version__
from otelbridge.config import Settings
from otelbridge.errors import OtelbridgeError
from otelbridge.redaction import Redactor
from otelbridge.sdk import pricing
from otelbridge.sdk.diagnostics import guarded, warn
from otelbridge.sdk.effects import EffectCollector
from otelbridge.sdk.limits import EXIT_PATIENCE, EXIT_SECONDS
from otelbridge.spans.describe import Describer
from otelbridge.spans.options import Options
from otelbridge.spans.span import SCHEMA_URL

if TYPE_CHECKING:
    from otelbridge.sdk.event_log import LogFolder, SessionLog
    from otelbridge.sdk.pipeline import Pipeline

SCOPE_NAME = "otelbridge"


class Unfinished(Protocol):
    def abandon(self) -> None:
        """The process is exiting."""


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
        self.settings = settings
        self.provider = provider
        self.observes = observe
        self.new_collector = EffectCollector
        self.is_on = True
        self._outbox = outbox
        self._logs: LogFolder | None = None
        try:
            self.options, _ = settings.options, settings.projects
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

            # Paths are stored whole: `replay` could not resolve them against a `~`, and writes it itself.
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
                process.pipelines = process.pipelines | {key: Pipeline(settings, self._outbox)}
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

    def log(self, session_id: str) -> SessionLog | None:
        return self._logs.open(session_id) if self._logs else None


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
        self._joined: list[trace.TracerProvider] = []
        self._hooked_at: int | None = None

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
        for unfinished in reversed(list(self.open)):
            unfinished.abandon()
        self.flush(EXIT_SECONDS, EXIT_PATIENCE)
        for pipeline in self.pipelines.values():
            pipeline.close()

    def _before_fork(self) -> None:
        pricing.loader.wait()  # a child would inherit half an import
        self.lock.acquire()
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
        self.open, self.delayed = {}, {}
        for pipeline in self.pipelines.values():
            pipeline.after_fork(in_child=True)


process = Process()


def new_id() -> str:
    return process.random.getrandbits(64).to_bytes(8).hex()
