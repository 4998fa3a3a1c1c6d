"""`otelbridge config`."""

from __future__ import annotations

from pathlib import Path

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
    click.echo((folder / FILES[name]).read_bytes(), nl=False)
