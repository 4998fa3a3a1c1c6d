"""A watcher with its outbox and sender, for as long as `watch` or a hook's follower runs."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from otelbridge.config import Settings
from otelbridge.engine.projects import Projects
from otelbridge.engine.timeouts import Timeouts
from otelbridge.errors import SettingError
from otelbridge.export.exporter import ONE_ATTEMPT
from otelbridge.export.outbox import Outbox
from otelbridge.export.sender import Sender
from otelbridge.export.signals import Signal
from otelbridge.export.span_queue import SpanQueue
from otelbridge.inputs.opening import stamp_of
from otelbridge.live.hooks.entry import FOLLOWER_LOCK
from otelbridge.live.hooks.presence import take_charge
from otelbridge.live.hooks.session_settings import for_follower, for_watch, goes_where
from otelbridge.live.watch.follower import Follower, WatchContext
from otelbridge.live.watch.state import WatchState
from otelbridge.live.watch.watcher import Plan, Stopped, Watcher
from otelbridge.outboxes import open_outbox
from otelbridge.spans.tree import RootContext
from otelbridge.storage.database import StorageError, StorageReplaced
from otelbridge.storage.locks import LockFile
from otelbridge.storage.paths import default_config_file
from otelbridge.words import counted

_TAKEOVER_LOCK = "takeover.lock"  # while --once holds it, other processes let go of their sessions
_REORDER = 1.0  # a sub-agent's file may be noticed this much later than its parent's
_TICK = 0.2
_PARTING_SECONDS = 2.0  # for the last spans, after a signal
_OTHERS_SECONDS = 30.0  # how long --once waits for a session that another process follows
_MOST_PASSES = 3
# How long a backend or a disk may stay out of order before the run ends and leaves the rest to the next.
_GIVE_UP = {"watch": float("inf"), "once": 5.0, "hooks": 600.0}
_REPEAT_AFTER, _REMEMBERED = 600.0, 1000


@dataclass
class Run:
    """Mode "once" ends when it has caught up, and "hooks" when no announced session is open."""

    mode: Literal["watch", "once", "hooks"]
    state_dir: Path
    settings: Settings
    say: Callable[[str], None]
    # Given the outbox, it tells what to watch there, and when a window of the past was last asked for.
    prepare: Callable[[Outbox], tuple[Callable[[], dict[str, int]], int]] = lambda outbox: (dict, 0)
    only: str | None = None
    lenient: bool = False
    stale_after: float | None = None
    lock_name: str = FOLLOWER_LOCK
    on_ready: Callable[[], None] = lambda: None
    on_follow: Callable[[Follower], None] = lambda follower: None
    ended: Collection[str] = ()  # as in `Plan`; hooks' announcements are then left to others
    under: RootContext = field(default_factory=RootContext)

    # How it went
    accepted: Counter[Signal] = field(default_factory=Counter)
    waiting: Counter[Signal] = field(default_factory=Counter)
    ever_accepted: Counter[Signal] = field(default_factory=Counter)
    left_to_others: dict[str, float] = field(default_factory=dict)
    unfinished: int = 0
    failed: bool = False
    is_stuck: bool = False  # the outbox stayed full or unusable
    stopping: bool = False

    _said: dict[str, float] = field(default_factory=dict)
    _reloading = _may_send = False
    _busy_at: float = field(default_factory=time.monotonic)
    _config_stamp: tuple[int, ...] = ()
    _stuck: tuple[int, float] = (0, 0.0)

    def __call__(self) -> None:
        while True:
            self._config_stamp, self._reloading = self._stamp_of_settings(), False
            self._with_settings()
            if not self._reloading or self.stopping:
                return
            time.sleep(1.0)  # an editor may be halfway through saving it
            self.say(f"reading {self.settings.path} again")
            self.settings = replace(self.settings)

    def stop(self) -> None:
        """Safe in a signal handler, since it takes no lock."""
        self.stopping = True

    def report(self, message: str) -> None:
        """A problem that lasts is told now and then, not at each look."""
        now = time.monotonic()
        if now - self._said.get(message, -_REPEAT_AFTER) >= _REPEAT_AFTER:
            if len(self._said) >= _REMEMBERED:
                self._said.clear()
            self._said[message] = now
            self.say(message)

    def _with_settings(self) -> None:
        settings = self.settings.for_hooks() if self.mode == "hooks" else self.settings
        plan, exporters = self._plan(settings), settings.open_exporters(ONE_ATTEMPT)
        self._may_send = False
        who: Literal["hook", "command"] = "hook" if self.mode == "hooks" else "command"
        with (
            open_outbox(self.state_dir, settings, self.say, who) as outbox,
            Sender(outbox, exporters, self.say, settings.own_resource, self._is_paused) as sender,
        ):
            plan.watched, plan.looked_back_at = self.prepare(outbox)
            state = WatchState(SpanQueue(outbox, lambda error: self._wait_for_room(error, sender)))
            context = WatchContext(state, self.lenient, self.report)
            for _ in range(_MOST_PASSES):  # the sender may find damage after the watcher has ended
                with contextlib.suppress(Stopped):
                    while not self._watch(outbox, sender, context, plan):
                        pass
                generation = outbox.generation
                with contextlib.suppress(StorageReplaced):
                    self._flush(sender)
                    if generation == outbox.generation and not outbox.damage():
                        break
                if self.stopping or self._reloading or self.is_stuck:
                    break
            sender.stop()
            self.accepted.update(dict.fromkeys(settings.wanted_signals, 0) | +sender.accepted)
            self.waiting = outbox.waiting()
            self.ever_accepted = Counter({it: outbox.backlog(it).accepted for it in settings.wanted_signals})
            self.failed |= sender.refused.total() > 0

    def _is_paused(self) -> bool:
        """Nothing leaves until it has been held against the project rules in force."""
        return not self._may_send or (self.mode != "once" and self._stamp_of_settings() != self._config_stamp)

    def _stamp_of_settings(self) -> tuple[int, ...]:
        return *stamp_of(str(self.settings.path)), *stamp_of(str(self.settings.machine_path))

    def _plan(self, settings: Settings) -> Plan:
        # A wrong setting stops the run, not each session.
        _ = settings.options, settings.resource, settings.temporality
        stale_after = settings.file.stale_after if self.stale_after is None else self.stale_after
        once = self.mode == "once"
        timeouts = Timeouts(stale_after, 0 if once else min(_REORDER, stale_after), once=once)
        if self.mode == "hooks":
            settings_for, projects = partial(for_follower, follower=settings), Projects()
        else:
            settings_for, projects = partial(for_watch, watch=settings), settings.projects
        return Plan(
            dict,
            timeouts,
            settings_for,
            (lambda own: False) if self.ended else partial(goes_where, ours=settings),
            projects,
            self.only,
            self._check,
            self.on_follow,
            notified=self.mode == "watch",
            signals=settings.wanted_signals,
            ended=self.ended,
            under=self.under,
        )

    def _watch(self, outbox: Outbox, sender: Sender, context: WatchContext, plan: Plan) -> bool:
        """False if it has to start again from what is stored."""
        generation = outbox.generation
        with (
            LockFile(outbox.folder / _TAKEOVER_LOCK) as takeover,
            LockFile(self.state_dir / FOLLOWER_LOCK) as presence,
        ):
            while self._must_give_way(takeover):
                self._check()
                time.sleep(_TICK)
            watcher = Watcher(self.state_dir, context, plan)
            present, started = self.mode != "watch" or not self._sends_for_hooks(plan), time.monotonic()
            try:
                watcher.withdraw_excluded()
                self._may_send = True
                watcher.step(0)
                self.on_ready()
                self.on_ready = lambda: None
                while generation == outbox.generation and not self._must_give_way(takeover):
                    if self._is_done(watcher, outbox, started):
                        return True
                    if self.mode == "once" and watcher.elsewhere:
                        takeover.take()
                    # While a watch holds this, hooks leave their sessions to it.
                    present = present or take_charge(presence, self.state_dir / FOLLOWER_LOCK)
                    self._check()
                    watcher.step(_TICK)
            except StorageReplaced:
                pass
            except StorageError as error:
                self._wait_for_room(error, sender)
            finally:
                watcher.close()
                self.unfinished, self.left_to_others = len(watcher.followers), watcher.hooks.left_to_others
                self.failed |= watcher.failed
        return False

    def _sends_for_hooks(self, plan: Plan) -> bool:
        """Whether hooks that name no destination of their own send where we do."""
        with contextlib.suppress(SettingError):
            return plan.sends_for(os.fsencode(f"default config={default_config_file()}"))
        return False

    def _must_give_way(self, takeover: LockFile) -> bool:
        if self.mode == "once":
            return False
        is_free = takeover.take()
        takeover.release()
        return not is_free

    def _is_done(self, watcher: Watcher, outbox: Outbox, started: float) -> bool:
        if self.mode == "once":
            if watcher.elsewhere or any(it.ended for it in watcher.hooks.ours.values()):
                if time.monotonic() - started < _OTHERS_SECONDS:
                    return False
                if watcher.elsewhere:
                    self.say(
                        f"another process would not let go of {counted(len(watcher.elsewhere), 'session')}"
                    )
                    self.failed = True
            return True
        if self.mode == "hooks":
            if not watcher.hooks.ours and not any(it.activity.is_open for it in watcher.followers.values()):
                return not outbox.waiting() or time.monotonic() - self._busy_at > _GIVE_UP["hooks"]
            self._busy_at = time.monotonic()
        return False

    def _check(self) -> None:
        if self.mode != "once" and self._stamp_of_settings() != self._config_stamp:
            self._reloading = True
        if self.mode == "hooks" and not (self.state_dir / self.lock_name).exists():
            self.stop()
        if self._reloading or self.stopping:
            raise Stopped

    def _wait_for_room(self, error: StorageError, sender: Sender) -> None:
        self.report(f"{error}; reading waits, and nothing is lost while the transcripts stay")
        now, sent = time.monotonic(), (sender.accepted + sender.refused).total()
        if sent != self._stuck[0] or not self._stuck[1]:
            self._stuck = sent, now
        if now - self._stuck[1] > _GIVE_UP[self.mode]:
            self.failed = self.is_stuck = True
            raise Stopped
        time.sleep(_TICK)
        self._check()

    def _flush(self, sender: Sender) -> None:
        if (
            self.mode == "once"
            and not sender.flush(_GIVE_UP["once"], lambda: self.stopping)
            and not sender.is_stuck
        ):
            # A request is under way, and has its own time limit.
            sender.flush(self.settings.destination.timeout, lambda: self.stopping)
        if self.stopping:
            deadline = time.monotonic() + _PARTING_SECONDS
            sender.flush(_PARTING_SECONDS, lambda: time.monotonic() > deadline)
