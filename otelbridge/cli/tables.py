"""Rows as a table, as CSV or as JSON. It does without rich, which takes as long as the answer."""

from __future__ import annotations

import csv
import io
import os
import shutil
import sys
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import click
import msgspec

from otelbridge.export.output import Output, writing
from otelbridge.words import encodable, printable

_PIPED_WIDTH, _GAP = 200, "  "
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # and their full-width forms


class Column(NamedTuple):
    title: str
    cells: list[str]
    is_number: bool = False
    is_elastic: bool = False  # it is cut to make the table fit
    narrowest: int = 24  # other columns go before it is cut to less
    keeps_end: bool = False  # as a path should
    dispensable: int = 0  # in a narrow terminal, the highest goes first
    colour: str | None = None


def print_json(rows: Sequence[msgspec.Struct]) -> None:
    try:
        data = msgspec.json.encode(rows)
    except UnicodeEncodeError:  # a file's name that is not Unicode
        import json

        data = json.dumps(msgspec.to_builtins(rows)).encode()
    Output("-").write(data + b"\n")


def print_csv(rows: Sequence[msgspec.Struct], fields: Sequence[str]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(fields)
    writer.writerows(map(_csv_cell, msgspec.structs.astuple(row)) for row in rows)
    Output("-").write(text.getvalue().encode())


def _csv_cell(value: object) -> object:
    """A spreadsheet runs text that begins as a formula does, also after a `;` where that separates cells."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | list):
        text = printable(encodable(value if isinstance(value, str) else os.pathsep.join(value)))
        return ";".join(
            f"'{it}" if it.lstrip(' "').startswith(_FORMULA_STARTS) else it for it in text.split(";")
        )
    return value


def print_table(columns: list[Column], *, bold_last: bool = False) -> None:
    is_sized = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
    room = shutil.get_terminal_size().columns if is_sized else _PIPED_WIDTH
    columns = [column._replace(cells=[column.title, *map(printable, column.cells)]) for column in columns]
    shown = _fitted([(column, max(map(_width, column.cells))) for column in columns], room)
    lines, last = [], len(columns[0].cells) - 1
    for number in range(last + 1):
        is_bold = not number or (bold_last and number == last)
        cells = [_padded(column, column.cells[number], width) for column, width in shown]
        cells[-1] = cells[-1].rstrip()
        colours = [column.colour if number else None for column, _ in shown]
        styled = (click.style(it, fg, bold=is_bold or None) for it, fg in zip(cells, colours, strict=True))
        lines.append(_GAP.join(it for it, text in zip(styled, cells, strict=True) if text))
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    with writing("standard output"):
        click.echo("\n".join(lines), color=False if os.environ.get("NO_COLOR") else None)


def can_print(text: str) -> bool:
    return (
        text.encode(sys.stdout.encoding or "ascii", "replace").decode(sys.stdout.encoding or "ascii") == text
    )


def _fitted(columns: list[tuple[Column, int]], room: int) -> list[tuple[Column, int]]:
    def needed(cap: int = 0) -> int:
        widths = [
            min(width, cap or column.narrowest) if column.is_elastic else width for column, width in columns
        ]
        return sum(widths) + len(_GAP) * (len(widths) - 1)

    while needed() > room and (least := max(columns, key=lambda it: it[0].dispensable))[0].dispensable:
        columns.remove(least)
    cap = next((cap for cap in range(room, 8, -1) if needed(cap) <= room), 8)
    return [(column, min(width, cap) if column.is_elastic else width) for column, width in columns]


def _padded(column: Column, text: str, width: int) -> str:
    if _width(text) > width:
        mark = "…" if can_print("…") else "~"
        text = text[-width:] if column.keeps_end else text[:width]
        while _width(text) >= width:
            text = text[1:] if column.keeps_end else text[:-1]
        text = mark + text if column.keeps_end else text + mark
    padding = " " * (width - _width(text))
    return padding + text if column.is_number else text + padding


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(it) else 1 + (unicodedata.east_asian_width(it) in "WF") for it in text
    )
