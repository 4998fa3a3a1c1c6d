"""Putting what `install` was told into the configuration file, since a hook has no flags or shell."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tomlkit

from otelbridge.config import Settings
from otelbridge.config_file import parse_config
from otelbridge.errors import SettingError
from otelbridge.export.settings import FILE, resource_attributes
from otelbridge.live.hooks.edits import Edit, current_text
from otelbridge.live.hooks.entry import CHOICES


def edit_config(settings: Settings) -> Edit:
    """Flags replace the file's values. Variables only fill a file that names no endpoint."""
    before = current_text(settings.path)
    document = tomlkit.parse(before)
    values = _values(settings if settings.endpoint else settings.for_hooks())
    values |= _of_signals(settings)
    own = settings.tables[1]
    if resource := resource_attributes(settings.environ):
        values["resource"] = own.get("resource", {}) | resource
    if "endpoint" in values and not settings.file_applies():
        if own.get("headers") or own.get("headers_command"):
            raise SettingError(f"{settings.path} has credentials for another endpoint; change both there")
        document.pop("protocol", None)
    for signal in ("metrics", "logs"):
        if f"{signal}_endpoint" in values and not settings.file_applies(signal):
            if own.get(f"{signal}_headers"):
                raise SettingError(f"{settings.path} has {signal}_headers for another endpoint; change both")
            document.pop(f"{signal}_protocol", None)
    for name, value in values.items():
        if isinstance(value, dict):
            table = tomlkit.inline_table()  # unlike [headers], it does not swallow lines added below it
            table.update(value)
            value = table
        if document.get(name) != value:
            document[name] = value
    after = tomlkit.dumps(document)
    parse_config(after, settings.path)
    return Edit(settings.path, before, after, any(key.endswith(("headers", "endpoint")) for key in values))


def _of_signals(settings: Settings) -> dict[str, Any]:
    """Claude Code's own metrics and logs use the same variables, so they count only where ours are wanted."""
    values: dict[str, Any] = {}
    signals, source = settings.chosen_signals
    if source not in (FILE, "default"):
        values["signals"] = list(signals)
    if "metrics" in signals and settings.choice("metrics_temporality")[1] not in (FILE, "default"):
        values["metrics_temporality"] = settings.choice("metrics_temporality")[0]
    for signal in ("metrics", "logs"):
        has_flag = getattr(settings, f"{signal}_endpoint")
        destination = (settings if has_flag else settings.for_hooks()).destination_of(signal)
        if has_flag or (signal in signals and f"_{signal.upper()}_" in destination.sources["endpoint"]):
            values[f"{signal}_endpoint"] = destination.whole_url
            values[f"{signal}_protocol"] = destination.protocol
            if destination.headers and not destination.sources["headers"].endswith(FILE):
                values[f"{signal}_headers"] = dict(destination.headers)
    return values


def _values(settings: Settings) -> dict[str, Any]:
    destination, sources = settings.destination, settings.destination.sources

    def given(name: str) -> bool:
        return sources[name] != "default" and not sources[name].endswith(FILE)

    values: dict[str, Any] = {}
    if given("endpoint"):
        # The whole URL says all that the variables did, and a login in it has become a header.
        values["endpoint"] = destination.whole_url
    if given("protocol") or (given("endpoint") and destination.protocol == "grpc"):
        values["protocol"] = destination.protocol
    if destination.headers and (given("headers") or given("endpoint")):
        values["headers"] = dict(destination.headers)
    if given("compression"):
        values["compression"] = "gzip" if destination.gzip else "none"
    if given("timeout"):
        values["timeout"] = destination.timeout
    for name in ("certificate", "client_certificate", "client_key"):
        if given(name):
            values[name] = str(Path(getattr(destination, name)).absolute())
    return values | {name: value for name in CHOICES if (value := getattr(settings, name))}
