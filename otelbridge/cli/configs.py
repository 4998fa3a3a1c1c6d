"""`otelbridge config`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath

import click

import otelbridge

FILES = {
    "jaeger": "jaeger.yaml",
    "tempo": "tempo.yaml",
    "prometheus": "prometheus.yaml",
    "alerts": "alerts.yaml",
    "dashboard": "dashboard.json",
    "collector": "collector.yaml",
    "laptop": "laptop.yaml",
    "fleet-host": "fleet-host.yaml",
    "fleet-gateway": "fleet-gateway.yaml",
    "span-metrics": "metrics.yaml",
    "builder": "builder.yaml",
    "compose": "compose.yaml",
}

_HOME = "${env:HOME:-${env:USERPROFILE:-}}"
_INCLUDE = re.compile(r"(?<=  file_log:\n    include:\n)(?:      - .*\n)+")

_EXAMPLES = """\b
Examples:
  otelbridge config prometheus > prometheus.yaml
  otelbridge config dashboard > dashboard.json
"""


@click.command(epilog=_EXAMPLES)
@click.argument("name", type=click.Choice(list(FILES)), metavar="NAME")
def config(name: str) -> None:
    """Print a configuration for a backend or a Collector. Its first lines say how to run it.

    \b
    jaeger, tempo, prometheus            backends
    alerts, dashboard                    Prometheus's rules, and Grafana's dashboard
    collector, span-metrics, builder     a Collector before a backend, and its build
    laptop, fleet-host, fleet-gateway    Collectors that ship transcripts to `serve`
    compose                              Docker Compose, for the files above
    """
    package = Path(otelbridge.__file__).parent
    folder = package / "collector-config"
    if not folder.is_dir():  # a checkout has them beside the package
        folder = package.parent / folder.name
    text = (folder / FILES[name]).read_text("utf-8")
    click.echo(with_transcripts(text, os.environ, Path.home()).encode(), nl=False)


def with_transcripts(text: str, environ: Mapping[str, str], home: PurePath) -> str:
    """With the file log receiver's list of files. The home stays a variable, so that it suits any user."""
    from otelbridge.inputs.homes import shipped_patterns

    prefix = f"{home.as_posix().rstrip('/')}/"
    patterns = (
        f"{_HOME}/{it.removeprefix(prefix)}" if it.startswith(prefix) else it.replace("$", "$$")
        for it in shipped_patterns(environ, home)
    )
    return _INCLUDE.sub(lambda found: "".join(f"      - {json.dumps(it)}\n" for it in patterns), text)
