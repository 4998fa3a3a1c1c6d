"""`otelbridge replay`."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from otelbridge.cli.inputs import Inputs, input_flags
from otelbridge.cli.switches import is_switched_off
from otelbridge.cli.terminal import complain, progress_bar, say
from otelbridge.errors import OtelbridgeError
from otelbridge.words import counted, printable

if TYPE_CHECKING:
    from otelbridge.config import Settings
    from otelbridge.export.exporter import Exporter
    from otelbridge.export.signals import Signal
    from otelbridge.inputs.sessions import Session
    from otelbridge.replay.batches import Outcome, Replayer
    from otelbridge.replay.delivery import Delivery
    from otelbridge.spans.options import Options
    from otelbridge.spans.span import Span
    from otelbridge.spans.totals import Totals

_DRAWN_WHOLE = 3  # of more sessions than this, only the roots are drawn
_LARGE_TRACE_SPANS, _LARGE_TRACE_BYTES = 10_000, 5_000_000  # for Jaeger's page, and Tempo's default limit
_SEARCH_WINDOW = 3_600_000_000_000  # Jaeger's search looks back an hour unless told otherwise

_EXAMPLES = """\b
Examples:
  otelbridge replay --sample
  otelbridge replay session.jsonl --endpoint localhost:4317
  otelbridge replay ~/.claude/projects --output spans.pb
  otelbridge replay --last --signals traces,metrics,logs --output all.jsonl
  otelbridge replay session.jsonl --shift-to-now --trace-per turn
