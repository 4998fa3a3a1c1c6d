"""What `doctor` finds. A check that fails never keeps the others from running."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from otelbridge.config import MACHINE_VARIABLE, Settings
from otelbridge.config_file import read_text
from otelbridge.engine.timeouts import Timeouts
from otelbridge.errors import OtelbridgeError
from otelbridge.export.batch import Batch
from otelbridge.export.exporter import ONE_ATTEMPT, DeliveryError, Fault
from otelbridge.export.outbox import Backlog, Outbox
from otelbridge.export.outbox_schema import FILE_NAME
from otelbridge.export.settings import FILE, resource_attributes
from otelbridge.export.signals import SIGNALS, Signal, amount
from otelbridge.inputs.allowed import is_allowed
from otelbridge.inputs.homes import agent_folders
from otelbridge.inputs.reading import SessionReader
from otelbridge.inputs.recency import changed_at
from otelbridge.inputs.sessions import Finder, Session
from otelbridge.live.hooks.agents import AGENTS, installed, read_settings, why_ignored
from otelbridge.live.hooks.presence import FAILURE, LOG
from otelbridge.live.watch.state import Unfinished, read_all
from otelbridge.outboxes import folder_of, outboxes_in
from otelbridge.storage.database import StorageError
from otelbridge.storage.locks import LockFile
from otelbridge.words import counted, duration

_RECENT_SECONDS, _MOST_READ = 86_400, 20  # the sessions that are read to learn their state
_LOW_DISK_BYTES = 50 * 2**20
_LATE_SECONDS = 60
_CLAUDE_SWITCH = "CLAUDE_CODE_ENABLE_TELEMETRY"
_CLAUDE_ON_LINUX = "/etc/claude-code/managed-settings.json"
_CLAUDE_MANAGED = {
    "darwin": "/Library/Application Support/ClaudeCode/managed-settings.json",
    "win32": "C:/Program Files/ClaudeCode/managed-settings.json",
}
_REMEDIES = {
    Fault.RETRYABLE: "start the backend, or name another with `endpoint` in the configuration file",
    Fault.CREDENTIALS: "set `headers` or `headers_command` in the configuration file",
    Fault.ENDPOINT: "correct `endpoint` or `protocol`",
    Fault.REFUSED: "see the backend's own log",
}


class Finding(NamedTuple):
    subject: str
    text: str
    remedy: str = ""  # only a problem has one


def checkup(settings: Settings, state_dir: Path) -> Iterator[tuple[str, Iterator[Finding]]]:
    try:
        _ = settings.destination, settings.target, settings.options, settings.resource, settings.temporality
    except OtelbridgeError as error:
        yield "Settings", iter([Finding("settings", str(error), "correct it; nothing is sent until then")])
        settings = Settings(Path(os.devnull), environ={MACHINE_VARIABLE: os.devnull})
    else:
        yield "Settings", _settings(settings, state_dir)
        yield "Endpoint", _guarded(lambda: _endpoint(settings))
    yield "Sessions", _guarded(lambda: _sessions(settings))
    yield "Hooks", _hooks(settings)
    yield "Other telemetry", _guarded(_other_telemetry)
    yield "Outbox", _guarded(lambda: _outbox(settings, state_dir))


def _guarded(check: Callable[[], Iterator[Finding]], subject: str = "") -> Iterator[Finding]:
    try:
        yield from check()
    except OtelbridgeError as error:
        yield Finding(subject, str(error), "correct that, and run doctor again")
    except OSError as error:
        yield Finding(subject, f"{error.filename}: {error.strerror}", "check its owner and permissions")


def _settings(settings: Settings, state_dir: Path) -> Iterator[Finding]:
    destination, file = settings.destination, settings.file

    def source_of(name: str, source: str = FILE) -> str:
        is_machines = source == FILE and settings.file_with(name) != settings.path
        return "the machine's file" if is_machines else source

    def shown(name: str, value: object) -> Finding:
        return Finding(name, f"{value} ({source_of(name, destination.sources[name])})")

    yield Finding("file", f"{settings.path}{'' if settings.path.exists() else ' (not there)'}")
    if settings.machine_path.exists():
        yield Finding("machine's file", str(settings.machine_path))
    yield Finding("state", str(state_dir))
    signals, source = settings.chosen_signals
    yield Finding("signals", f"{', '.join(signals)} ({source_of('signals', source)})")
    for signal in signals:
        if switch := settings.switched_off(signal):
            yield Finding(signal, f"turned off by {switch}", "unset it, if they are to be sent")
        elif signal != "traces":
            yield Finding(f"{signal}_endpoint", str(settings.destination_of(signal)))
    if "metrics" in signals:
        yield Finding("temporality", "{} ({})".format(*settings.choice("metrics_temporality")))
    yield shown("endpoint", destination.url)
    yield shown("protocol", destination.protocol)
    yield shown("headers", ", ".join(f"{name}=***" for name, _ in destination.headers) or "none")
    yield shown("timeout", f"{destination.timeout:g} s")
    yield shown("compression", "gzip" if destination.gzip else "none")
    for name in ("certificate", "client_certificate", "client_key"):
        if path := getattr(destination, name):
            yield shown(name, path)
    if destination.proxy:
        yield Finding("proxy", f"{destination.proxy.host}:{destination.proxy.port} (the proxy variables)")
    for choice in ("content", "trace_per", "span_names", "backend"):
        value, source = settings.choice(choice)
        yield Finding(choice, f"{value} ({source_of(choice, source)})")
    own = {
        "headers_command": settings.headers_command() and f"{settings.headers_command()[0]} ...",
        "include": ", ".join(file.include),
        "exclude": ", ".join(file.exclude),
        "redact": file.redact and counted(len(file.redact), "pattern"),
        "prices": file.prices,
        "home_relative_paths": file.home_relative_paths and "true",
        "export_paths": not file.export_paths and "false",
        "project_in_name": file.project_in_name and "true",
        "identify_user": file.identify_user and "true",
        "stale_after": file.stale_after != type(file)().stale_after and f"{file.stale_after:g} s",
    }
    yield from (Finding(name, f"{text} ({source_of(name)})") for name, text in own.items() if text)
    for name, value in settings.resource.items():
        source = (
            "the environment" if name in resource_attributes(settings.environ) else "the configuration file"
        )
        yield Finding("resource", f"{settings.options.redactor.redact(f'{name}={value}')} ({source})")


def _endpoint(settings: Settings) -> Iterator[Finding]:
    for signal in settings.wanted_signals:
        started = time.monotonic_ns()
        try:
            with settings.open_exporter(ONE_ATTEMPT, signal) as exporter:
                exporter.send(Batch(b"", 0, signal))
        except DeliveryError as error:
            yield Finding("try", str(error), _REMEDIES[error.fault])
        else:
            took = duration(time.monotonic_ns() - started)
            yield Finding("try", f"{exporter} took an empty request in {took}")


def _other_telemetry() -> Iterator[Finding]:
    """It is no fault to have both, as long as nobody adds them up."""
    claude, here = AGENTS["claude-code"], Path.cwd()
    files = [claude.settings_file(None, os.environ), here / claude.folder / claude.user_file]
    files += claude.settings_file(here, os.environ), Path(_CLAUDE_MANAGED.get(sys.platform, _CLAUDE_ON_LINUX))
    value, source = os.environ.get(_CLAUDE_SWITCH), "the environment"
    for path in files:
        with contextlib.suppress(OtelbridgeError, LookupError, TypeError):  # "Hooks" tells of a bad file
            value, source = read_settings(path)["env"][_CLAUDE_SWITCH], str(path)
    if str(value).lower() not in ("1", "true", "yes", "on"):
        yield Finding("none", "Claude Code's own telemetry is off")
        return
    yield Finding(
        "claude-code",
        f"its own telemetry is on too ({_CLAUDE_SWITCH}, in {source}), so a backend that gets both has "
        "its tokens twice. Turn that off, or never add its claude_code.* numbers to otelbridge's.",
    )


def _sessions(settings: Settings) -> Iterator[Finding]:
    folders = agent_folders(os.environ, Path.home(), Path.cwd())
    if not folders:
        yield Finding("none", "no agent has sessions on this machine yet")
    for name, places in folders.items():
        finder = Finder(name)
        for place in places:
            finder.add(place)
        sessions = sorted(finder.sessions(), key=changed_at, reverse=True)
        allowed = [session for session in sessions if is_allowed(session, settings.projects)]
        left_out = f", {len(sessions) - len(allowed):,} left out" if len(allowed) < len(sessions) else ""
        where = str(places[0]) + (f" and {counted(len(places) - 1, 'more place')}" if places[1:] else "")
        yield Finding(name, f"{counted(len(sessions), 'session')}{left_out}, in {where}")
        for session in allowed[:_MOST_READ]:
            if time.time() - changed_at(session) < _RECENT_SECONDS:
                yield from _guarded(lambda session=session: _state_of(session, settings))  # type: ignore[misc]
        for problem in [problem for problem in finder.problems if not problem.startswith(_own(places))][:5]:
            yield Finding("", problem, "check its owner and permissions")


def _own(places: list[Path]) -> tuple[str, ...]:
    """An agent's folder may well be empty."""
    return tuple(f"{place}: no" for place in places)


