"""The watcher in this process, a step at a time, so that each test decides what it sees when."""

import os
import time
from contextlib import closing, contextmanager

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelbridge.config import Settings
from otelbridge.engine.projects import Projects
from otelbridge.engine.timeouts import Timeouts
from otelbridge.export.base import Receipt
from otelbridge.export.outbox import Outbox
from otelbridge.export.span_queue import SpanQueue
from otelbridge.inputs import changes
from otelbridge.live.watch import follower, watcher
from otelbridge.live.watch.follower import WatchContext
from otelbridge.live.watch.state import WatchState
from otelbridge.live.watch.watcher import Plan, Watcher
from tests.receivers import spans_of
from tests.watch.support import append, attributes, check_whole

MINUTE = 60


class Clock:
    """Time that a test can move on. Work costs none, so nothing is put off."""

    ahead = 0.0

    def time(self):
        return time.time() + self.ahead

    def monotonic(self):
        return self.ahead

    thread_time = monotonic


class Stepped:
    def __init__(self, folder, clock):
        self.folder, self.state, self._clock = folder / "sessions", folder / "state", clock
        self.folder.mkdir(exist_ok=True)
        self.outbox = Outbox(self.state)
        self.spans, self.said, self.watcher = [], [], None
        self.watched, self.projects = {str(self.folder): 0}, Projects()
        self.settings = Settings(folder / "config.toml", environ={}, may_be_new=True)
        self.settings_for = lambda own: self.settings

    def restart(self):
        if self.watcher:
            self.watcher.close()
        self.watcher = None

    def step(self, seconds=1, deliver=True):
        """The kinds of the spans that it queued."""
        self._clock.ahead += seconds
        if self.watcher is None:
            context = WatchContext(WatchState(SpanQueue(self.outbox, pytest.fail)), True, self.said.append)
            timeouts = Timeouts(10 * MINUTE, reorder=1)
            plan = Plan(
                lambda: self.watched,
                timeouts,
                self.settings_for,
                lambda own: True,
                self.projects,
                notified=False,
            )
            self.watcher = Watcher(self.state, context, plan)
            self.watcher.withdraw_excluded()
        self.watcher.step(0)
        fresh = []
        while deliver and (entries := self.outbox.next_request()):
            fresh += spans_of(
                ExportTraceServiceRequest.FromString(b"".join(it.batch.payload for it in entries))
            )
            self.outbox.remove(entries, Receipt(0))
        self.spans += fresh
        assert not [line for line in self.said if "cannot follow" in line]
        return sorted(attributes(span)["otelbridge.kind"] for span in fresh)

    def write(self, transcript):
        """Append the records that are new."""
        name = (
            f"{transcript.session}/subagents/agent-{transcript.agent}"
            if transcript.agent
            else transcript.session
        )
        written, transcript.written = getattr(transcript, "written", 0), len(transcript.records)
        path = append(self.folder / f"{name}.jsonl", transcript.records[written:])
        os.utime(path, (self._clock.time(),) * 2)
        return path

    def finish(self, *paths, **options):
        self.step()
        self.step(2 * 86_400)
        check_whole(self.spans, *paths or [self.folder], lenient=True, **options)


@contextmanager
def stepped(folder):
    clock = Clock()
    with pytest.MonkeyPatch.context() as patch:
        for module in (changes, follower, watcher):
            patch.setattr(module, "time", clock)
        live = Stepped(folder, clock)
        with closing(live.outbox):
            yield live
            live.restart()
