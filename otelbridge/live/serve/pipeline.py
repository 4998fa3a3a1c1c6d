"""The one thread that makes spans: it reads what has come, and settles what has been quiet long enough."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from otelbridge.engine.projects import Excluded
from otelbridge.engine.timeouts import Activity, Checkpoint, Timeouts
from otelbridge.errors import OtelbridgeError
from otelbridge.inputs.collector.files import File
from otelbridge.inputs.collector.inbox import Inbox
from otelbridge.live.serve.assignment import Assigner
from otelbridge.live.serve.project_rules import ProjectRules
from otelbridge.live.serve.retention import Retention
from otelbridge.live.serve.session import ServeContext, Session
from otelbridge.live.session import stored_row, was_allowed

_TIDY_EVERY = 60.0
_CROWDED = 0.9  # of the inbox's limit


class Limits(NamedTuple):
    inbox_bytes: int
    request_bytes: int
    sessions: int  # in memory
    keep: float  # seconds, for a closed session's records


class Pipeline:
    def __init__(self, inbox: Inbox, context: ServeContext, timeouts: Timeouts, limits: Limits) -> None:
        """Make it before sending starts: it takes out of the outbox what a new rule excludes."""
        self.assigner = Assigner(inbox, timeouts, context.metrics, context.report)
        self.open: dict[str, Activity] = {}  # the sessions that have spans still to give
        self.in_memory: dict[str, Session] = {}  # the least recently used first
        self._inbox, self._files = inbox, inbox.files
        self._context, self._timeouts, self._limits = context, timeouts, limits
        self._rules = ProjectRules(context.settings.projects, inbox.files)
        self._retention = Retention(inbox, context.queue.outbox)
        self._gapped: set[int] = set()
        self._closed: dict[str, dict[int, int]] = {}  # and how far their files were read
        self._tidied = self._gaps_seen = self._deliveries_seen = 0.0
        self._outbox = context.queue.outbox
        self._generation = self._outbox.generation
        closed = (file for file in self._files.where("size > 0 AND NOT pending") if not file.delivered)
        self._undelivered = {file.session for file in closed if file.session}
        projects = context.settings.projects.elsewhere()
        for key in self._outbox.streams() if projects.has_rules else ():
            with self._files_of(key) as files:
                if not (
                    was_allowed(self._outbox, key, projects)
                    and self._rules.allow(key, files, by_records=True)
                ):
                    self._leave_out(key, files)

    def step(self, now: float) -> None:
        """Raises OtelbridgeError if the inbox or the outbox fails. Call `start_again` then."""
        if self._generation != self._outbox.generation:
            self.start_again()
        self._note_deliveries(now)
        self._read_news(now)
        expected = set(self.assigner.expected.values())
        for key, activity in list(self.open.items()):
            if (checkpoint := self._timeouts.due(activity, now)) and key not in expected:
                self._settle(key, checkpoint, now)
        self._commit()
        self._remake_damaged(now)
        is_crowded = self._inbox.database.used_bytes() >= self._inbox.max_bytes * _CROWDED
        if abs(now - self._tidied) >= (1 if is_crowded else min(_TIDY_EVERY, self._limits.keep + 1)):
            self._tidied = now
            self._tidy(now)

    def close_all(self, now: float) -> None:
        """Wait for nothing more."""
        for _ in range(2):  # a file that mixes sessions takes a second pass
            self._read_news(now, hurried=True)
        for key in list(self.open):
            self._settle(key, "abandoned", now, hurried=True)
        self._commit()

    def start_again(self) -> None:
        """Everything in memory can be made again from disk."""
        self._generation = self._outbox.generation
        self.in_memory.clear()
        self._closed.clear()
        self._context.queue.clear()
        for file in self._files.where("pending"):
            self._inbox.mark_changed(file)

    def _read_news(self, now: float, *, hurried: bool = False) -> None:
        self._give_up_gaps(now, hurried)
        changed = self._inbox.take_changed()
        for file in changed:
            (self._gapped.add if file.held else self._gapped.discard)(file.id)
            self.assigner.notice(file)
            self._rules.notice(file)
        changed += self.assigner.assign(now, hurried=hurried)
        for key in dict.fromkeys(file.session for file in changed if file.session):
            with self._files_of(key) as files:
                if self._rules.allow(key, files):
                    session = self._session(key, files, now)
                    session.read_on(files, now)
                    self.open[key] = session.activity(files)
                else:
                    self._leave_out(key, files)

    def _leave_out(self, key: str, files: list[File]) -> None:
        self.in_memory.pop(key, None)
        self.open.pop(key, None)
        self._context.queue.withdraw(key)
        for file in files:
            if not file.ignored:
                self.assigner.ignore(file, "its project is excluded")

    def _give_up_gaps(self, now: float, hurried: bool) -> None:
        timeouts = self._timeouts
        if hurried or (abs(now - self._gaps_seen) >= 0.25 and timeouts.since(0, now) >= timeouts.reorder):
            self._gaps_seen = now
            for id in list(self._gapped):
                self._inbox.stop_waiting(id, float("inf") if hurried else now - timeouts.reorder)

    def _session(self, key: str, files: list[File], now: float) -> Session:
        session = self.in_memory.pop(key, None) or Session(key, files, self._context, now)
        self.in_memory[key] = session
        if len(self.in_memory) > self._limits.sessions:
            del self.in_memory[next(iter(self.in_memory))]
        return session

    def _settle(self, key: str, checkpoint: Checkpoint, now: float, *, hurried: bool = False) -> None:
        with self._files_of(key) as files:
            if not hurried and any(file.touched > self.open[key].active_at for file in files):
                return  # more has come during this pass
            session = self._session(key, files, now)
            session.read_on(files, now)
            session.settle(checkpoint)
            self.open[key] = session.activity(files)
            if checkpoint != "caught up" or session.engine.has_ended:
                del self.in_memory[key]
                if checkpoint == "abandoned" or session.engine.is_finished:
                    del self.open[key]
                    self._closed[key] = session.read_to

    def _remake_damaged(self, now: float) -> None:
        """Reading a session again gives the spans of a batch that was damaged on disk."""
        queue = self._context.queue
        for damage in queue.outbox.damage():
            with self._files_of(damage.stream) as files:
                if any(file.known_as and file.size for file in files) and self._rules.allow(
                    damage.stream, files
                ):
                    self.in_memory.pop(damage.stream, None)
                    Session(damage.stream, files, self._context, now).read_on([], now)
                    queue.flush()
            lost = queue.outbox.close_damage(damage)
            self._context.report(damage.message(lost))

    def _commit(self) -> None:
        """A session counts as closed only once its last spans are on disk."""
        self._context.queue.flush()
        if not self._closed:
            return
        with self._files.transaction():
            for key, read_to in self._closed.items():
                for file in self._files.of_session(key):
                    if file.pending and not file.held and file.last_chunk <= read_to.get(file.id, 0):
                        self._files.update(file, pending=False, delivered=False)
        self._undelivered.update(self._closed)
        self._closed.clear()

    def _note_deliveries(self, now: float) -> None:
        """A closed session's spans leave the outbox when they are sent, or when its file is lost."""
        if not self._undelivered or abs(now - self._deliveries_seen) < 1:
            return
        self._deliveries_seen, gone = now, self._undelivered - self._outbox.streams()
        lost = {key for key in gone if not stored_row(self._outbox, key)}
        with self._files.transaction():
            for key in gone:
                for file in self._files.of_session(key):
                    if key not in lost:
                        self._files.update(file, delivered=True)
                    elif file.size:
                        self._files.update(file, pending=True)
                        self._inbox.mark_changed(file)
        self._undelivered -= gone

    @contextmanager
    def _files_of(self, key: str) -> Iterator[list[File]]:
        """A fault of ours in one session must not stop the others. It goes on with its next records."""
        self._context.check_running()
        files = self._files.of_session(key)
        try:
            yield files
        except Excluded:
            self._leave_out(key, files)
        except OtelbridgeError:
            raise
        except Exception as error:
            fault = type(error).__name__
            self._context.report(f"lost the open spans of {key} to a fault in otelbridge ({fault})")
            self._context.metrics.count("sessions_closed_early")
            self._context.queue.flush()
            self.in_memory.pop(key, None)
            self.open.pop(key, None)
            for file in files:
                self._files.empty(file)

    def _tidy(self, now: float) -> None:
        inbox, retention = self._inbox, self._retention
        retention.remove_old(now, self._limits.keep, spared=self._undelivered)
        if inbox.database.used_bytes() >= inbox.max_bytes * _CROWDED:
            retention.make_room()
        if not inbox.is_full:
            return
        # Nothing can come in, so no open session could ever end by itself.
        self._context.report(
            "the inbox is full of open sessions, so the quietest are closed; raise --inbox-mib"
        )
        self._read_news(now, hurried=True)
        by_quiet = sorted(self.open, key=lambda key: self.open[key].active_at)
        share = len(by_quiet) // 10 + 1
        for start in range(0, len(by_quiet), share):
            for key in by_quiet[start : start + share]:
                self._settle(key, "abandoned", now, hurried=True)
                self._context.metrics.count("sessions_closed_early")
            self._commit()
            if retention.make_room():
                return
        if not retention.make_room():
            retention.forget_oldest()
