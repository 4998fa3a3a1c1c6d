"""Flags that several commands share, and what they resolve to."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from otelbridge.errors import SettingError

if TYPE_CHECKING:
    from otelbridge.spans.prices import Prices

F = TypeVar("F", bound=Callable[..., Any])


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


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
content_flag = click.option(
    "--content",
    type=click.Choice(["none", "commands", "full"]),
    help="How much text to show: none; shell commands and their error lines (the default); or prompts, "
    "replies and tool output too. Secrets are always redacted.",
)
prices_flag = click.option(
    "--prices",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your own model prices, as TOML or JSON.",
)
trace_per_flag = click.option(
    "--trace-per",
    type=click.Choice(["session", "turn"]),
    help="One trace for each session (the default), or for each turn.",
)


def read_prices(path: Path | None) -> Prices:
    import msgspec

    from otelbridge.spans.prices import Prices, Rates

    if path is None:
        return Prices()
    try:
        text = path.read_text("utf-8-sig")
        decode = msgspec.json.decode if text.lstrip().startswith("{") else msgspec.toml.decode
        table = msgspec.convert(decode(text), dict[str, Any])
    except OSError as error:
        raise SettingError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise SettingError(f"{path}: {error}") from None
    own = {}
    for model, rates in table.items():
        try:
            own[model] = msgspec.convert(rates, Rates)
        except msgspec.ValidationError as error:
            raise SettingError(f"{path}: the prices of {model!r}: {error}") from None
    return Prices(own)
