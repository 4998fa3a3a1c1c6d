"""Fitting text and tables to a terminal. It does without rich, which takes as long as a history's answer."""

from __future__ import annotations

import os
import shutil
import sys
import unicodedata
from typing import NamedTuple

from otelbridge.words import printable

GAP = "  "
_NARROWEST = 8


class Column(NamedTuple):
    title: str
    cells: list[str]
    is_number: bool = False
    is_elastic: bool = False  # it is cut to make the table fit
    narrowest: int = 24  # other columns go before it is cut to less
    keeps_end: bool = False  # as a path should
    dispensable: int = 0  # in a narrow terminal, the highest goes first
    colour: str | None = None


def terminal_width() -> int | None:
    """None for a pipe, unless COLUMNS is set."""
    is_sized = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
    return shutil.get_terminal_size().columns if is_sized else None


def fitted(columns: list[Column], room: int) -> list[Column]:
    """Those that there is room for. Each one's cells are printable, of one width, and led by its title."""
    texts = [[column.title, *map(printable, column.cells)] for column in columns]
    widths = {index: max(map(width_of, cells)) for index, cells in enumerate(texts)}

    def within(cap: int = 0) -> dict[int, int]:
        return {
            index: min(width, cap or columns[index].narrowest) if columns[index].is_elastic else width
            for index, width in widths.items()
        }

    def fits(cap: int = 0) -> bool:
        return sum(within(cap).values()) + len(GAP) * (len(widths) - 1) <= room

    while not fits() and columns[least := max(widths, key=lambda it: columns[it].dispensable)].dispensable:
        del widths[least]
    cap = next(filter(fits, range(room, _NARROWEST, -1)), _NARROWEST)
    return [
        columns[index]._replace(cells=[_padded(columns[index], text, width) for text in texts[index]])
        for index, width in within(cap).items()
    ]


def _padded(column: Column, text: str, width: int) -> str:
    text = cut(text, width, keep_end=column.keeps_end)
    padding = " " * (width - width_of(text))
    return padding + text if column.is_number else text + padding


def cut(text: str, width: int, *, keep_end: bool = False) -> str:
    if width_of(text) <= width:
        return text
    mark, width = "…" if can_print("…") else "~", max(width, 1)
    text = text[-width:] if keep_end else text[:width]
    while width_of(text) >= width:
        text = text[1:] if keep_end else text[:-1]
    return mark + text if keep_end else text + mark


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(it) else 1 + (unicodedata.east_asian_width(it) in "WF") for it in text
    )


def can_print(text: str) -> bool:
    encoding = sys.stdout.encoding or "ascii"
    return text.encode(encoding, "replace").decode(encoding) == text
