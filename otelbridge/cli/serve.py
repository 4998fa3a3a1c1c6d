"""`otelbridge serve`."""

from __future__ import annotations

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otelbridge.cli.flags import (
    content_flag,
    destination_flags,
    in_seconds,
    lenient_flag,
    output_flag,
    prices_flag,
    retry_refused_flag,
    signal_flags,
    trace_per_flag,
    with_settings,
)
from otelbridge.cli.switches import is_switched_off
from otelbridge.cli.terminal import complain, say
from otelbridge.export.signals import amounts
from otelbridge.storage.paths import default_state_dir

if TYPE_CHECKING:
    from otelbridge.config import Settings

_DEFAULT_GRPC, _DEFAULT_HTTP = "127.0.0.1:4327", "127.0.0.1:4328"
_CALM = 2.0  # seconds, for records that may be on their way in another batch
_FILE = click.Path(path_type=Path, readable=False)

_EXAMPLES = """\b
Examples:
  otelbridge serve --endpoint localhost:4317      beside a Collector on collector-config/laptop.yaml
  otelbridge serve --grpc 0.0.0.0:4327 --token-file token --tls-cert cert.pem --tls-key key.pem
"""


@click.command(epilog=_EXAMPLES)
@click.option("--grpc", metavar="HOST:PORT", help="Take OTLP logs and session events here.")
@click.option("--http", metavar="HOST:PORT", help="Take OTLP logs here; also /healthz, /readyz and /metrics.")
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    default=lambda: Path(default_state_dir(), "serve"),
    metavar="DIR",
    help="Where raw records and the outbox are kept. Default: ~/.local/state/otelbridge/serve.",
)
@destination_flags
@signal_flags
@output_flag
@content_flag
@prices_flag
@trace_per_flag
@click.option(
    "--token-file", type=_FILE, metavar="FILE", help="Bearer tokens, one a line. Or OTELBRIDGE_SERVE_TOKEN."
)
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="Listen with TLS, with this PEM certificate.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its private key.")
@click.option("--tls-client-ca", type=_FILE, metavar="FILE", help="Demand certificates that this CA signed.")
@click.option("--allow-unauthenticated", is_flag=True, help="Let anyone send, even beyond loopback.")
@click.option(
    "--stale-after", metavar="TIME", callback=in_seconds, help="Close a session this quiet. Default: 10m."
)
@click.option(
    "--reorder-wait",
    metavar="TIME",
    default="60s",
    callback=in_seconds,
    help="Wait this long for records that are known to be missing. Default: 60s.",
)
@click.option(
    "--keep",
    metavar="TIME",
    default="7d",
    callback=in_seconds,
    help="Keep a closed session's raw records this long, in case it resumes. Default: 7d.",
)
@click.option(
    "--inbox-mib",
    type=click.IntRange(1),
    default=2048,
    metavar="N",
    help="Disk for raw records. Default: 2048.",
)
@click.option(
    "--max-request-mib",
    type=click.IntRange(1, 2047),
    default=80,
    metavar="N",
    help="The largest request, once expanded. Default: 80.",
)
@click.option(
    "--max-sessions",
    type=click.IntRange(1),
    default=5000,
    metavar="N",
    help="Sessions in memory; the others wait on disk. Default: 5000.",
)
@click.option("--close-on-stop", is_flag=True, help="Close all sessions when stopped, as on a CI runner.")
@retry_refused_flag
@lenient_flag
@with_settings
def serve(
    settings: Settings,
    grpc: str | None,
    http: str | None,
    state_dir: Path,
    token_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    allow_unauthenticated: bool,
    stale_after: float | None,
    reorder_wait: float,
    keep: float,
    inbox_mib: int,
    max_request_mib: int,
    max_sessions: int,
    close_on_stop: bool,
    retry_refused: bool,
    lenient: bool,
) -> None:
    """Take transcripts from an OpenTelemetry Collector, and send traces.

    The Collector's file log receiver ships transcripts here as OTLP logs. Other programs can send session
    events over gRPC. With neither --grpc nor --http, it listens on 127.0.0.1:4327 and 127.0.0.1:4328.
    """
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its own log repeats ours, and clients could flood it

    from otelbridge.engine.timeouts import Timeouts
    from otelbridge.live.serve.access import TOKEN_VARIABLE, Access, Address, read_tokens
    from otelbridge.live.serve.pipeline import Limits
    from otelbridge.live.serve.server import Server

    if is_switched_off(settings):
        return
    if grpc is None and http is None:
        grpc, http = _DEFAULT_GRPC, _DEFAULT_HTTP
    given = {"--grpc": grpc, "--http": http}
    addresses = {flag: Address.parse(text, flag) for flag, text in given.items() if text is not None}
    tokens = read_tokens(token_file, os.environ.get(TOKEN_VARIABLE))
    access = Access(tokens, tls_cert, tls_key, tls_client_ca, allow_unauthenticated)
    access.check(list(addresses.values()))
    destination, _ = settings.target, settings.options  # a wrong setting stops us before any change
    stale_after = settings.file.stale_after if stale_after is None else stale_after
    timeouts = Timeouts(stale_after, reorder_wait, calm=min(_CALM, reorder_wait))
    limits = Limits(inbox_mib << 20, max_request_mib << 20, max_sessions, keep)

    with Server(state_dir, settings, access, limits, timeouts, complain, lenient=lenient) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(server, "stopping", True))
        if retry_refused:
            say(f"Trying the {amounts(server.outbox.retry_set_aside())} that had been refused again.")
        for flag, address in addresses.items():
            is_grpc = flag == "--grpc"
            bound = server.listen_grpc(address) if is_grpc else server.listen_http(address)
            say(f"Listening for {'gRPC' if is_grpc else 'HTTP'} on {bound}")
            if not address.is_loopback and not tls_cert:
                complain(f"without --tls-cert, raw transcripts reach {bound} unencrypted")
        say(f"Sending to {destination}. Ctrl-C stops; nothing is lost by stopping.")
        server.run(close_on_stop=close_on_stop)
        waiting = server.outbox.waiting()
    kept = f"; {amounts(waiting)} kept in {state_dir} for the next run" if waiting else ""
    say(f"Sent {amounts(server.sender.accepted)} to {destination}{kept}")