def _state_of(session: Session, settings: Settings) -> Iterator[Finding]:
    last = [spans[-1] for _, spans in SessionReader(session).spans(settings.options) if spans]
    if not last or not (facts := last[-1].session):
        return
    root = last[-1]
    if facts.is_stale or facts.phase == "active" or time.time() - root.end / 1e9 < settings.file.stale_after:
        state, folder = "stale" if facts.is_stale else facts.phase, facts.folder or "an unknown folder"
        yield Finding("", f"{state}: {session.id} in {folder}, last heard {_ago(root.end / 1e9)}")


def _hooks(settings: Settings) -> Iterator[Finding]:
    found = False
    for name, agent in AGENTS.items():
        for project in (None, Path.cwd()):
            path = agent.settings_file(project, os.environ)
            if project is None or path != agent.settings_file(None, os.environ):
                install = f"run `otelbridge install {name}{' --project' if project else ''}`"
                for finding in _guarded(lambda: _hooks_in(path, name, install), name):  # noqa: B023
                    found = True
                    yield finding
    source = settings.destination.sources["endpoint"]
    if not found:
        yield Finding("none", "`otelbridge install AGENT` adds them; `otelbridge watch` needs none")
    elif source.startswith("OTEL_") and not settings.file.endpoint:
        text = f"only {source} names the endpoint, and hooks may not get it"
        yield Finding("endpoint", text, "run `otelbridge install AGENT` again, which saves it")
    elif settings.file.endpoint and not settings.file_applies():
        yield Finding("endpoint", "hooks send to the configuration file's endpoint, not to the one above")


