"""Rows as a table, as CSV or as JSON. It does without rich, which takes as long as the answer."""

from __future__ import annotations

import csv
import io
import os
import re
import sys
from collections.abc import Sequence
from datetime import datetime

import click
import msgspec

from otelbridge.export.output import Output, writing
from otelbridge.report.columns import GAP, Column, can_print, fitted, terminal_width
from otelbridge.words import encodable, printable

__all__ = ["Column", "can_print", "print_csv", "print_json", "print_table", "wants_colour"]

_PIPED_WIDTH = 200
# Also the signs' full-width forms. Where `;` separates cells, a cell may begin after it, or on a new line.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*+[-=+@\uff1d\uff0b\uff0d\uff20])', re.MULTILINE)


def print_json(rows: object) -> None:
    try:
        data = msgspec.json.encode(rows)
    except UnicodeEncodeError:  # a file's name that is not Unicode
        import json

        data = json.dumps(msgspec.to_builtins(rows)).encode()
    Output("-").write(data + b"\n")


def print_csv(
    rows: Sequence[object], fields: Sequence[str], *, with_header: bool = True, keep_lines: bool = False
) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([fields] * with_header)
    writer.writerows([_csv_cell(getattr(row, name), keep_lines) for name in fields] for row in rows)
    Output("-").write(text.getvalue().encode())


def _csv_cell(value: object, keep_lines: bool) -> object:
    """A spreadsheet runs text that begins as a formula does."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | list):
        text = encodable(value if isinstance(value, str) else os.pathsep.join(value))
        return _FORMULA.sub("'", "\n".join(map(printable, text.split("\n") if keep_lines else [text])))
    return value


def print_table(columns: list[Column], *, bold_last: bool = False) -> None:
    shown = fitted(columns, terminal_width() or _PIPED_WIDTH)
    lines, last = [], len(columns[0].cells)
    for number in range(last + 1):
        is_bold = not number or (bold_last and number == last)
        cells = [column.cells[number] for column in shown]
        cells[-1] = cells[-1].rstrip()
        colours = [column.colour if number else None for column in shown]
        styled = (click.style(it, fg, bold=is_bold or None) for it, fg in zip(cells, colours, strict=True))
        lines.append(GAP.join(it for it, text in zip(styled, cells, strict=True) if text))
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="replace")
    with writing("standard output"):
        click.echo("\n".join(lines), color=wants_colour())


def wants_colour() -> bool:
    is_able = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return not os.environ.get("NO_COLOR") and (is_able or bool(os.environ.get("FORCE_COLOR")))
