"""`otelbridge install` and `uninstall`."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.flags import (
    ALIASES,
    content_flag,
    destination_flags,
    signal_flags,
    stacked,
    state_dir_flag,
    trace_per_flag,
    with_settings,
)
from otelbridge.cli.terminal import complain, say
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.words import printable

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.live.hooks.edits import Edit


_EXAMPLES = """\b
Examples:
  otelbridge install claude-code --endpoint localhost:4317
  otelbridge install codex --project --dry-run
  otelbridge install systemd > ~/.config/systemd/user/otelbridge.service
"""

_shared_flags = stacked(
    click.argument("agent"),
    click.option("--project", is_flag=True, help="For the project in this folder, not for all of yours."),
    click.option("--dry-run", is_flag=True, help="Show the change without making it."),
)


@click.command(epilog=_EXAMPLES)
@_shared_flags
@destination_flags
@signal_flags
@content_flag
@trace_per_flag
@state_dir_flag
@with_settings
def install(settings: Settings, agent: str, project: bool, dry_run: bool, state_dir: Path) -> None:
    """Have an agent's sessions sent as they happen.

    AGENT is claude-code, codex or gemini, whose hooks are then set. For any other agent, or for all at
    once, name systemd, launchd or schtasks: that prints a service that runs `otelbridge watch`. The
    destination is saved in the configuration file, since hooks and services lack your shell's variables.
    """
    from otelbridge.live.hooks.agents import (
        AGENTS,
        edit_hooks,
        our_hooks,
        read_settings,
        shell_line,
        why_ignored,
    )
    from otelbridge.live.hooks.saved_settings import edit_config
    from otelbridge.live.hooks.services import STEPS, service

    name = _resolved(agent, project)
    settings = replace(settings, may_be_new=True)
    config = edit_config(settings)
    arguments = _place_flags(settings, state_dir, has_config=bool(config.after))
    if name in STEPS:
        _carry_out([config], dry_run, out=False)
        click.echo(service(name, _command("watch", arguments), os.environ), nl=False)
        say(f"Next: save that as {STEPS[name][0]}, and run: {STEPS[name][1]}")
        return
    hooked, line = AGENTS[name], shell_line(_command("hook", arguments), name)
    path = hooked.settings_file(Path.cwd() if project else None, os.environ)
    try:
        hooks = edit_hooks(path, hooked, line)
    except OtelbridgeError:
        say("To add the hooks by hand, merge this into the agent's settings:")
        click.echo(json.dumps({"hooks": our_hooks(hooked, line)}, indent=2))
        raise
    if not _carry_out([config, hooks], dry_run):
        say(f"{hooked.title}'s hooks are already in {path}")
    if cause := why_ignored(name, read_settings(path)):
        complain(f"{path}: {cause}; no hook runs until you remove it")
    if not dry_run:
        flags: dict[str, Any] = dict.fromkeys(("endpoint", "protocol", "metrics_endpoint", "logs_endpoint"))
        saved = replace(settings, headers=(), **flags).for_hooks()
        for signal in saved.chosen_signals[0]:
            place, what = saved.destination_of(signal), "Sessions" if signal == "traces" else signal.title()
            say(
                f"{what} go to {place}"
                + ("." if place.given else ", the default; --endpoint URL changes it.")
            )
        say(f"Next: {hooked.advice} `otelbridge doctor` checks it all.")


@click.command(epilog="\b\nExample:\n  otelbridge uninstall claude-code --dry-run")
@_shared_flags
def uninstall(agent: str, project: bool, dry_run: bool) -> None:
    """Take otelbridge's hooks out of an agent's settings, and leave the rest as it is."""
    from otelbridge.live.hooks.agents import AGENTS, edit_hooks
    from otelbridge.live.hooks.services import STEPS

    name = _resolved(agent, project)
    if name in STEPS:
        say(f"Run `{STEPS[name][2]}`, and remove {STEPS[name][0]}")
        return
    path = AGENTS[name].settings_file(Path.cwd() if project else None, os.environ)
    if not _carry_out([edit_hooks(path, AGENTS[name], None)], dry_run):
        say(f"No otelbridge hooks in {path}" + ("" if project else "; for a project's, add --project"))


def _resolved(agent: str, project: bool) -> str:
    """An agent with hooks, or else a service manager."""
    from otelbridge.formats import format_names
    from otelbridge.live.hooks.agents import AGENTS
    from otelbridge.live.hooks.services import STEPS

    name = ALIASES.get(agent, agent)
    if name in AGENTS:
        return name
    if name not in (*STEPS, *format_names()):
        raise SettingError(f"unknown agent {agent!r}; choose from {', '.join([*AGENTS, *STEPS])}")
    if project:
        raise SettingError(
            "--project is for hooks; for a service, list the projects in the configuration file"
        )
    if name in STEPS:
        return name
    say(f"{name} has no command hooks, so it is followed by a service that runs `otelbridge watch`.")
    return {"darwin": "launchd", "win32": "schtasks"}.get(sys.platform, "systemd")


def _command(name: str, arguments: list[str]) -> list[str]:
    """It needs no PATH, and -P keeps a project's own modules from being imported."""
    return [sys.executable, "-P", "-m", "otelbridge", name, *arguments]


def _place_flags(settings: Settings, state_dir: Path, *, has_config: bool) -> list[str]:
    """Places that a flag or a variable has moved."""
    flags, home = [], Path.home()
    if state_dir.absolute() != home / ".local" / "state" / "otelbridge":
        flags += ["--state-dir", str(state_dir.absolute())]
    if has_config and settings.path != home / ".config" / "otelbridge" / "config.toml":
        flags += ["--config", str(settings.path)]
    return flags


def _carry_out(edits: Iterable[Edit], dry_run: bool, *, out: bool = True) -> bool:
    """False if there was nothing to do."""
    needed = [edit for edit in edits if edit.before != edit.after]
    for edit in needed:
        if dry_run:
            for line in edit.diff():
                click.echo(_without_secrets(line), err=not out)
        else:
            edit.apply()
            say(f"{'Removed' if not edit.after else 'Changed' if edit.before else 'Wrote'} {edit.path}")
    if needed and dry_run:
        say("Nothing was changed.")
    return bool(needed)


def _without_secrets(line: str) -> str:
    from otelbridge.redaction import REDACTED, Redactor

    if re.match(r".\s*[\w\"'.-]+\s*=", line) and not re.match(
        r".\s*(\w*protocol|content|trace_per|span_names|backend|signals)\b", line
    ):
        # Of the configuration file, a header's value or an endpoint's query may be a credential.
        is_endpoint = re.match(r".\s*\w*endpoint\b", line)
        line = re.sub(r"(?<=\?)[^\"']+|(?<=//)[^/]*(?=@)" if is_endpoint else r"(?<== ).+", REDACTED, line)
    return printable(Redactor().redact(line))
