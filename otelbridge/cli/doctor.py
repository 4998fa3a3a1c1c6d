"""`otelbridge doctor`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge import __version__
from otelbridge.cli.flags import (
    content_flag,
    destination_flags,
    signal_flags,
    state_dir_flag,
    trace_per_flag,
    with_settings,
)
from otelbridge.words import counted, printable

if TYPE_CHECKING:
    from otelbridge.config import Settings

_EXAMPLES = """\b
Examples:
  otelbridge doctor
  otelbridge doctor --endpoint https://otel.example.com
"""


@click.command(epilog=_EXAMPLES)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON object.")
@destination_flags
@signal_flags
@content_flag
@trace_per_flag
@state_dir_flag
@with_settings
def doctor(settings: Settings, state_dir: Path, as_json: bool) -> None:
    """Check agents, hooks, settings, the endpoint and the backlog, and say what to do about each problem.

    The endpoint is tried with an empty request. Secrets are not shown. Exits 1 if there is a problem.
    """
    from otelbridge.cli.diagnosis import checkup

    if as_json:
        rows = [
            {
                "section": title,
                "subject": it.subject,
                "text": it.text,
                "ok": not it.remedy,
                "remedy": it.remedy,
            }
            for title, findings in checkup(settings, state_dir)
            for it in findings
        ]
        problems = sum(not row["ok"] for row in rows)
        summary = {"version": 1, "otelbridge": __version__, "ok": not problems, "problems": problems}
        click.echo(json.dumps(summary | {"findings": rows}, indent=2))
        sys.exit(1 if problems else 0)
    problems = 0
    for title, findings in checkup(settings, state_dir):
        click.secho(title, bold=True)
        for finding in findings:
            label = click.style("PROBLEM ", fg="red", bold=True) if finding.remedy else ""
            click.echo(f"  {printable(finding.subject):<18} {label}{printable(finding.text)}")
            if finding.remedy:
                problems += 1
                click.echo(f"  {'':<18} To do: {printable(finding.remedy)}")
        click.echo()
    click.echo(f"{counted(problems, 'problem')}." if problems else "No problems.")
    sys.exit(1 if problems else 0)
