"""The settings in force: flags beat variables, which beat the user's file, which beats the machine's."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from otelbridge.config_file import (
    CHOICES,
    FILE_KEYS,
    ConfigFile,
    beside,
    check_choice,
    layered,
    parse_config,
    read_prices,
    read_text,
)
from otelbridge.effects.risks import Allowed
from otelbridge.engine.projects import Projects
from otelbridge.errors import SettingError
from otelbridge.export.endpoint import parse_endpoint
from otelbridge.export.settings import FILE, Configured, Destination, resolve_destination, resource_attributes
from otelbridge.export.signals import SIGNALS, Signal, Temporality
from otelbridge.inputs.checkouts import follow_links
from otelbridge.redaction import Redactor
from otelbridge.spans.dialects import DOMAINS, Backend, Dialect
from otelbridge.spans.options import Content, Options, SpanNames, TracePer
from otelbridge.spans.text import HomeRelative, WithoutPaths
from otelbridge.storage.paths import default_config_file, machine_config_file

if TYPE_CHECKING:
    from otelbridge.export.exporter import Exporter, Retry

_DEFAULTS = {
    "content": "commands",
    "trace_per": "session",
    "span_names": "descriptive",
    "backend": "generic",
    "metrics_temporality": "delta",
}
_VARIABLES = {"metrics_temporality": "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"}
_LIMIT_VARIABLES = ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
MACHINE_VARIABLE = "OTELBRIDGE_SYSTEM_CONFIG"


@dataclass
class Settings:
    """Fields are the flags. Each property is resolved when first used, and may raise `SettingError`."""

    config: Path | None = None
    endpoint: str | None = None
    protocol: str | None = None
    headers: Sequence[str] = field(default=(), repr=False)
    output: str | None = None
    content: Content | None = None
    trace_per: TracePer | None = None
    prices: Path | None = None
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    signals: str | None = None
    metrics_endpoint: str | None = None
    logs_endpoint: str | None = None
    may_be_new: bool = False  # the file is about to be written
    span_names: SpanNames | None = None
    backend: Backend | None = None

    @property
    def path(self) -> Path:
        return Path(self.config or self.environ.get("OTELBRIDGE_CONFIG") or default_config_file()).absolute()

    @property
    def machine_path(self) -> Path:
        return Path(self.environ.get(MACHINE_VARIABLE) or machine_config_file()).absolute()

    @cached_property
    def file(self) -> ConfigFile:
        """The user's file on top of the machine's."""
        machine, own = self.tables
        return msgspec.convert(layered(machine, own), ConfigFile)

    @cached_property
    def tables(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The machine's file and the user's. A file that was named must exist."""
        path = self.machine_path
        machine = parse_config(read_text(path, missing_ok=not self.environ.get(MACHINE_VARIABLE)), path)
        machine |= {key: str(beside(path, machine[key])) for key in FILE_KEYS if machine.get(key)}
        named = self.config or self.environ.get("OTELBRIDGE_CONFIG")
        return machine, parse_config(read_text(self.path, missing_ok=self.may_be_new or not named), self.path)

    def file_with(self, key: str) -> Path:
        machine, own = self.tables
        return self.machine_path if key in machine and key not in own else self.path

    @cached_property
    def chosen_signals(self) -> tuple[tuple[Signal, ...], str]:
        """Those that were asked for, and where."""
        layers = (
            (self.signals, "--signals"),
            (self.environ.get("OTELBRIDGE_SIGNALS", "").strip() or None, "OTELBRIDGE_SIGNALS"),
            (",".join(self.file.signals) or None, FILE),
        )
        text, source = next(((it, source) for it, source in layers if it is not None), ("traces", "default"))
        names = [name.strip() for name in text.lower().split(",")]
        for name in names:
            check_choice(name, Signal, source)
        return tuple(signal for signal in SIGNALS if signal in names), source

    @cached_property
    def wanted_signals(self) -> tuple[Signal, ...]:
        """Without those that the standard variables turn off, which do not stop a file being written."""
        return tuple(it for it in self.chosen_signals[0] if self.output or not self.switched_off(it))

    def switched_off(self, signal: Signal) -> str:
        """The variable that says so, if any does."""
        switches = ("OTEL_SDK_DISABLED", "true"), (f"OTEL_{signal.upper()}_EXPORTER", "none")
        found = (
            f"{name}={off}" for name, off in switches if self.environ.get(name, "").strip().lower() == off
        )
        return next(found, "")

    @cached_property
    def destination(self) -> Destination:
        """That of traces."""
        return self.destination_of("traces")

    @property
    def target(self) -> str:
        """Where the signals go, as a person should read it."""
        if self.output:
            return "standard output" if self.output == "-" else self.output
        return " and ".join(dict.fromkeys(str(self.destination_of(it)) for it in self.wanted_signals))

    def link_to(self, trace_id: bytes) -> str:
        """Empty where the backend's page is unknown."""
        if self.output or "traces" not in self.wanted_signals:
            return ""
        pattern = self.environ.get("OTELBRIDGE_TRACE_URL") or (self.file_applies() and self.file.trace_url)
        if not pattern and self.destination.backend == "localhost:4318":
            pattern = "http://localhost:16686/trace/"  # Jaeger's
        if pattern and "{trace_id}" not in pattern:
            pattern += "{trace_id}"
        return (pattern or "").replace("{trace_id}", trace_id.hex())

    @cached_property
    def options(self) -> Options:
        file = self.file
        try:
            redactor = Redactor(file.redact)
            if not file.export_paths:
                redactor = WithoutPaths(file.redact)
            elif file.home_relative_paths:
                redactor = HomeRelative(file.redact, str(Path.home()))
        except SettingError as error:
            raise SettingError(f"{self.file_with('redact')}: {error}") from None
        prices = read_prices(self.prices_path)
        allowed = Allowed(file.allow_paths, file.allow_hosts)
        content, trace_per = self.choice("content")[0], self.choice("trace_per")[0]
        names, dialect = self.choice("span_names")[0], self.dialect
        return Options(
            content, trace_per, "", prices, redactor, allowed, file.project_in_name, names, dialect
        )

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.choice("backend")[0], "", self._value_limit()).for_resource(self.resource)

    def _value_limit(self) -> int | None:
        for variable in _LIMIT_VARIABLES:
            if text := self.environ.get(variable, "").strip():
                if not text.isdecimal() or len(text) > 18:
                    raise SettingError(f"{variable}: expected a number of characters, not {text!r}")
                return int(text)
        return None

    @property
    def prices_path(self) -> Path | None:
        return self.prices or (beside(self.path, self.file.prices) if self.file.prices else None)

    @cached_property
    def resource(self) -> dict[str, str]:
        identity = _identity() if self.file.identify_user else {}
        return identity | self.file.resource | resource_attributes(self.environ)

    @property
    def own_resource(self) -> dict[str, str] | None:
        """For metrics about the sender itself, where there is a backend for them."""
        return self.resource if "metrics" in self.wanted_signals and not self.output else None

    @cached_property
    def projects(self) -> Projects:
        include, exclude = (
            list(map(os.path.expanduser, it)) for it in (self.file.include, self.file.exclude)
        )
        return Projects(include, exclude, follow_links)

    @property
    def outbox_bytes(self) -> int:
        return round(self.file.outbox_mib * 1024 * 1024)

    def headers_command(self, signal: Signal = "traces") -> list[str]:
        applies = self.file_applies(signal) and not self._has_own_backend(signal)
        return [os.path.expanduser(word) for word in self.file.headers_command if applies]  # noqa: PTH111

    def for_hooks(self) -> Settings:
        """One follower serves every session, so one project's variables must not redirect them all."""
        file = self.file
        if file.endpoint:
            ignored: tuple[str, ...] = ("OTEL_",)
        elif file.metrics_endpoint or file.logs_endpoint:
            ignored = ("OTEL_EXPORTER_OTLP_METRICS_", "OTEL_EXPORTER_OTLP_LOGS_")
        else:
            return self
        kept = {name: value for name, value in self.environ.items() if not name.startswith(ignored)}
        return replace(self, environ=kept)

    def choice(
        self, name: Literal["content", "trace_per", "span_names", "backend", "metrics_temporality"]
    ) -> tuple[Any, str]:
        """A setting's value, and where it came from."""
        variable = _VARIABLES.get(name, f"OTELBRIDGE_{name.upper()}")
        layers = (
            (getattr(self, name, None), f"--{name.replace('_', '-')}"),
            (self.environ.get(variable, "").strip().lower(), variable),
            (getattr(self.file, name) if name != "backend" or self.file_applies() else None, FILE),
        )
        value, source = next((layer for layer in layers if layer[0]), (None, "default"))
        value = value or self._default(name)
        if name == "metrics_temporality" and value == "lowmemory":
            value = "delta"  # as the specification has it, for sums and histograms
        check_choice(value, CHOICES[name], source)
        return value, source

    def _default(self, name: str) -> str:
        if name == "trace_per" and self.choice("backend")[0] == "langsmith":
            return "turn"  # it drops spans whose parent is long in coming
        if name == "backend" and not self.output:
            with suppress(SettingError):  # sending will say what is wrong
                host = f".{self.destination.host}"
                return next((it for domain, it in DOMAINS.items() if host.endswith(f".{domain}")), "generic")
        return _DEFAULTS[name]

    @cached_property
    def temporality(self) -> Temporality:
        return self.choice("metrics_temporality")[0] if "metrics" in self.wanted_signals else "delta"

    def open_exporter(self, retry: Retry | None = None, signal: Signal = "traces") -> Exporter:
        """Adds to `output`, or else sends, refreshing credentials if the file says how."""
        from otelbridge.export.exporter import Retry, open_exporter, open_file

        if self.output:
            return open_file(self.output_of(signal), append=True)
        backoff, destination = retry or Retry(), self.destination_of(signal)
        exporter = open_exporter(destination, backoff)
        if not (command := self.headers_command(signal)):
            return exporter
        from otelbridge.export.credentials import RefreshingExporter

        exporter.close()
        return RefreshingExporter(
            str(destination),
            command,
            self.file.headers_lifetime,
            lambda headers: open_exporter(self.destination_of(signal, headers), backoff),
        )

    def open_exporters(self, retry: Retry) -> dict[Signal, Exporter]:
        """For an outbox, which may also hold signals that an earlier run or another session asked for."""
        from otelbridge.export.deferred import DeferredExporter

        return {
            signal: self.open_exporter(retry, signal)
            if signal in self.wanted_signals
            else DeferredExporter(partial(self.open_exporter, retry, signal), is_file=bool(self.output))
            for signal in SIGNALS
        }

    def output_of(self, signal: Signal) -> str:
        from otelbridge.export.files import file_for

        return file_for(signal, self.output or "", self.wanted_signals[0])

    def destination_of(self, signal: Signal, fresh_headers: Sequence[str] = ()) -> Destination:
        """Where a signal has a flag of its own beside --endpoint, --protocol and --header are not for it."""
        configured = self._configured(signal) if self.file_applies(signal) else Configured()
        is_apart = self.endpoint and getattr(self, f"{signal}_endpoint", None)
        protocol, headers = (None, ()) if is_apart else (self.protocol, self.headers)
        endpoint = self._endpoint_flag(signal)
        return resolve_destination(
            endpoint, protocol, [*fresh_headers, *headers], self.environ, configured, signal
        )

    def file_applies(self, signal: Signal = "traces") -> bool:
        """The file's credentials are for the file's endpoint, and never follow a flag to another."""
        configured = self._configured(signal)
        try:
            used = resolve_destination(
                self._endpoint_flag(signal), None, (), self.environ, configured, signal
            )
            if configured.values["endpoint"]:
                own = resolve_destination(None, None, (), {}, configured)
            else:
                own = resolve_destination(self.endpoint, None, (), self.environ, configured)
        except SettingError:
            return True  # resolving the destination will say what is wrong
        return (own.host, own.port) == (used.host, used.port) or not (
            own.given or configured.values["endpoint"]
        )

    def _endpoint_flag(self, signal: Signal) -> str | None:
        return getattr(self, f"{signal}_endpoint", None) or self.endpoint

    def _has_own_backend(self, signal: Signal) -> bool:
        """Whether the file gives this signal an endpoint on another host or port than its general one."""
        if not (written := getattr(self.file, f"{signal}_endpoint", "")):
            return False
        own = parse_endpoint(written, f"{self.file_with(f'{signal}_endpoint')}: {signal}_endpoint")
        return not self.file.endpoint or own[1:3] != parse_endpoint(self.file.endpoint, "endpoint")[1:3]

    def _configured(self, signal: Signal) -> Configured:
        file = self.file
        values, headers = {"endpoint": file.endpoint, "compression": file.compression}, {}
        if not self._has_own_backend(signal):
            values["protocol"], headers = file.protocol, file.headers
            if file.insecure is not None:
                values["insecure"] = str(file.insecure)
        for name in ("certificate", "client_certificate", "client_key"):
            if written := getattr(file, name):
                values[name] = str(beside(self.path, written))
        values |= {
            key: it for key in ("endpoint", "protocol") if (it := getattr(file, f"{signal}_{key}", ""))
        }
        headers = headers | getattr(file, f"{signal}_headers", {})
        return Configured(str(self.file_with("endpoint")), values, headers, file.timeout)


def _identity() -> dict[str, str]:
    import getpass
    import socket

    try:
        return {"host.name": socket.gethostname(), "user.name": getpass.getuser()}
    except (OSError, KeyError):  # a container's user may have no name
        return {"host.name": socket.gethostname()}