def _hooks_in(path: Path, name: str, install: str) -> Iterator[Finding]:
    commands = installed(path)
    if not commands:
        return
    settings, program = read_settings(path), _program(next(iter(commands.values())))
    if missing := [event for event in AGENTS[name].events if event not in commands]:
        yield Finding(name, f"{path} has no hook for {', '.join(missing)}", install)
    elif not shutil.which(program):
        yield Finding(name, f"the hooks in {path} run {program}, which is not there", install)
    elif settings.get("disableAllHooks") or settings.get("hooksConfig") == {"enabled": False}:
        yield Finding(name, f"{path} turns all hooks off", "turn them on there, or use `otelbridge watch`")
    elif cause := why_ignored(name, settings):
        yield Finding(name, f"{path}: {cause}", "remove that key")
    elif name == "codex" and (problem := _codex_problem(path)):
        yield problem
    else:
        yield Finding(name, f"in {path}")


def _program(command: str) -> str:
    try:
        return shlex.split(command.removeprefix("& "))[0]
    except ValueError:
        return command


def _codex_problem(hooks: Path) -> Finding | None:
    path = AGENTS["codex"].settings_file(None, os.environ).with_name("config.toml")
    text = read_text(path, missing_ok=True)
    try:
        config = tomllib.loads(text)
        if config.get("features", {}).get("hooks") is False:
            return Finding("codex", f"{path} turns all hooks off", "remove `hooks = false` under [features]")
        trusted = [
            key for key, state in config.get("hooks", {}).get("state", {}).items() if "trusted_hash" in state
        ]
    except (ValueError, AttributeError, TypeError):
        return None  # Codex will say so itself
    if any(key.startswith((f"{hooks}:", f"{hooks.resolve()}:")) for key in trusted):
        return None
    return Finding(
        "codex", f"the hooks in {hooks} are not trusted yet", "start codex, type /hooks, and trust them"
    )


