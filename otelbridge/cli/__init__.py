"""The command line. Each command is a module, imported only when it is run."""

from __future__ import annotations

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from otelbridge import __version__
from otelbridge.cli.terminal import complain
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.inputs.prices import keep_list_prices

# Name to its module here and its line in `--help`, which must not have to import them all.
_COMMANDS = {
    "sessions": ("history", "List your sessions, or search them."),
    "usage": ("history", "Add up tokens and cost by day, project, model and more."),
    "blame": ("history", "Show which sessions touched a file, host, port or commit."),
    "show": ("show", "Read a session: what it said, what it changed, and what it is doing now."),
    "replay": ("replay", "Send recorded sessions to a backend or a file, or draw them."),
    "watch": ("watch", "Follow running sessions, and send their spans as they happen."),
    "run": ("run", "Run an agent, and see what each of its calls really does."),
    "serve": ("serve", "Take transcripts from an OpenTelemetry Collector, and send traces."),
    "install": ("install", "Add otelbridge to an agent's hooks, or print a service for watch."),
    "uninstall": ("install", "Take otelbridge out of an agent's hooks."),
    "hook": ("watch", "What an agent calls, once installed."),
    "doctor": ("doctor", "Check agents, settings, the endpoint and the backlog."),
    "config": ("configs", "Print a configuration for Jaeger, Tempo, Prometheus, Grafana or a Collector."),
    "report": ("report", "Show what went wrong in a session, what it cost and what it touched."),
    "check": ("check", "Fail a CI job if a session attempted something risky, or cost too much."),
    "forget": ("history", "Remove sessions from the history index."),
}

_EXAMPLES = """\b
Examples:
  otelbridge usage --by project    see what your agents have cost
  otelbridge replay --sample       see what a session looks like
  otelbridge replay --last         send your latest to Jaeger on this machine
  otelbridge show --follow         see what your agent is doing now
  otelbridge report --last         see what went wrong, and what it cost
  otelbridge install claude-code   send every session as it happens
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OtelbridgeError as error:
            complain(str(error))
            ctx.exit(2 if isinstance(error, SettingError) else 1)
        except KeyboardInterrupt:
            complain("interrupted")
            ctx.exit(130)


@click.group(
    cls=_Commands,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, "--version")
def otelbridge() -> None:
    """Show coding agents' sessions as OpenTelemetry traces, with exact counts and side effects."""
    # Windows gives a pipe or a file a code page that lacks most letters.
    for stream in (sys.stdout, sys.stderr) if "PYTHONIOENCODING" not in os.environ else ():
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    keep_list_prices()
