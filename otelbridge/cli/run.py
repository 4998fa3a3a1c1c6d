"""`otelbridge run`."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import (
    content_flag,
    destination_flags,
    output_flag,
    prices_flag,
    signal_flags,
    state_dir_flag,
    trace_per_flag,
    with_settings,
)
from otelbridge.cli.inputs import Inputs
from otelbridge.cli.replay import replayer_for, send_or_draw
from otelbridge.cli.switches import is_switched_off
from otelbridge.cli.terminal import complain, say
from otelbridge.errors import OtelbridgeError
from otelbridge.words import counted

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.engine.transcript import Session
    from otelbridge.export.outbox import Outbox
    from otelbridge.observe.recorder import Process
    from otelbridge.replay.batches import Replayer

_MOST_NAMED = 10
_EXAMPLES = """\b
Examples:
  otelbridge run -- claude
  otelbridge run --output spans.json -- codex exec "Fix the failing test"
  otelbridge run --observer poll -- claude      if it needs sudo or a debugger
"""


@click.command(epilog=_EXAMPLES, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--observer",
    type=click.Choice(["strace", "poll"]),
    envvar="OTELBRIDGE_OBSERVER",
    help="Default: strace where it works, else poll, which sees less.",
)
@click.option(
    "--keep-in",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Also keep the observations here. They count for a transcript in the same folder.",
)
@destination_flags
@signal_flags
@output_flag
@content_flag
@prices_flag
@trace_per_flag
@state_dir_flag
@with_settings
def run(
    settings: Settings, command: tuple[str, ...], observer: str | None, keep_in: Path | None, state_dir: Path
) -> None:
    """Run an agent, and see what each of its calls really does.

    Its tool spans get the processes, files, ports and connections that were their own. When COMMAND ends,
    its sessions are sent or written as by `replay`, and the exit code is COMMAND's. `replay`, `report`,
    `show`, `check` and the history use the observations later too.
    """
    from otelbridge.observe.job_control import exit_like
    from otelbridge.observe.running import Run

    replayer = replayer_for(settings)
    if not (program := shutil.which(command[0])):
        complain(f"cannot run {command[0]}: no such command, or it is not executable")
        sys.exit(126 if os.sep in command[0] and os.path.exists(command[0]) else 127)  # noqa: PTH110
    if sys.platform == "win32":  # which finds only .exe files by itself
        command = program, *command[1:]
    observed = Run(settings, _chosen_strace(observer), [keep_in.absolute()] if keep_in else [])
    try:
        outcome = observed(command, lambda cause: complain(f"observing failed: {cause}"))
    except OSError as error:
        complain(f"cannot run {command[0]}: {error.strerror}")
        sys.exit(126)
    try:
        _name_left_running(outcome.left_running)
        if outcome.sessions or not outcome.sent_by_sdk:
            _deliver(outcome.sessions, replayer, settings, state_dir)
    except OtelbridgeError as error:
        complain(f"{error}. To try again: otelbridge replay --last")
    except (click.exceptions.Exit, OSError):
        pass  # it has been said, or the terminal is gone
    exit_like(outcome.code)


def _chosen_strace(observer: str | None) -> str:
    """Its path, or "" to poll."""
    from otelbridge.observe.running import find_strace

    why = ""
    if observer != "poll":
        try:
            strace = find_strace()
        except OtelbridgeError as error:
            if observer:
                raise
            why = f" ({error})"
        else:
            complain(
                "observing with strace. It cannot see into containers or daemons, and sudo and debuggers "
                "will not work; for those, add --observer poll."
            )
            return strace
    complain(
        f"observing by polling{why}. It misses reads, changes outside the project and whatever is brief."
    )
    return ""


def _name_left_running(processes: list[Process]) -> None:
    left = sorted(processes, key=lambda it: not it.ports)
    if left:
        say(f"Left running ({len(left):,}):")
    for it in left[:_MOST_NAMED]:
        ports = f", which listened on {', '.join(it.ports[:_MOST_NAMED])}" if it.ports else ""
        say(f"  pid {it.pid}: {it.command or it.program}{ports}")


def _deliver(sessions: list[Session], replayer: Replayer, settings: Settings, state_dir: Path) -> None:
    from otelbridge.inputs.allowed import is_allowed

    allowed = [session for session in sessions if is_allowed(session, settings.projects)]
    if not sessions:
        complain("the command wrote no session in any agent's folder, so there is nothing to send")
    elif left_out := len(sessions) - len(allowed):
        complain(f"{counted(left_out, 'session')} left out by the projects in {settings.path}")
    if not allowed or is_switched_off(settings):
        return
    if _goes_through_outbox(replayer, settings, state_dir):
        _send_once(allowed, replayer, settings, state_dir)
    else:
        inputs = Inputs(
            tuple(it.id for it in allowed), False, False, 0, 0, "", (), False, None, False, False, 1
        )
        # Standard output is the command's, and may be a record that something else reads.
        with contextlib.redirect_stdout(sys.stdout if settings.output else sys.stderr):
            send_or_draw(inputs, allowed, replayer, settings, state_dir)


def _goes_through_outbox(replayer: Replayer, settings: Settings, state_dir: Path) -> bool:
    """It knows what `watch`, a hook or an earlier run of a resumed session has sent."""
    from otelbridge.export.settings import is_listening
    from otelbridge.outboxes import folder_of

    if settings.output:
        return False
    if folder_of(state_dir, settings):
        return True
    destinations = [settings.destination_of(signal) for signal in replayer.signals]
    # A CI job has no later run, and only a replay says which job it was.
    return not replayer.job and (any(it.given for it in destinations) or is_listening(destinations[0]))


def _send_once(sessions: list[Session], replayer: Replayer, settings: Settings, state_dir: Path) -> None:
    from otelbridge.export.signals import amounts
    from otelbridge.live.session import stored_row
    from otelbridge.live.watch.runner import Run
    from otelbridge.spans.ids import Ids
    from otelbridge.storage.paths import canonical

    paths = {canonical(it.path): 0 for session in sessions for it in session.transcripts[:1]}
    traces: list[bytes] = []

    def prepare(outbox: Outbox) -> tuple[Callable[[], dict[str, int]], int]:
        for session in sessions:
            row = stored_row(outbox, session.key) or replayer.root_context
            traces.append(row.trace_id or Ids(session.id).trace())
        return paths.copy, 0

    keys = {session.key for session in sessions}
    sending = Run("once", state_dir, settings, complain, prepare, ended=keys, under=replayer.root_context)
    sending()
    say(f"Sent {amounts(sending.accepted)} of {counted(len(sessions), 'session')} to {settings.target}")
    if sending.waiting:
        say(f"{amounts(sending.waiting)} wait in {state_dir} for the next run, or `otelbridge watch --once`.")
    for trace_id in dict.fromkeys(traces):
        say(settings.link_to(trace_id) or f"trace {trace_id.hex()}")
