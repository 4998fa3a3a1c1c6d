"""`otelbridge watch`, and the part of `otelbridge hook` that runs detached."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import (
    as_start,
    content_flag,
    destination_flags,
    in_seconds,
    lenient_flag,
    output_flag,
    prices_flag,
    retry_refused_flag,
    signal_flags,
    state_dir_flag,
    trace_per_flag,
    with_settings,
)
from otelbridge.cli.switches import is_switched_off
from otelbridge.cli.terminal import complain, say
from otelbridge.errors import OtelbridgeError
from otelbridge.export.signals import amounts
from otelbridge.storage.paths import canonical
from otelbridge.words import counted

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.export.outbox import Outbox
    from otelbridge.live.watch.follower import Follower
    from otelbridge.live.watch.runner import Run


_EXAMPLES = """\b
Examples:
  otelbridge watch                            every agent on this machine, from now on
  otelbridge watch --endpoint localhost:4317
  otelbridge watch --since 30d                the last 30 days, and from then on
  otelbridge watch --from-start --once        send all the past, then exit
  otelbridge watch session.jsonl              one session and its sub-agents
"""


@click.command(epilog=_EXAMPLES)
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[PATH]...")
@click.option("--from-start", is_flag=True, help="Also send the sessions that were there before.")
@click.option(
    "--since", metavar="WHEN", callback=as_start, help="Also send those active since 12h, 30d or 2026-03-09."
)
@click.option("--once", is_flag=True, help="Catch up, send what waits, and exit.")
@click.option(
    "--stale-after",
    metavar="TIME",
    callback=in_seconds,
    help="Close a session that is this quiet. Default: 10m.",
)
@retry_refused_flag
@click.option("--format", metavar="NAME", help="Follow only this format.")
@lenient_flag
@destination_flags
@signal_flags
@output_flag
@content_flag
@prices_flag
@trace_per_flag
@state_dir_flag
@with_settings
def watch(
    settings: Settings,
    paths: tuple[Path, ...],
    from_start: bool,
    since: int,
    once: bool,
    stale_after: float | None,
    retry_refused: bool,
    format: str | None,
    lenient: bool,
    state_dir: Path,
) -> None:
    """Follow running sessions, and send each span as it settles.

    PATH is a transcript or a folder; by default, the folders of all agents on this machine. A session is
    sent whole as soon as it changes. Sessions that have not changed since watch first ran are left alone.
    Spans wait on disk until the backend has accepted them.
    """
    started = time.time_ns()

    from otelbridge.formats import format_named
    from otelbridge.live.watch.runner import Run
    from otelbridge.live.watch.start_times import watched_since

    if since and from_start:
        raise click.UsageError("--from-start sends all the past, and --since a part: give one of them.")
    if is_switched_off(settings):
        return
    only = format and format_named(format).name
    for path in paths:
        _check(path, only, once=once)
    destination, _ = settings.target, settings.options  # a wrong setting stops us before any change
    named, cwd = list(map(canonical, paths)), Path.cwd()
    asked = 0 if from_start else min(since or started, started)
    _warn_of_age(settings, started - asked)
    begins: list[int] = []

    def prepare(outbox: Outbox) -> tuple[Callable[[], dict[str, int]], int]:
        if retry_refused and not begins:
            say(f"Trying the {amounts(outbox.retry_set_aside())} that had been refused again.")
        begins[:], looked_back_at = watched_since(outbox.folder, named or [""], asked, started, complain)
        return watched, looked_back_at

    def watched() -> dict[str, int]:
        return (
            dict(zip(named, begins, strict=True))
            if named
            else dict.fromkeys(_installed(only, cwd), begins[0])
        )

    run = Run("once" if once else "watch", state_dir, settings, complain, prepare, only, lenient, stale_after)
    if not once:
        run.on_ready = lambda: _introduce(list(watched()), destination, max(begins) == started)
        run.on_follow = partial(_following, settings=settings)
    _run(run)
    if not _conclude(run, destination, is_first=max(begins) == started) and once:
        sys.exit(1)


@click.command()
@destination_flags
@signal_flags
@content_flag
@prices_flag
@trace_per_flag
@state_dir_flag
@with_settings
def hook(settings: Settings, state_dir: Path) -> dict[str, float] | None:
    """What an agent calls, with its hook's JSON on standard input. See `otelbridge install`.

    It prints nothing and always exits 0. A detached process follows the session and sends its spans;
    what that has to say is in hook.log in the state folder, and in `otelbridge doctor`.
    """
    from otelbridge.live.hooks.presence import log
    from otelbridge.live.watch.runner import Run

    os.chdir(state_dir.anchor)  # the project's folder must stay free to be removed or unmounted
    run = Run(
        "hooks", state_dir, settings, partial(log, state_dir), lock_name=click.get_current_context().obj
    )
    _run(run)
    return None if run.stopping or run.is_stuck else run.left_to_others


def _run(run: Run) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: run.stop())
    run()


def _check(path: Path, only: str | None, *, once: bool) -> None:
    """A file that is no transcript yet may become one, but not in time for --once."""
    from otelbridge.inputs.sessions import Finder

    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return
    if not os.path.isfile(path):  # noqa: PTH113
        raise OtelbridgeError(f"{path}: no such file or folder")
    finder = Finder(only)
    finder.add(path)
    for problem in finder.problems:
        if once:
            raise OtelbridgeError(problem)
        complain(f"{problem}; waiting for that to change")


def _warn_of_age(settings: Settings, nanoseconds: int) -> None:
    from otelbridge.spans.dialects import DAYS_TAKEN

    backend = settings.options.dialect.backend
    days = not settings.output and "traces" in settings.wanted_signals and DAYS_TAKEN.get(backend)
    if days and nanoseconds > days * 86_400 * 10**9:
        complain(f"warning: {backend} drops spans over {counted(days, 'day')} old, even after accepting them")


def _installed(only: str | None, cwd: Path) -> list[str]:
    from otelbridge.inputs.homes import agent_folders

    found = agent_folders(os.environ, Path.home(), cwd)
    return [canonical(folder) for name in found if only in (None, name) for folder in found[name]]


def _introduce(folders: list[str], destination: str, is_first: bool) -> None:
    shown = ", ".join(folders[:4]) + (f" and {len(folders) - 4} more" if len(folders) > 4 else "")
    say(f"Watching {shown}" if folders else "Watching for agents; none has sessions on this machine yet")
    say(f"Sending to {destination}. Ctrl-C stops; nothing is lost by stopping.")
    if is_first:
        say("A session is sent whole once it changes. For the earlier ones, add --since 30d or --from-start.")


def _following(follower: Follower, settings: Settings) -> None:
    engine = follower.engine
    trace = settings.link_to(engine.trace_id) or f"trace {engine.trace_id.hex()}"
    say(f"Following {engine.agent_name} session {follower.session.id}: {trace}")


def _conclude(run: Run, destination: str, *, is_first: bool) -> bool:
    """Whether all went out."""
    waiting, accepted = run.waiting, +run.ever_accepted
    if run.mode == "once" and is_first:
        say("The next run sends what changes from now on. For earlier ones, add --since 30d or --from-start.")
    if run.mode == "once" and run.unfinished:
        say(f"{counted(run.unfinished, 'session')} still at work, and left open; --stale-after 0 closes all.")
    summary = f"Sent {amounts(run.accepted)} to {destination}"
    if waiting:
        summary += f"; {amounts(waiting)} kept in {run.state_dir} for the next run"
    elif not run.accepted.total() and accepted:
        summary += f"; nothing is new, and {amounts(accepted)} had gone before"
    elif not run.accepted.total():
        summary += "; none has ever been sent from this state folder"
    say(summary)
    missed = run.mode == "once" and not (accepted or waiting) and _hooks_were_skipped(run.state_dir)
    return not (run.failed or waiting or missed)


def _hooks_were_skipped(state_dir: Path) -> bool:
    """Says so if hooks are installed and none has run. True if their agent has."""
    from otelbridge.live.hooks.agents import AGENTS
    from otelbridge.live.hooks.missing_hooks import silent_hooks

    skipped = False
    for name, agent_has_run in silent_hooks(state_dir, Path.cwd()):
        agent = AGENTS[name]
        since = f", though {agent.title} has, so its session was not sent" if agent_has_run else " yet"
        complain(f"no hook has run{since}. {agent.advice}")
        skipped |= agent_has_run
    if skipped:
        say("To send it now: otelbridge watch --once --from-start")
    return skipped
