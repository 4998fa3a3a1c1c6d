"""The formats that otelbridge reads. Each is one module and one row here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePath
from pkgutil import resolve_name

from otelbridge.errors import SettingError
from otelbridge.formats.base import Format, Header, Json

# Name to "module:attribute". A module is imported only when detection gets as far as its row.
_REGISTRY = {
    "claude-code": "otelbridge.formats.claude_code:FORMAT",
    "codex": "otelbridge.formats.codex:FORMAT",
    "treeship": "otelbridge.formats.treeship:FORMAT",
    "dsh": "otelbridge.formats.dsh:FORMAT",
    "pi": "otelbridge.formats.pi:FORMAT",
    "omp": "otelbridge.formats.pi:OMP_FORMAT",
    "gemini": "otelbridge.formats.gemini:FORMAT",
    "opencode": "otelbridge.formats.opencode:FORMAT",
    "kilo": "otelbridge.formats.opencode:KILO_FORMAT",
    "copilot": "otelbridge.formats.copilot:FORMAT",
    "qwen": "otelbridge.formats.qwen:FORMAT",
    "cline": "otelbridge.formats.cline:FORMAT",
    "cursor": "otelbridge.formats.cursor:FORMAT",
    "rightkit": "otelbridge.formats.rightkit:FORMAT",
    "atomic": "otelbridge.formats.atomic:FORMAT",
    "atif": "otelbridge.formats.atif:FORMAT",
    "otelbridge": "otelbridge.formats.native:FORMAT",
}
ENTRY_POINT_GROUP = "otelbridge.formats"


def format_names() -> list[str]:
    return [*_REGISTRY, *_plugins()]


@cache
def format_named(name: str) -> Format:
    target = _REGISTRY.get(name) or _plugins().get(name)
    if target is None:
        raise SettingError(f"unknown format {name!r}; the formats are {', '.join(format_names())}")
    try:
        found = resolve_name(target)
    except Exception as error:  # another package's import can raise anything
        raise SettingError(f"the format {name!r} ({target}) cannot be loaded: {error}") from None
    if not isinstance(found, Format) or found.name != name:
        raise SettingError(f"{target} is not a Format named {name!r}")
    return found


def all_formats() -> Iterator[Format]:
    """Ours first. Other packages' are looked for only after them, and a broken one is passed over."""
    yield from map(format_named, _REGISTRY)
    yield from _working_plugins()


@cache
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {
        point.name: point.value
        for point in entry_points(group=ENTRY_POINT_GROUP)
        if point.name not in _REGISTRY
    }


@cache
def _working_plugins() -> list[Format]:
    import logging

    working = []
    for name in _plugins():
        try:
            working.append(format_named(name))
        except SettingError as error:
            logging.getLogger("otelbridge").warning("otelbridge: %s", error)
    return working


def detect(records: Sequence[Json], path: PurePath, only: str | None = None) -> tuple[Format, Header] | None:
    """The format that claims a transcript's first records, and what it makes of them."""
    for format in [format_named(only)] if only else all_formats():
        if header := format.detect(records, path):
            return format, header
    return None
