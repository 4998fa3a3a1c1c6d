"""The report in a terminal. Every text goes through `printable`, and none is read as markup."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime

from msgspec import structs
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from otelbridge.report.blocks import Block, Column, Row, View, joined, lasting, one_line
from otelbridge.report.model import Entry, Place, Report
from otelbridge.report.tables import short_id
from otelbridge.report.views import view_of
from otelbridge.words import printable

_ROWS, _SESSIONS = 5, 20
_WIDE = 110  # from here on, there is room for span ids in findings
_BAR = 12
_NARROWEST_NAME, _ROOMY_NAME, _WIDEST_TEXT = 7, 40, 24
_STYLES = {
    "failures": "red",
    "recurring": "red",
    "risks": "red",
    "ending": "red",
    "deletions": "magenta",
    "rebuilds": "yellow",
}


def draw(report: Report, console: Console) -> None:
    _Drawing(report, console).draw(view_of(report, _ROWS, _SESSIONS))


def ledger_lines(report: Report) -> Iterator[str]:
    """Every row of the ledger, in order of time, on one line however long, for `grep`."""
    for session in report.sessions:
        if session.ledger:
            yield printable(f"Ledger of {session.agent} session {session.id}")
            entries: list[Entry] = [entry for rows in structs.astuple(session.ledger) for entry in rows]
            for entry in sorted(entries, key=lambda entry: (entry.at.time, entry.action != "tool")):
                at = entry.at
                outcome = joined(
                    None if entry.duration_ms is None else lasting(entry.duration_ms),
                    "a pattern" if entry.pattern else None,
                    "renamed" if entry.renamed else None,
                    entry.error_type,
                    None if entry.exit_code is None else f"exit code {entry.exit_code}",
                    one_line(entry.command),
                )
                yield printable(
                    f"  {_local(at.time):%Y-%m-%d %H:%M:%S}  {at.span_id}  {at.agent:<15}  {entry.evidence}  "
                    f"{entry.action:<10}  {entry.target}{f'  ({outcome})' if outcome else ''}"
                )
            yield ""


class _Drawing:
    def __init__(self, report: Report, console: Console) -> None:
        self._console = console
        self._wide = console.width >= _WIDE
        self._several = len(report.sessions) > 1
        days = {_local(time).date() for session in report.sessions for time in (session.at.time, session.end)}
        self._clock = (
            "%Y-%m-%d %H:%M" if self._several else "%H:%M:%S" if len(days) == 1 else "%b %d %H:%M:%S"
        )

    def draw(self, view: View) -> None:
        began = f"from {_local(view.start.time):%Y-%m-%d %H:%M %Z}" if view.start else ""
        self._indented(_text(view.title, "bold"), 0)
        self._indented(_text(joined(*view.facts, began), "dim"), 0)
        for block in view.findings:
            self._finding(block)
        if view.clear:
            self._console.print()
            self._console.print(_text(view.clear, "green"))
        self._heading(Block("totals", "Totals"))
        figures = _grid("left", "right", "left")
        for figure in view.figures:
            figures.add_row(_text(figure.label), _text(figure.value, "bold"), _text(figure.detail, "dim"))
        self._indented(figures)
        for block in view.tables:
            self._table(block)
        for block in view.details:
            self._finding(block)
        self._console.print()
        for note in view.notes:
            self._indented(_text(note, "dim"), 0)

    def _finding(self, block: Block) -> None:
        style = _STYLES.get(block.key, "cyan")
        self._heading(block, style)
        grid = _grid("right", "left")
        grid.columns[0].min_width = 4
        for row in block.rows:
            figure, text, *command = row.cells
            lines = [_text(text)]
            if any(command):
                lines.append(_text(self._cut(command[0], self._console.width - 14), "cyan"))
            lines.append(_text(joined(row.detail, self._place(row.at) if row.at else ""), "dim"))
            grid.add_row(_text(figure or "-", f"bold {style}"), Text("\n").join(lines))
        self._indented(grid)
        self._footer(block)

    def _place(self, at: Place) -> str:
        return joined(
            f"at {_local(at.time):{self._clock}}" + (f" in {at.agent}" if at.agent_id else ""),
            f"session {short_id(at.session_id)}" if self._several else "",
            f"span {at.span_id}" if self._wide else "",
        )

    def _table(self, block: Block) -> None:
        header = [column.name for column in block.columns]
        titled = not block.lead  # then the title heads the first column
        if titled:
            header[0] = block.title
            self._console.print()
        else:
            self._heading(block)
        lines = [header, *([printable(cell) for cell in self._cells(block, row)] for row in block.rows)]
        widths, spare = self._fit(
            block.columns, [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
        )
        shown = [(i, block.columns[i]) for i in widths]
        for line, row in zip(lines, (None, *block.rows), strict=True):
            text = Text(style="" if row else "dim")
            for i, column in shown:
                cell = self._cut(line[i], widths[i], keep_end=column.kind == "name")
                gap = " " * (widths[i] - cell_len(cell))
                style = "dim" if column.kind in ("agent", "time", "span") else ""
                if titled and not row and not i:
                    text.append(f"{cell}{gap}  ", "bold not dim")
                else:
                    text.append("  " + (gap + cell if column.kind == "number" else cell + gap), style)
            if row and row.share and len(block.rows) > 1 and spare >= _BAR + 2:
                mark = "#" if self._console.options.ascii_only else "▇"
                text.append("  " + mark * round(row.share * _BAR), "blue")
            text.rstrip()
            self._console.print(text)
        self._footer(block)

    def _fit(self, columns: list[Column], wanted: list[int]) -> tuple[dict[int, int], int]:
        """The width of each column that there is room for, and the room left. The name gives way."""
        widths = {
            i: min(width, _WIDEST_TEXT) if column.kind in ("text", "agent") else width
            for i, (column, width) in enumerate(zip(columns, wanted, strict=True))
        }
        name = next(i for i, column in enumerate(columns) if column.kind in ("name", "words"))
        spare = self._console.width - sum(width + 2 for width in widths.values())
        for i in reversed(range(len(columns))):
            if columns[i].optional and spare < -max(widths[name] - _ROOMY_NAME, 0):
                spare += widths.pop(i) + 2
        if spare < 0:
            widths[name] = max(widths[name] + spare, _NARROWEST_NAME)
        return widths, spare

    def _cells(self, block: Block, row: Row) -> Iterator[str]:
        cells = iter(row.cells)
        for column in block.columns:
            if row.at and column.kind == "time":
                yield f"{_local(row.at.time):{self._clock}}"
            elif row.at and column.kind in ("agent", "span"):
                yield row.at.agent if column.kind == "agent" else row.at.span_id
            else:
                yield next(cells)

    def _cut(self, text: str, width: int, *, keep_end: bool = False) -> str:
        """Of a path, the end says most."""
        text = printable(text)
        if cell_len(text) <= width:
            return text
        mark = "..." if self._console.options.ascii_only else "…"
        text = text[-width:] if keep_end else text[:width]
        while text and cell_len(text) > width - len(mark):
            text = text[1:] if keep_end else text[:-1]
        return mark + text if keep_end else text + mark

    def _heading(self, block: Block, style: str = "") -> None:
        self._console.print()
        self._indented(_text(block.title, f"bold {style}") + _text(block.lead and f": {block.lead}"), 0)

    def _footer(self, block: Block) -> None:
        more = block.total - len(block.rows)
        for note in [f"and {more:,} more"] * (more > 0) + block.notes:
            self._indented(_text(note, "dim"))
        if block.advice:
            self._indented(_text(f"To do: {block.advice}", "italic"))

    def _indented(self, what: Table | Text, indent: int = 2) -> None:
        for line in self._console.render_lines(Padding.indent(what, indent), pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            self._console.print(text)


def _grid(*sides: str) -> Table:
    grid = Table.grid(padding=(0, 2))
    for side in sides:
        grid.add_column(
            justify="right" if side == "right" else "left", overflow="fold", no_wrap=side == "right"
        )
    return grid


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


def _local(time: datetime) -> datetime:
    try:
        return time.astimezone()
    except (OSError, OverflowError):  # Windows knows no zone for times around 1970 or after 3000
        return time