def _outbox(settings: Settings, state_dir: Path) -> Iterator[Finding]:
    nearest = next(folder for folder in (state_dir, *state_dir.absolute().parents) if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        yield Finding("state", f"cannot write in {nearest}", "correct its permissions, or set --state-dir")
        return
    if (free := shutil.disk_usage(nearest).free) < _LOW_DISK_BYTES:
        yield Finding(
            "disk", f"only {free >> 20} MiB free at {nearest}", "make room; reading waits meanwhile"
        )
    if (failure := state_dir / FAILURE).exists():
        text = f"the last hook's follower stopped: {failure.read_text('utf-8', 'replace')}"
        yield Finding("follower", text, f"correct that; the next hook tries again (see {state_dir / LOG})")
    if not (outboxes := outboxes_in(state_dir)):
        yield Finding("empty", "neither watch nor a hook has run with this state folder")
        return
    followers = list(filter(_is_held, state_dir.glob("follower*.lock")))
    pids = ", ".join(read_text(lock.with_suffix(".pid"), missing_ok=True) for lock in followers)
    yield Finding("follower", f"running, as process {pids}" if followers else "not running")
    own = folder_of(state_dir, settings)
    for folder, owner in outboxes.items():
        if owner and (folder != own or len(outboxes) > 1):
            yield Finding("destination", f"{owner.label}, in {folder}")
        try:
            for finding in _contents(folder, settings, running=bool(followers)):
                if finding.remedy and owner and folder != own:
                    other = f", with that destination's settings, or delete {folder / FILE_NAME}"
                    finding = finding._replace(remedy=finding.remedy + other)
                yield finding
        except StorageError as error:
            yield Finding(
                "file", f"{folder}: the outbox is damaged ({error})", "run `otelbridge watch --once`"
            )


def _is_held(lock_path: Path) -> bool:
    with LockFile(lock_path) as lock:
        return not lock.take()


def _contents(folder: Path, settings: Settings, *, running: bool) -> Iterator[Finding]:
    with Outbox(folder, read_only=True) as outbox:
        backlogs = {signal: outbox.backlog(signal) for signal in SIGNALS}
        unfinished = read_all(outbox, "unfinished", Unfinished)
    for signal, backlog in backlogs.items():
        if signal in settings.wanted_signals or backlog.waiting or backlog.set_aside:
            yield from _backlog(backlog, signal, settings, running=running)
    timeouts = Timeouts(settings.file.stale_after)
    stale = sum(time.time() - it.active_at > timeouts.limit(working=it.working) for it in unfinished.values())
    if unfinished:
        remedy = "run `otelbridge watch --once` to close them" if stale and not running else ""
        yield Finding("open", f"{counted(len(unfinished), 'session')}, {stale:,} of them stale", remedy)


def _backlog(backlog: Backlog, signal: Signal, settings: Settings, *, running: bool) -> Iterator[Finding]:
    last = f", the last {_ago(backlog.accepted_at)}" if backlog.accepted else ""
    yield Finding("sent", f"{amount(backlog.accepted, signal)}{last}")
    remedy = "mend the endpoint; they leave by themselves" if running else "run `otelbridge watch --once`"
    if backlog.waiting:
        size = f"{backlog.bytes / 2**20:.1f} of {settings.file.outbox_mib:g} MiB"
        text = f"{amount(backlog.waiting, signal)} ({size}), the oldest queued {_ago(backlog.oldest)}"
        late = backlog.problem or not running or time.time() - backlog.oldest > _LATE_SECONDS
        yield Finding(
            "waiting", text + (f": {backlog.problem}" if backlog.problem else ""), remedy if late else ""
        )
    else:
        yield Finding("waiting", "nothing")
    for reason, spans in backlog.set_aside.items():
        remedy = "mend the cause, then run `otelbridge watch --once --retry-refused`"
        yield Finding("set aside", f"{amount(spans, signal)}: {reason}", remedy)
    if backlog.lost:
        yield Finding("refused", f"{amount(backlog.lost, signal)} in all, which `replay` can send again")


def _ago(moment: float) -> str:
    seconds = max(time.time() - moment, 1)
    return (
        f"{seconds // 86_400:.0f} days ago"
        if seconds > 172_800
        else f"{duration(round(seconds) * 10**9)} ago"
    )
