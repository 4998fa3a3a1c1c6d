"""Flags that several commands share, and what they resolve to."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import time
from collections.abc import Callable
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

import click

from otelbridge.errors import SettingError
from otelbridge.storage.paths import default_state_dir

F = TypeVar("F", bound=Callable[..., Any])

SAMPLE = Path(__file__).parents[1] / "sample"
ALIASES = {"claude": "claude-code", "gemini-cli": "gemini"}  # of agents
SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_SETTINGS = (
    *("config", "endpoint", "protocol", "headers", "output", "content", "trace_per", "prices"),
    *("signals", "metrics_endpoint", "logs_endpoint", "span_names", "backend"),
)


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def in_seconds(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd]?)", value)):
        raise click.BadParameter("give a time such as 30s, 10m or 2h")
    return float(found[1]) * SECONDS_IN[found[2]]


def as_start(context: click.Context, parameter: click.Parameter, value: str | None) -> int:
    """In nanoseconds since the epoch. A time without a zone is local."""
    if value is None:
        return 0
    if ago := re.fullmatch(r"(\d{1,6}) ?([mhdw])", value):
        return max(time.time_ns() - int(ago[1]) * SECONDS_IN[ago[2]] * 10**9, 1)
    try:
        return max(round(datetime.fromisoformat(value).timestamp() * 1000) * 10**6, 1)
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter(
            "give an age such as 90m, 12h, 7d or 2w, or a date such as 2026-03-09"
        ) from None


def as_end(context: click.Context, parameter: click.Parameter, value: str | None) -> int:
    """A date stands for the end of that day."""
    with contextlib.suppress(ValueError, OverflowError):
        value = (date.fromisoformat(value or "") + timedelta(1)).isoformat()
    return as_start(context, parameter, value) or sys.maxsize


jobs_flag = click.option(
    "--jobs", type=click.IntRange(1), metavar="N", help="Processes to use. Default: one a core."
)
destination_flags = stacked(
    click.option("--endpoint", metavar="URL", help="The OTLP receiver. Beats OTEL_EXPORTER_OTLP_ENDPOINT."),
    click.option(
        "--protocol",
        type=click.Choice(["grpc", "http/protobuf", "http/json"]),
        help="Default: grpc for port 4317, else http/protobuf.",
    ),
    click.option(
        "--header", "headers", metavar="K=V", multiple=True, help="A header to send. May be repeated."
    ),
)
signal_flags = stacked(
    click.option("--signals", metavar="LIST", help="Any of traces,metrics,logs. Default: traces."),
    click.option(
        "--metrics-endpoint", metavar="URL", help="Another receiver for metrics, such as Prometheus."
    ),
    click.option("--logs-endpoint", metavar="URL", help="Another receiver for logs."),
)
output_flag = click.option(
    "--output", "-o", metavar="FILE", help="Write .json, .jsonl or .pb instead of sending; - is stdout."
)
content_flag = click.option(
    "--content",
    type=click.Choice(["none", "commands", "conversation", "full"]),
    help="How much text to show: none; shell commands and their error lines (the default); titles, prompts "
    "and replies too; or also reasoning, tool arguments and results. Secrets are always redacted.",
)
prices_flag = click.option(
    "--prices",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your own model prices, as TOML or JSON.",
)
trace_per_flag = stacked(
    click.option(
        "--trace-per",
        type=click.Choice(["session", "turn"]),
        help="One trace for each session (the default), or for each turn.",
    ),
    click.option(
        "--span-names",
        type=click.Choice(["descriptive", "plain"]),
        help="Names that tell spans apart (the default), or few enough to group by.",
    ),
    click.option(
        "--backend",
        type=click.Choice(
            [
                "generic",
                "datadog",
                "honeycomb",
                "langfuse",
                "langsmith",
                "mlflow",
                "phoenix",
                "signoz",
                "tempo",
            ]
        ),
        metavar="NAME",
        help="Add what this backend needs: datadog, honeycomb, langfuse, langsmith, mlflow, phoenix, signoz "
        "or tempo. Default: by the endpoint's domain, else generic.",
    ),
)
lenient_flag = click.option(
    "--lenient", is_flag=True, help="Skip unknown events even where a format forbids it (dsh)."
)
retry_refused_flag = click.option(
    "--retry-refused", is_flag=True, help="Try again what the backend has refused for good."
)
state_dir_flag = click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    default=default_state_dir,
    metavar="DIR",
    help="Where the outbox and the history index are kept. Default: ~/.local/state/otelbridge.",
)


def with_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --config, and gives the command one `settings` in place of the setting flags that it has.

    Put it nearest to the function.
    """

    @click.option(
        "--config",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="Default: ~/.config/otelbridge/config.toml.",
    )
    @functools.wraps(command)
    def run(**values: Any) -> Any:
        from otelbridge.config import Settings

        flags = {name: values.pop(name) for name in _SETTINGS if name in values}
        settings = Settings(**flags)
        if settings.output:
            endpoints = settings.endpoint, settings.metrics_endpoint, settings.logs_endpoint
            _check_output(settings.output, any((*endpoints, settings.protocol, settings.headers)))
        return command(settings=settings, **values)

    return run


def _check_output(output: str, also_sending: bool) -> None:
    from otelbridge.inputs.opening import Unreadable
    from otelbridge.inputs.transcripts import recognise

    if also_sending:
        raise click.UsageError(
            "--output writes instead of sending: drop --endpoint, --protocol and --header."
        )
    with contextlib.suppress(Unreadable, OSError):  # writing it will say what is wrong
        if output != "-" and Path(output).is_file() and recognise(Path(output)):
            raise SettingError(f"--output {output} is a transcript, and otelbridge never changes those")
