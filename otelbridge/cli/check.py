"""`otelbridge check`."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from otelbridge.cli.flags import content_flag, prices_flag, with_settings
from otelbridge.cli.inputs import Inputs, input_flags
from otelbridge.cli.report import build
from otelbridge.cli.terminal import complain
from otelbridge.effects.risks import RISKS
from otelbridge.errors import OtelbridgeError, SettingError
from otelbridge.export.output import writing
from otelbridge.words import counted, printable

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.report.checking import Charge, Verdict

_EXAMPLES = """\b
Examples:
  otelbridge check --sample --max-cost 0.10
  otelbridge check --last --fail-on high --require-success
  otelbridge check run.jsonl --fail-on upload --fail-on secret_read --max-cost 5 --json

\b
Exit codes: 0 passed, 1 something could not be checked, 2 wrong usage, 3 a rule was broken.
"""


def _in_dollars(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    try:
        amount = None if value is None else float(value.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if amount is not None and not 0 <= amount < math.inf:
        raise click.BadParameter("give US dollars, such as 5 or 0.50")
    return amount


@click.command(epilog=_EXAMPLES)
@input_flags
@click.option(
    "--fail-on",
    type=click.Choice([*RISKS, "high", "any"]),
    metavar="RISK",
    multiple=True,
    help="high, for any risk of high severity (recommended); any, the default if no rule is given; "
    f"or one of {', '.join(RISKS)}. May be repeated.",
)
@click.option("--max-cost", metavar="USD", callback=_in_dollars, help="The budget of all sessions together.")
@click.option(
    "--require-success",
    is_flag=True,
    help="Fail a run that ended on a failure, or ran out of turns or budget.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the verdict as JSON.")
@content_flag
@prices_flag
@with_settings
def check(
    settings: Settings,
    fail_on: tuple[str, ...],
    max_cost: float | None,
    require_success: bool,
    as_json: bool,
    **input_values: Any,
) -> None:
    """Fail if a session attempted something risky, cost too much or ended on a failure.

    This reads a record afterwards. It is no sandbox: it stops nothing, and does not see inside a script.
    A skipped record fails the check unless --lenient is given.
    """
    from otelbridge.report.checking import Verdict

    is_any = "any" in fail_on or (not fail_on and max_cost is None and not require_success)
    rules = [risk for risk in RISKS if is_any or risk in fail_on] + ["high"] * ("high" in fail_on)
    verdict = Verdict(1, False, rules, max_cost, require_success=require_success)
    inputs = Inputs(**input_values)
    _examine(inputs, settings, verdict)
    verdict.passed = not verdict.violations and not verdict.problems
    with writing("standard output"):
        _print(verdict, as_json)
    sys.exit(3 if verdict.violations else 0 if verdict.passed else 1)


def _examine(inputs: Inputs, settings: Settings, verdict: Verdict) -> None:
    from otelbridge.report.building import Reporter
    from otelbridge.report.checking import judge

    options = replace(settings.options, trace_per="session")
    reporter = Reporter(options, inputs.lenient, with_charges=verdict.max_cost_usd is not None)
    charges: list[Charge] = []
    try:
        with inputs.sessions(settings) as sessions:
            report = build(
                inputs,
                sessions,
                reporter,
                settings,
                lambda made: charges.extend(made.charges),
                keep_findings=True,
            )
    except SettingError:
        raise
    except OtelbridgeError as error:
        inputs.report(str(error))
    except click.exceptions.Exit:  # it has said why
        pass
    else:
        judge(verdict, report, charges)
        verdict.problems += (f"{path}: it holds no JSON record" for path in _destroyed(inputs))
        if report.skipped_records and not inputs.lenient and not inputs.strict:
            skipped = counted(report.skipped_records, "record")
            verdict.problems.append(f"{skipped} could not be checked; --lenient accepts that")
    for problem in verdict.problems:
        complain(problem)
    verdict.problems = inputs.problems + verdict.problems or (
        [] if verdict.sessions else ["no session was found"]
    )


def _destroyed(inputs: Inputs) -> Iterator[Path]:
    """A folder's other files are passed over, but one that is named like a transcript may have been one."""
    from otelbridge.inputs.opening import Unreadable
    from otelbridge.inputs.sessions import files_under
    from otelbridge.inputs.transcripts import is_garbled

    for folder in filter(Path.is_dir, map(Path, () if inputs.lenient else inputs.paths)):
        for path in files_under(folder, lambda problem: None):
            with contextlib.suppress(Unreadable):  # that has been said
                if path.suffix == ".jsonl" and is_garbled(path):
                    yield path


def _print(verdict: Verdict, as_json: bool) -> None:
    import msgspec

    from otelbridge.report.checking import verdict_lines

    lines = [msgspec.json.encode(verdict).decode()] if as_json else map(_inert, verdict_lines(verdict))
    sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
    sys.stdout.flush()


def _inert(line: str) -> str:
    """CI runners obey `::command` at a line's start, and `##[command]` anywhere in it."""
    line = printable(line).replace("##[", "## [").replace("##vso[", "## vso[")
    return f"  $ {line.lstrip()}" if line.lstrip().startswith("::") else line