"""


@click.command(epilog=_EXAMPLES)
@input_flags
@destination_flags
@signal_flags
@output_flag
@content_flag
@prices_flag
@trace_per_flag
@click.option(
    "--shift-to-now", is_flag=True, help="Move times so that each session ends now. Implies --new-ids."
)
@click.option("--new-ids", is_flag=True, help="Use fresh ids, so as not to mix with an earlier replay.")
@state_dir_flag
@with_settings
def replay(
    settings: Settings, state_dir: Path, shift_to_now: bool, new_ids: bool, **input_values: Any
) -> None:
    """Turn recorded sessions into traces, and into metrics and logs if asked.

    PATH is a transcript, a folder of them, or - for standard input. A session's main file brings its
    sub-agents. With no destination, spans go to localhost if a receiver listens there, and are otherwise
    drawn in the terminal. To load the past and then keep up, use `otelbridge watch --since` instead.
    """
    inputs = Inputs(**input_values)
    if is_switched_off(settings):
        return
    replayer = replayer_for(settings, inputs.lenient, shift_to_now=shift_to_now, new_ids=new_ids)
    with inputs.sessions(settings) as sessions:
        send_or_draw(inputs, sessions, replayer, settings, state_dir)
    if inputs.problems:
        sys.exit(1)


def replayer_for(
    settings: Settings, lenient: bool = False, *, shift_to_now: bool = False, new_ids: bool = False
) -> Replayer:
    """Raises SettingError, so that a wrong setting is told before any work."""
    from otelbridge.engine.traceparent import under
    from otelbridge.export.ci import ci_attributes
    from otelbridge.replay.batches import Replayer

    salt = os.urandom(8).hex() if new_ids or shift_to_now else ""
    options = replace(settings.options, salt=salt)
    end_at = time.time_ns() // 1000 * 1000 if shift_to_now else 0
    signals, parent = settings.wanted_signals, under(settings.environ.get("TRACEPARENT", ""))
    job = {key: options.redactor.redact(value) for key, value in ci_attributes(settings.environ).items()}
    for signal in () if settings.output else signals:
        settings.destination_of(signal)
    return Replayer(options, settings.resource, lenient, end_at, signals, parent, job)


def send_or_draw(
    inputs: Inputs, sessions: list[Session], replayer: Replayer, settings: Settings, state_dir: Path
) -> None:
    from otelbridge.export.settings import is_listening

    destinations = [] if settings.output else [settings.destination_of(it) for it in replayer.signals]
    if settings.output or any(it.given for it in destinations) or is_listening(destinations[0]):
        _export(inputs, sessions, replayer, settings, state_dir)
        return
    _draw(inputs, sessions, replayer.options)
    say(f"Nothing listens at {destinations[0]}, so nothing was sent.")
    again = inputs.as_arguments()
    say(f"To send it, start Jaeger and run this again, or: otelbridge replay {again} --endpoint URL")
    say(f"To see what went wrong and what it touched: otelbridge report {again}")


def _export(
    inputs: Inputs, sessions: list[Session], replayer: Replayer, settings: Settings, state_dir: Path
) -> None:
    from otelbridge.export.timeline import Timeline
    from otelbridge.inputs.parallel import spread
    from otelbridge.inputs.reading import Skips
    from otelbridge.replay.batches import Outcome, Progress
    from otelbridge.replay.delivery import Delivery

    if not settings.output:
        _warn_of_repeats(sessions, settings, state_dir)
    outcomes, skips = [], Skips()
    with ExitStack() as stack:
        results = stack.enter_context(spread(replayer, sessions, inputs.jobs))
        exporters = _open_exporters(settings, stack)
        timeline = stack.enter_context(closing(Timeline(state_dir, complain, lasting=not settings.output)))
        delivery = Delivery(exporters, timeline, settings.temporality)
        with progress_bar("Replaying", sum(session.size for session in sessions)) as advance:
            for result in results:
                if isinstance(result, Progress):
                    advance(result.bytes_read)
                elif isinstance(result, Outcome):
                    outcomes.append(result)
                else:
                    delivery.add(result)
            delivery.finish()
        for outcome in outcomes:
            skips.merge(outcome.skips)
            if outcome.problem:
                inputs.report(outcome.problem)
        inputs.report_skips(skips)
        done = [outcome for outcome in outcomes if outcome.root]
        if (inputs.problems and not done) or (inputs.strict and skips.count and settings.output):
            raise click.exceptions.Exit(1)  # leaves an earlier output file as it was
    for hint in _hints(done, replayer, sent=not settings.output and "traces" in exporters):
        say(hint)
    _conclude(inputs, delivery, exporters, [it.root for it in done if it.root], settings)


def _open_exporters(settings: Settings, stack: ExitStack) -> dict[Signal, Exporter]:
    from otelbridge.export.files import open_file

    if not settings.output:
        return {it: stack.enter_context(settings.open_exporter(None, it)) for it in settings.wanted_signals}
    paths = {signal: settings.output_of(signal) for signal in settings.wanted_signals}
    files = {path: stack.enter_context(open_file(path)) for path in dict.fromkeys(paths.values())}
    return {signal: files[path] for signal, path in paths.items()}


def _warn_of_repeats(sessions: list[Session], settings: Settings, state_dir: Path) -> None:
    from otelbridge.export.outbox_schema import FILE_NAME

    if not os.path.exists(state_dir / FILE_NAME):  # noqa: PTH110 (never raises)
        return
    from otelbridge.live.watch.sent import already_sent

    if count := already_sent(state_dir, (session.key for session in sessions), settings):
        which = "this session" if len(sessions) == 1 else f"{count:,} of these sessions"
        complain(
            f"warning: watch or a hook has already sent {which} to {settings.target}, where sums over "
            "spans may now count it twice. To load the past once, use `otelbridge watch --since 30d`."
        )


def _conclude(
    inputs: Inputs,
    delivery: Delivery,
    exporters: dict[Signal, Exporter],
    roots: list[Span],
    settings: Settings,
) -> None:
    from otelbridge.export.signals import amount, amounts

    places: dict[str, dict[Signal, int]] = {}
    for signal, receipt in delivery.receipts.items():
        exporter = exporters[signal]
        if receipt.rejected:
            inputs.report(f"{exporter} rejected {amount(receipt.rejected, signal)}: {receipt.message}")
        elif receipt.message:
            complain(f"{exporter} warns: {receipt.message}")
        if signal in delivery.failures:
            inputs.report(delivery.failures[signal])
        else:
            places.setdefault(str(exporter), {})[signal] = receipt.accepted
    verb, latest = "Wrote" if settings.output else "Sent", max(roots, key=lambda it: it.end, default=None)
    for place, counts in reversed(places.items()):
        summary = f"{verb} {amounts(counts)} of {counted(len(roots), 'session')} to {place}"
        if latest and counts.get("traces"):
            say(f"{summary}{': ' if len(roots) == 1 else '; the latest is '}trace {latest.trace_id.hex()}")
            if link := settings.link_to(latest.trace_id):
                say(link)
        else:
            say(summary)


def _hints(outcomes: list[Outcome], replayer: Replayer, *, sent: bool) -> Iterable[str]:
    from otelbridge.spans.dialects import DAYS_TAKEN

    def subject(count: int) -> str:
        return "The session" if len(outcomes) == 1 else f"{count:,} of the sessions"

    roots = [outcome.root for outcome in outcomes if outcome.root]
    if len(roots) == 1 and roots[0].totals:
        yield f"{printable(roots[0].name)}: {_totals(roots[0].totals)}"
    if active := sum(it.phase == "active" and not it.is_stale for root in roots if (it := root.session)):
        yield f"{subject(active)} may still be open. To replay again after more has happened, add --new-ids."
    backend = replayer.options.dialect.backend
    if sent and not replayer.end_at and (days := DAYS_TAKEN.get(backend)):
        oldest = time.time_ns() - days * 86_400 * 10**9
        if old := sum(root.start < oldest for root in roots):
            yield (
                f"warning: {subject(old)} began over {counted(days, 'day')} ago, and {backend} drops "
                "older spans, even after accepting them. Add --shift-to-now."
            )
    if sent and len(roots) > _DRAWN_WHOLE and not replayer.options.salt:
        yield "A later `watch` would send these spans again. `otelbridge watch --since 30d` does both, once."
    large = sum(o.spans > _LARGE_TRACE_SPANS or o.encoded_bytes > _LARGE_TRACE_BYTES for o in outcomes)
    if large and replayer.options.trace_per == "session":
        yield f"{subject(large)} may be too large for Jaeger's page or for Tempo; try --trace-per turn."
    if (
        sent
        and not replayer.end_at
        and roots
        and max(root.end for root in roots) < time.time_ns() - _SEARCH_WINDOW
    ):
        yield "Backends search recent traces by default: open the trace by its id, or add --shift-to-now."


def _totals(totals: Totals) -> str:
    counts = (totals.turns, "turn"), (totals.model_calls, "model call"), (totals.tool_calls, "tool call")
    priced = "" if totals.cost is None else " (estimated at list prices)"
    return f"{', '.join(counted(*it) for it in counts)}; {totals.usage_summary()}{priced}"


def _draw(inputs: Inputs, sessions: list[Session], options: Options) -> None:
    from rich.console import Console

    from otelbridge.cli.tree import draw
    from otelbridge.inputs.reading import SessionReader, Skips

    console, skips = Console(highlight=False, width=None if sys.stdout.isatty() else 200), Skips()
    for session in sessions:
        reader = SessionReader(session, inputs.lenient)
        try:
            spans = [span for _, settled in reader.spans(options) for span in settled]
        except OtelbridgeError as error:
            inputs.report(str(error))
            continue
        skips.merge(reader.skips)
        if spans:
            draw(spans, console, roots_only=len(sessions) > _DRAWN_WHOLE)
    inputs.report_skips(skips)
    say("Costs are estimates at list prices.")
