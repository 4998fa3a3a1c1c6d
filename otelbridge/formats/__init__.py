"""The formats that otelbridge reads. Each is one module and one row here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import PurePath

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
    "otelbridge": "otelbridge.formats.native:FORMAT",
}


def format_names() -> list[str]:
    return list(_REGISTRY)


@cache
def format_named(name: str) -> Format:
    if name not in _REGISTRY:
        raise SettingError(f"unknown format {name!r}; the formats are {', '.join(format_names())}")
    module, _, attribute = _REGISTRY[name].partition(":")
    found: Format = getattr(import_module(module), attribute)
    return found


def all_formats() -> Iterator[Format]:
    return map(format_named, format_names())


def detect(records: Sequence[Json], path: PurePath, only: str | None = None) -> tuple[Format, Header] | None:
    """The format that claims a transcript's first records, and what it makes of them."""
    for format in [format_named(only)] if only else all_formats():
        if header := format.detect(records, path):
            return format, header
    return None
