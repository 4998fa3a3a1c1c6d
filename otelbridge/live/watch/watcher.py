"""Follows every session in some folders, and every session that a hook has announced."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from otelbridge.config import Settings
from otelbridge.config_file import ConfigFile
from otelbridge.engine.projects import Excluded, Projects
from otelbridge.engine.timeouts import Checkpoint, Timeouts
from otelbridge.engine.transcript import Session, session_key
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.export.signals import Signal
from otelbridge.inputs.allowed import folder_of, is_allowed
from otelbridge.inputs.changes import Changes
from otelbridge.inputs.opening import Stamp
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.recency import changed_at
from otelbridge.inputs.tail import Rewritten
from otelbridge.inputs.walking import is_within
from otelbridge.live.hooks.announcements import Announcement, Announcements, main_paths
from otelbridge.live.hooks.session_settings import OtherDestination
from otelbridge.live.session import was_allowed
from otelbridge.live.watch.discovery import Discovery
from otelbridge.live.watch.follower import Follower, WatchContext
from otelbridge.live.watch.state import Progress, Unfinished, key
from otelbridge.spans.tree import RootContext
from otelbridge.storage.database import StorageError
from otelbridge.storage.locks import LockFile
from otelbridge.words import storable

_RESTS = 4  # a file that has to be read whole rests this many times as long as that took
_RETRY_SECONDS = 1.0


class Stopped(Exception):
    """Raised through a watcher to end its work. What it has not stored is read again next time."""


@dataclass
class Plan:
    watched: Callable[[], dict[str, int]]  # folders and files, each with the time from which changes count
    timeouts: Timeouts
    settings_for: Callable[[bytes], Settings]  # given what a session's hook said
    sends_for: Callable[[bytes], bool]  # whether a hook that said this is ours to answer
    projects: Projects  # hold for every session, whatever its own settings
    only: str | None = None  # one format
    check: Callable[[], None] = lambda: None  # may raise Stopped
    on_follow: Callable[[Follower], None] = lambda follower: None
    notified: bool = True  # by the system, of changes
    signals: Sequence[Signal] = ("traces",)
    looked_back_at: int = 0  # when a window of the past was last asked for
    ended: Collection[str] = ()  # the only sessions to follow, whose agent is known to have exited
    under: RootContext = field(default_factory=RootContext)  # for a session that no hook has announced


class Watcher:
    """A session is followed by one process at a time, which holds its slot in a lock file."""

    def __init__(self, state_dir: Path, context: WatchContext, plan: Plan) -> None:
        self.followers: dict[str, Follower] = {}
        self.hooks = Announcements(state_dir, plan.sends_for)
        self.elsewhere: dict[str, str] = {}  # sessions that another process follows, with their paths
        self.failed = False
        self._context, self._state, self._plan = context, context.state, plan
        self._locks = LockFile(context.state.outbox.folder / "sessions.lock")
        self._files = Changes(context.report, notified=plan.notified)
        self._discovery = Discovery(self._files, plan.only, context.report)
        self._watched: dict[str, int] = {}
        self._owners: dict[str, str] = {}  # the session of each followed file that holds no other
        self._excluded: dict[str, ConfigFile] = {}  # by session, since finding out takes a whole reading
        self._pending: set[str] = set()
        self._resting: dict[str, float] = {}
        self._retry_at = self._tidy_at = 0.0

    def close(self) -> None:
        self._files.close()
        self._locks.close()

    def withdraw_excluded(self) -> None:
        """Before sending starts, since a rule may have come while spans waited."""
        for name in self._state.outbox.streams():
            paths, rules = sorted(self._state.paths(name)), [self._plan.projects]
            with suppress(OtelbridgeError, OtherDestination):
                rules.append(self._plan.settings_for(self._hook_settings(name, paths)).projects)
            if rules := [projects for projects in rules if projects.has_rules]:
                sessions = [it for it in self._discovery.sessions(paths, anywhere=True) if it.key == name]
                if not all(
                    was_allowed(self._state.outbox, name, projects)
                    and all(is_allowed(session, projects) for session in sessions)
                    for projects in rules
                ):
                    self._state.withdraw(name)

    def step(self, wait: float) -> None:
        """Deal with all that has changed, after waiting up to `wait` seconds for a notification."""
        watched = self._watched
        if looks_further := time.monotonic() >= self._retry_at:
            self._look_further()
        changed = self._files.changes([path for it in self.followers.values() for path in it.busy], wait)
        self._pending |= changed if watched is self._watched else self._not_past(changed)
        # A hook runs before the records that follow it are written, so it is heard after the look.
        self._hear_hooks()
        self._read_pending()
        for follower in list(self.followers.values()):
            if checkpoint := self._due(follower):
                self._read_on(follower, () if checkpoint == "caught up" else list(follower.by_path))
        if looks_further:
            self._remake_damaged()
        self._drop_spent_announcements()

    # Finding work

    def _look_further(self) -> None:
        self._retry_at = time.monotonic() + _RETRY_SECONDS
        if (watched := self._plan.watched()) != self._watched:
            self._watched = watched
            folders = list(filter(os.path.isdir, watched))
            self._files.watch_folders(folders)
            for path in watched.keys() - folders:
                self._files.name(path)
        for session in list(self.elsewhere):
            if self._locks.take(_slot(session)):
                self._locks.release(_slot(session))
                self._ask_for(self.elsewhere.pop(session))
        followed = (path for follower in self.followers.values() for path in follower.by_path)
        self._files.keep_named({*self._watched, *followed, *self._pending, *self.hooks.ours})
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + 86_400
            self._state.forget_deleted(time.time())
            self.hooks.remove_old(time.time())
            self._resume()

    def _resume(self) -> None:
        for session, unfinished in self._state.read_all("unfinished", Unfinished).items():
            path = os.fsdecode(unfinished.path)
            if session in self.followers or not (unfinished.hooked or self._files.covers(path)):
                continue
            if Path(path).is_file():
                self._ask_for(path)
            else:
                self._context.report(f"{path} was deleted or moved before its session was closed")
                self._state.store(session, {key("unfinished", session): None})

    def _remake_damaged(self) -> None:
        """Reading a session again gives the spans of a batch that was damaged on disk."""
        for damage in self._state.outbox.damage():
            name = damage.stream
            paths = self._state.paths(name)
            try:
                self._plan.settings_for(self._hook_settings(name, sorted(paths)))
            except (OtherDestination, SettingError):
                continue  # its own follower will
            if name not in self.followers and not self._locks.take(_slot(name)):
                continue
            for path in paths:
                self._ask_for(path)
            for session in self._discovery.sessions(sorted(paths)):
                if session.key == name:
                    self._follow(session, afresh=True)
            if name not in self.followers:
                self._drop(name)
            lost = self._state.outbox.close_damage(damage)
            self._context.report(damage.message(lost))
            self.failed |= lost > 0

    def _ask_for(self, path: str) -> None:
        self._pending.add(path)
        if not self._files.covers(path):
            self._files.name(path)

    def _not_past(self, paths: set[str]) -> set[str]:
        read = self._state.read_all("file", Stamp)
        stamps, lacking = self._files.stamps, self._state.paths_lacking(self._plan.signals)
        return {
            path
            for path in paths
            if (stamp := max(stamps.get(path, ()), stamps.get(f"{path}-wal", ())))
            and (
                ((storable(path) not in read or path in lacking) and stamp[0] >= self._since(path))
                or stamp != read.get(storable(path), stamp)
            )
        }

    def _since(self, path: str) -> int:
        return min((since for folder, since in self._watched.items() if is_within(path, folder)), default=0)

    def _hear_hooks(self) -> None:
        for path in self.hooks.refresh():
            follower = self.followers.get(self._owners.get(path, ""))
            if follower or path in self.hooks.ours:  # one that has gone to another hook has to be let go
                self._ask_for(path)
            if follower and self._is_outdated(follower):
                self._place(set(), follower, afresh=True)

    def _read_pending(self) -> None:
        started = time.monotonic()
        self._resting = {path: until for path, until in self._resting.items() if until > started}
        due = self._pending - self._resting.keys()
        self._pending -= due
        unplaced = {path for path in due if path not in self._owners and not self._joins_its_session(path)}
        if unplaced:
            self._place(unplaced)
        by_session: dict[str, list[str]] = {}
        for path in due & self._owners.keys():
            by_session.setdefault(self._owners[path], []).append(path)
        for name, paths in by_session.items():
            if follower := self.followers.get(name):
                self._read_on(follower, paths)
        ended = time.monotonic()
        rest = _RESTS * (ended - started) / max(len(due), 1)
        self._resting = {path: ended + rest for path in due if not self._is_plain(path)} | self._resting

    def _is_plain(self, path: str) -> bool:
        follower = self.followers.get(self._owners.get(path, ""))
        return bool(follower and follower.by_path[path][0].is_plain)

    def _joins_its_session(self, path: str) -> bool:
        """A new sub-agent of an open session needs no look at the session's other files."""
        child = self._discovery.lone_sub_agent(path) if self.followers else None
        if child is None:
            return False
        main = self.followers.get(session_key(child.format, child.header.parent_id))
        for follower in [main] if main else self.followers.values():
            if follower.session.format == child.format and child.header.parent_id in follower.header_ids:
                rules = self._plan.projects, follower.settings.projects
                if child.header.id in follower.header_ids or any(
                    it.excludes(child.header.cwd) for it in rules
                ):
                    return False
                with self._guarded(follower.session):
                    follower.add_sub_agent(child)
                    self._discovery.name_relatives(str(follower.session.transcripts[0].path), [child])
                    self._own(follower, [path])
                return path in self._owners
        return False

    def _place(self, paths: set[str], lost: Follower | None = None, *, afresh: bool = False) -> None:
        paths = paths | (lost.by_path.keys() if lost else set())
        found = self._discovery.sessions(sorted(paths))
        if strayed := {path for session in found for path in self._other_files(session)}:
            found = self._discovery.sessions(sorted(paths | strayed))
        # A file that has been emptied says nothing of whose it is.
        sessions = ({lost.key: lost.session} if lost else {}) | {session.key: session for session in found}
        for session in sessions.values():
            self._plan.check()
            if wait := self._wait_for_parent(session):
                main = str(session.transcripts[0].path)
                self._pending.add(main)
                self._resting[main] = time.monotonic() + wait
            else:
                self._follow(session, afresh=afresh)

    def _wait_for_parent(self, session: Session) -> float:
        first, longest = session.transcripts[0], self._plan.timeouts.for_a_parent
        if not first.header.parent_id or str(first.path) in self._watched or session.key in self.followers:
            return 0
        return min(max(changed_at(session) + longest - time.time(), 0), longest)

    def _other_files(self, session: Session) -> set[str]:
        """Files that it has had, and that its format does not lead to: a copy in another folder."""
        return self._state.paths(session.key) - {str(it.path) for it in session.transcripts}

    # Following

    def _read_on(self, follower: Follower, paths: Iterable[str]) -> None:
        if self._hook_settings(follower.key, main_paths(follower.session)) != follower.hook_settings:
            self._place(set(), follower, afresh=True)
            return
        try:
            with self._guarded(follower.session, passing=Rewritten):
                follower.read_on(paths)
                self._settle(follower)
        except Rewritten:
            self._place(set(), follower)

    def _follow(self, session: Session, *, afresh: bool = False) -> None:
        if self._plan.ended and session.key not in self._plan.ended:
            return
        name, announced, known = session.key, self.hooks.of(session), self.followers.get(session.key)
        with self._guarded(session):
            unfinished = self._state.read("unfinished", name, Unfinished)
            hooked = bool(announced or (unfinished and unfinished.hooked))
            hook_settings = self._hook_settings(name, main_paths(session))
            settings = self._plan.settings_for(hook_settings)
            rules = self._plan.projects, settings.projects
            if self._excluded.get(name) == settings.file or not all(is_allowed(session, it) for it in rules):
                if folder_of(session):
                    self._excluded[name] = settings.file
                raise Excluded
            if not settings.wanted_signals:
                self._drop(name, announced)
                self._state.store(name, {key("unfinished", name): None})
                return
            if not known and not self._locks.take(_slot(name)):
                self.elsewhere[name] = str(session.transcripts[0].path)
                return
            self._state.outbox.claim(name)
            if known and not afresh and known.adopt(session):
                follower = known
            else:
                follower = Follower(
                    session, self._context, announced.root_context if announced else self._plan.under
                )
                is_wanted = (
                    afresh or unfinished or follower.has_news or follower.lacks(settings.wanted_signals)
                )
                if not is_wanted or (follower.is_new and not announced and self._is_past(session)):
                    self._drop(name, announced)
                    return
                follower.hooked = hooked
                follower.begin(settings, hook_settings, rules)
            self._disown(name)
            self.followers[name] = follower
            self._own(follower, follower.by_path)
            self._settle(follower)
            if not known and name in self.followers:
                self._plan.on_follow(follower)

    def _is_outdated(self, follower: Follower) -> bool:
        """Whether the session's latest hook, or the file that it names, has other settings."""
        announced = self.hooks.of(follower.session)
        if announced is None:
            return False
        try:
            file = self._plan.settings_for(announced.own_settings).file
        except (OtelbridgeError, OtherDestination):
            return True
        return (announced.own_settings, file) != (follower.hook_settings, follower.settings.file)

    def _is_past(self, session: Session) -> bool:
        """Its records have to tell where its file cannot: one with many sessions, or one that was copied."""
        main = session.transcripts[0]
        is_shared = main.database_key or main.stretches
        was_there = changed_at(session) * 1e9 < self._plan.looked_back_at
        if not (is_shared or was_there) or not (since := self._since(str(main.path))):
            return False
        times = (event.time for some in SessionReader(session, lenient=True).events() for event in some)
        recent = since - 10**9
        latest = 0
        for moment in times:
            if (latest := max(latest, moment)) >= recent:
                return False
        return bool(latest or is_shared)

    def _hook_settings(self, session: str, paths: Iterable[str]) -> bytes:
        if (said := self.hooks.settings_of(paths)) is not None:
            return said
        return (self._state.read("progress", session, Progress) or Progress()).settings

    def _due(self, follower: Follower) -> Checkpoint | None:
        if self._plan.ended:
            return "ended"
        activity, timeouts = follower.activity, self._plan.timeouts
        announced = self.hooks.of(follower.session)
        if announced and announced.ended:
            activity = activity._replace(ended_at=announced.time)
        elif timeouts.once:  # a copy of an old transcript is a new file, and nobody stays to see if it grows
            activity = activity._replace(active_at=min(activity.active_at, follower.engine.latest / 1e9))
        return timeouts.due(activity, time.time())

    def _settle(self, follower: Follower) -> None:
        announced = self.hooks.of(follower.session)
        follower.hooked |= announced is not None
        follower.measure_activity()
        follower.settle(self._due(follower), announced.reason if announced else "")
        # A file that it has let go of now holds another session.
        while follower.let_go:
            self._pending.add(path := follower.let_go.pop())
            self._owners.pop(path, None)
        if follower.engine.is_finished:
            self._drop(follower.key, announced)

    def _own(self, follower: Follower, paths: Iterable[str]) -> None:
        self._owners |= {path: follower.key for path in paths if not follower.by_path[path][0].shares_file}

    def _disown(self, name: str) -> None:
        if follower := self.followers.pop(name, None):
            for path in follower.by_path:
                if self._owners.get(path) == name:
                    del self._owners[path]

    def _drop(self, name: str, announced: Announcement | None = None) -> None:
        # Any other stays a while: its hook may have come before the records.
        if announced and announced.ended:
            announced.remove()
        self._disown(name)
        self._locks.release(_slot(name))

    def _drop_spent_announcements(self) -> None:
        for path, announced in self.hooks.ours.items():
            if path in self._pending or path in self.elsewhere.values() or path in self.hooks.left_to_others:
                continue
            is_followed = any(path in follower.by_path for follower in self.followers.values())
            if not announced.ended if is_followed else announced.has_expired:
                announced.remove()

    @contextmanager
    def _guarded(self, session: Session, passing: type[Exception] = Stopped) -> Iterator[None]:
        """A fault in one session must not cost the others."""
        path, announced = str(session.transcripts[0].path), self.hooks.of(session)
        try:
            yield
        except (StorageError, Stopped, passing):
            raise
        except Rewritten:  # in the middle of the work
            self._drop(session.key)
            self._ask_for(path)
        except Excluded:
            self._drop(session.key, announced)
            self._state.withdraw(session.key)
        except OtherDestination:
            self._drop(session.key)
        except SettingError as error:  # its announcement stays, for whoever can send it
            self._context.report(f"{path} is left for a later follower or `otelbridge watch`: {error}")
            self.hooks.left_to_others[path] = announced.time if announced else 0
            self.failed = True
            self._drop(session.key)
        except Exception as error:
            known = isinstance(error, OtelbridgeError)
            self._context.report(
                str(error) if known else f"{path}: cannot follow it ({type(error).__name__})"
            )
            self.failed = True
            self._drop(session.key, announced)


def _slot(session: str) -> int:
    return crc32(session.encode(errors="replace")) >> 1
