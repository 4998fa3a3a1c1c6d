"""What the terminal and the page both show, and the wording of the numbers in it."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Literal

from msgspec import Struct

from otelbridge.report.model import Place, Spend
from otelbridge.report.steps import MS, shortened
from otelbridge.words import counted, dollars, duration

_LINE = 160
_LONG_CD = re.compile(r"^cd [^\s;&|]{20,} && ")
_OPENING_COMMENTS = re.compile(r"\A(?:\s*+#.*+\n)++\s*+(?=.)")


class Row(Struct, omit_defaults=True):
    cells: list[str]
    at: Place | None = None
    detail: str = ""  # a finding's second line
    share: float | None = None  # drawn as a bar
    order: list[float | str] = []  # what to sort by in each column, where a table can be sorted


class Column(Struct, omit_defaults=True):
    name: str
    # "name" and "words" may be long, and keep their end and their start. "agent", "time", "span" and
    # "session" take no cell: they show the row's place.
    kind: Literal["number", "text", "name", "words", "agent", "time", "span", "session"] = "number"
    optional: bool = False  # left out where there is little room


class Block(Struct, omit_defaults=True):
    """A table or, with no columns, a finding, whose cells are a figure, a text and perhaps a command."""

    key: str
    title: str
    lead: str = ""
    rows: list[Row] = []
    columns: list[Column] = []
    total: int = 0  # how many rows there would be with none left out
    notes: list[str] = []
    advice: str = ""  # what to do about a finding


class Figure(Struct):
    label: str
    value: str
    detail: str = ""


class View(Struct):
    title: str
    facts: list[str]
    start: Place | None
    story: list[Figure]  # what was asked, how it came out, and what changed
    figures: list[Figure]
    findings: list[Block]
    clear: str  # what was looked for and not found
    details: list[Block]  # findings that are true, and cost little
    tables: list[Block]
    notes: list[str]
    gaps: list[str] = []  # the notes that even a short report has: what it lacks


def lasting(milliseconds: int) -> str:
    return duration(milliseconds * MS)


def cost_of(spend: Spend) -> str:
    if spend.cost_usd is None:
        return "unknown" if spend.calls else "-"
    return at_least(spend.incomplete_calls or spend.unpriced_calls) + dollars(spend.cost_usd)


def at_least(gaps: int) -> str:
    return "at least " if gaps else ""


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count) or counted(count, "time")


def joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def one_line(text: str | None) -> str:
    return shortened(" ".join((text or "").split()), _LINE)


def command_line(command: str | None) -> str:
    """Without what would fill the line: comments before the command, and going to the project.

    A line's end is marked, or what follows a comment would look like a part of it.
    """
    command = _LONG_CD.sub("cd ... && ", _OPENING_COMMENTS.sub("", command or ""))
    lines = map(str.strip, command.replace("\\\n", " ").split("\n"))
    return one_line(" ↵ ".join(filter(None, lines)))


def local(time: datetime) -> datetime:
    try:
        return time.astimezone()
    except (OSError, OverflowError):  # Windows knows no zone for times around 1970 or after 3000
        return time


def either(names: list[str]) -> str:
    return " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def relative(path: str, folder: str | None) -> str:
    if folder and path.startswith((f"{folder}/", f"{folder}\\")):
        return path[len(folder) + 1 :] or path
    return path
