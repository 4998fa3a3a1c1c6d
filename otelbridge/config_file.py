"""Reading the configuration file, the machine's file beneath it, and a file of prices."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from otelbridge.errors import SettingError
from otelbridge.export.signals import Signal, Temporality
from otelbridge.spans.dialects import Backend
from otelbridge.spans.options import Content, SpanNames, TracePer
from otelbridge.spans.prices import Prices, Rates

_Seconds = Annotated[float, Meta(ge=0, le=1e9)]
_Folder = Annotated[str, Meta(pattern=r"^([/\\~*]|[A-Za-z]:)")]
_Text = Annotated[str, Meta(min_length=1)]
_Host = Annotated[str, Meta(pattern=r"^([\w*.-]+|[0-9a-fA-F:]+:[0-9a-fA-F]*:[0-9a-fA-F]+)$")]
CHOICES = {
    "version": Literal[1],
    "content": Content,
    "trace_per": TracePer,
    "span_names": SpanNames,
    "backend": Backend,
    "metrics_temporality": Temporality,
}
FILE_KEYS = ("certificate", "client_certificate", "client_key", "prices")
# The keys that belong to an endpoint, and never follow a signal to another.
_OF_ENDPOINT = {
    "endpoint": (
        "protocol",
        "headers",
        "headers_command",
        "insecure",
        *FILE_KEYS[:3],
        "trace_url",
        "backend",
    ),
    "metrics_endpoint": ("metrics_protocol", "metrics_headers"),
    "logs_endpoint": ("logs_protocol", "logs_headers"),
}
_MAX_FILE_BYTES = 1024 * 1024


class ConfigFile(Struct, forbid_unknown_fields=True):
    """docs/configuration.md describes each key. An unknown one is refused: it may be a misspelt `exclude`."""

    version: Literal[1] = 1

    endpoint: str = ""
    protocol: str = ""
    headers: dict[str, str] = {}
    headers_command: list[str] = []
    headers_lifetime: _Seconds = 900
    compression: str = ""
    timeout: _Seconds | None = None
    insecure: bool | None = None
    certificate: str = ""
    client_certificate: str = ""
    client_key: str = ""
    trace_url: str = ""

    signals: list[Signal] = []
    metrics_endpoint: str = ""
    metrics_protocol: str = ""
    metrics_headers: dict[str, str] = {}
    metrics_temporality: Temporality | None = None
    logs_endpoint: str = ""
    logs_protocol: str = ""
    logs_headers: dict[str, str] = {}

    content: Content | None = None
    trace_per: TracePer | None = None
    span_names: SpanNames | None = None
    backend: Backend | None = None
    prices: str = ""
    include: list[_Folder] = []
    exclude: list[_Folder] = []
    redact: list[str] = []
    home_relative_paths: bool = False
    export_paths: bool = True
    allow_paths: list[_Text] = []
    allow_hosts: list[_Host] = []
    identify_user: bool = False
    project_in_name: bool = False
    resource: dict[str, str] = {}

    transcript_folders: list[_Folder] = []
    stale_after: _Seconds = 600
    outbox_mib: Annotated[float, Meta(gt=0, le=1e9)] = 256


def beside(file: Path, written: str) -> Path:
    return file.parent / os.path.expanduser(written)  # noqa: PTH111


def layered(machine: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """The user's keys win, but can only add to what the machine's file keeps private."""
    moved = (key for key in _OF_ENDPOINT if key in machine and own.get(key, machine[key]) != machine[key])
    dropped = {name for key in moved for name in _OF_ENDPOINT[key]}
    table = {key: value for key, value in machine.items() if key not in dropped} | own
    table["resource"] = machine.get("resource", {}) | own.get("resource", {})
    return table | {key: [*machine.get(key, ()), *own.get(key, ())] for key in ("exclude", "redact")}


def read_text(path: Path, *, missing_ok: bool = False) -> str:
    """A small settings file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
        if len(data) > _MAX_FILE_BYTES:
            raise SettingError(f"{path}: over {_MAX_FILE_BYTES >> 20} MiB, which is too large for settings")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SettingError(f"{path}: line {line}: not UTF-8; save the file in that encoding") from None
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError) and not path.is_symlink():
            return ""
        raise SettingError(f"{path}: {error.strerror}") from None


def parse_config(text: str, path: Path) -> dict[str, Any]:
    """The keys that it sets, checked."""
    if not text:
        return {}
    table: dict[str, Any] = {}
    try:
        table = msgspec.toml.decode(text, type=dict[str, Any])
        for section in ("headers", "metrics_headers", "logs_headers", "resource"):
            if isinstance(inner := table.get(section), dict):
                table[section] = dict(_dotted(inner))
                for key in (inner.keys() - {"version"}).intersection(ConfigFile.__struct_fields__):
                    raise ValueError(f"{key} stands under [{section}]; move it above the first [table]")
        msgspec.convert(table, ConfigFile)
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{path}: {_in_plain_words(str(error), table, path)}") from None
    return table


def _in_plain_words(problem: str, table: dict[str, Any], path: Path) -> str:
    from difflib import get_close_matches

    for key in table.keys() - ConfigFile.__struct_fields__:
        near = get_close_matches(key, ConfigFile.__struct_fields__, 1)
        return f"unknown setting {key!r}" + (f"; did you mean {near[0]!r}?" if near else "")
    for key in CHOICES.keys() & table.keys():
        check_choice(table[key], CHOICES[key], f"{path}: {key}")
    wanted = "a host's name, with no scheme or port" if "$.allow_hosts" in problem else "a full path"
    problem = re.sub(r"Expected `str` matching regex .* - at", f"expected {wanted} - at", problem)
    return re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", problem)


def check_choice(value: object, kind: object, source: str) -> None:
    if value not in get_args(kind):
        raise SettingError(f"{source}: expected one of {', '.join(map(str, get_args(kind)))}, not {value!r}")


def _dotted(table: Mapping[str, object], prefix: str = "") -> list[tuple[str, object]]:
    """TOML reads `team.name = "x"` as a table within a table."""
    return [
        pair
        for key, value in table.items()
        for pair in (
            _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )
    ]


def read_prices(path: Path | None) -> Prices:
    if path is None:
        return Prices()
    text = read_text(path)
    try:
        decode = msgspec.json.decode if text.lstrip().startswith("{") else msgspec.toml.decode
        table = msgspec.convert(decode(text), dict[str, Any])
    except ValueError as error:
        raise SettingError(f"{path}: {error}") from None
    own = {}
    for model, rates in table.items():
        try:
            own[model] = msgspec.convert(rates, Rates)
        except msgspec.ValidationError as error:
            raise SettingError(f"{path}: the prices of {model!r}: {error}") from None
    return Prices(own)
