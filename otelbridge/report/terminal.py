"""The report in a terminal. Every text goes through `printable`, and none is read as markup."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import structs
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from otelbridge.report import columns
from otelbridge.report.blocks import Block, Figure, Row, View, command_line, joined, lasting, local
from otelbridge.report.columns import GAP, cut, fitted, width_of
from otelbridge.report.model import Entry, Place, Report
from otelbridge.report.tables import placed_cells, short_id
from otelbridge.report.views import view_of
from otelbridge.words import printable

_ROWS, _SESSIONS = 5, 20
_SCREEN, _FEWEST_FINDINGS, _LATEST_SESSIONS = 36, 2, 5  # of the short report
_BAR, _ROOMY_NAME, _WIDEST_TEXT = 12, 40, 24
_STYLES = {
    "failures": "red",
    "recurring": "red",
    "risks": "red",
    "ending": "red",
    "stalls": "red",
    "deletions": "magenta",
    "rebuilds": "yellow",
}


def draw(report: Report, console: Console, arguments: Mapping[str, str], *, details: bool) -> None:
    """`arguments` has, by a session's id, how to name it to `otelbridge show`."""
    drawing = _Drawing(report, console, arguments)
    if details:
        drawing.whole(view_of(report, _ROWS, _SESSIONS))
    else:
        drawing.short(view_of(report, _ROWS, _LATEST_SESSIONS))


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
                    command_line(entry.command),
                )
                yield printable(
                    f"  {local(at.time):%Y-%m-%d %H:%M:%S}  {at.span_id}  {at.agent:<15}  {entry.evidence}  "
                    f"{entry.action:<10}  {entry.target}{f'  ({outcome})' if outcome else ''}"
                )
            yield ""


class _Drawing:
    """Its parts give lines, so that the short report can count them."""

    def __init__(self, report: Report, console: Console, arguments: Mapping[str, str]) -> None:
        self._console, self._arguments, self._report = console, arguments, report
        self._several = len(report.sessions) > 1
        days = {local(time).date() for session in report.sessions for time in (session.at.time, session.end)}
        self._clock = (
            "%Y-%m-%d %H:%M" if self._several else "%H:%M:%S" if len(days) == 1 else "%b %d %H:%M:%S"
        )

    def whole(self, view: View) -> None:
        lines = [*self._title(view), Text(), *self._figures(view.story, 0)]
        lines += (line for block in view.findings for line in self._finding(block, _ROWS))
        lines += (
            *self._clear(view),
            *self._heading(Block("totals", "Totals")),
            *self._figures(view.figures, 2),
        )
        lines += (line for block in view.tables for line in self._table(block))
        lines += (line for block in view.details for line in self._finding(block, _ROWS))
        self._print([*lines, Text(), *self._notes(view.notes + view.gaps, 0)])

    def short(self, view: View) -> None:
        """About one screen: each finding gets a row before any gets a second."""
        top = [*self._title(view), Text(), *self._figures([*view.story, *_brief(view.figures)], 0)]
        sessions = [line for block in view.tables if block.key == "sessions" for line in self._table(block)]
        bottom = [*self._clear(view), *sessions, Text(), *self._notes(view.gaps, 0), *self._next()]
        room = _SCREEN - len(top) - len(bottom) + len(sessions)
        shown: list[list[Text]] = []
        for block in view.findings:
            lines = list(self._finding(block, 1, short=True))
            if len(shown) >= _FEWEST_FINDINGS and sum(map(len, shown)) + len(lines) + 2 > room:
                break
            shown.append(lines)
        left = [f"{it.title.lower()} ({max(it.total, len(it.rows)):,})" for it in view.findings[len(shown) :]]
        also = [Text(), *self._wrapped(_text(f"Also, with --details: {joined(*left)}."), 0)] if left else []
        for rows in range(2, _ROWS + 1):
            for index, block in enumerate(view.findings[: len(shown)]):
                lines = list(self._finding(block, rows, short=True))
                fits = sum(map(len, shown)) - len(shown[index]) + len(lines) + len(also) <= room
                if fits or (block.key == "risks" and rows <= _FEWEST_FINDINGS + 1):
                    shown[index] = lines
        self._print([*top, *(line for lines in shown for line in lines), *also, *bottom])

    def _print(self, lines: list[Text]) -> None:
        for line in lines:
            line.rstrip()
            self._console.print(line, soft_wrap=True)  # a command stays one line, to be copied

    def _title(self, view: View) -> Iterator[Text]:
        began = f"from {local(view.start.time):%Y-%m-%d %H:%M %Z}" if view.start else ""
        yield from self._wrapped(_text(view.title, "bold"), 0)
        yield from self._wrapped(_text(joined(*view.facts, began), "dim"), 0)

    def _figures(self, figures: list[Figure], indent: int) -> Iterator[Text]:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(no_wrap=True)
        grid.add_column(overflow="fold")
        for figure in figures:
            if figure.label in ("Asked", "Answered"):
                text = _text(cut(printable(figure.value), self._console.width - 10))
            else:
                text = _text(figure.value, "bold") + _text(figure.detail and f" ({figure.detail})", "dim")
            grid.add_row(_text(figure.label), text)
        return self._wrapped(grid, indent)

    def _clear(self, view: View) -> list[Text]:
        return [Text(), *self._wrapped(_text(view.clear, "green"), 0)] if view.clear else []

    def _next(self) -> Iterator[Text]:
        latest = self._report.sessions[-1]
        is_silent = self._report.content in ("none", "commands")
        more = "--details adds the tables" + ", --content conversation what was asked" * is_silent
        yield from self._notes([f"{more}, and --html FILE writes a page."], 0)
        command = f"otelbridge show {self._arguments[latest.id]}"
        yield _text(f"To read {'the latest' if self._several else 'it'}: ", "dim") + _text(command, "blue")

    def _finding(self, block: Block, limit: int, *, short: bool = False) -> Iterator[Text]:
        style, rows = _STYLES.get(block.key, "cyan"), block.rows[:limit]
        more = max(block.total, len(block.rows)) - len(rows)
        yield from self._heading(block, style, f" ({more:,} more)" * (short and more > 0))
        margin = max(4, *(width_of(row.cells[0]) for row in rows)) + 4
        room = self._console.width - margin
        for row in rows:
            figure, text, *command = row.cells
            place = self._place(row.at) if row.at else ""
            if short:
                second = _text(cut(printable("".join(command)), room), "cyan")
                facts = joined(place, row.detail).split(", ")
                while facts and second.cell_len + len(GAP + joined(*facts)) > room:
                    facts.pop()
                second += _text(GAP * bool(second) + joined(*facts), "dim")
                lines = [_text(cut(printable(text), room)), second]
            else:
                lines = list(self._wrapped(_text(text), 0, room))
                lines += (_text(cut(printable(it), room), "cyan") for it in command if it)
                lines += self._wrapped(_text(joined(row.detail, place), "dim"), 0, room)
            if row.at:
                command_to_show = (
                    f"otelbridge show {self._arguments[row.at.session_id]} --span {row.at.span_id[:8]}"
                )
                lines.append(_text(command_to_show, "blue"))
            for number, line in enumerate(lines):
                yield _text(f"{'' if number else figure or '-':>{margin - 2}}  ", f"bold {style}") + line
        yield from self._footer(block, 0 if short else more)

    def _place(self, at: Place) -> str:
        return joined(
            f"session {short_id(at.session_id)}" if self._several else "",
            f"at {local(at.time):{self._clock}}" + (f" in {at.agent}" if at.agent_id else ""),
        )

    def _table(self, block: Block) -> Iterator[Text]:
        is_titled = not block.lead  # then the title heads the first column
        yield from [Text()] if is_titled else self._heading(block)
        cells = zip(*(self._cells(block, row) for row in block.rows), strict=True)
        wanted = [
            columns.Column(
                block.title if is_titled and not index else column.name,
                [cut(it, _WIDEST_TEXT) if column.kind in ("text", "agent") else it for it in texts],
                is_number=column.kind == "number",
                is_elastic=column.kind in ("name", "words"),
                narrowest=_ROOMY_NAME,
                keeps_end=column.kind == "name" and block.key != "filling",
                dispensable=index * column.optional,
                colour="dim" if column.kind in ("agent", "time", "span", "session") else None,
            )
            for index, (column, texts) in enumerate(zip(block.columns, cells, strict=True))
        ]
        shown = fitted(wanted, self._console.width - len(GAP))
        for number, row in enumerate((None, *block.rows)):
            line = Text(style="" if row else "dim")
            for index, column in enumerate(shown):
                if is_titled and not row and not index:
                    line.append(column.cells[0] + GAP, "bold not dim")
                else:
                    line.append(GAP + column.cells[number], column.colour)
            if row and row.share and len(block.rows) > 1 and line.cell_len + _BAR + 2 <= self._console.width:
                mark = "#" if self._console.options.ascii_only else "▇"
                line.append(GAP + mark * round(row.share * _BAR), "blue")
            yield line
        yield from self._footer(block, block.total - len(block.rows))

    def _cells(self, block: Block, row: Row) -> list[str]:
        left = iter(row.cells)
        placed = placed_cells(row.at, f"{local(row.at.time):{self._clock}}") if row.at else {}
        return [placed[column.kind] if column.kind in placed else next(left) for column in block.columns]

    def _heading(self, block: Block, style: str = "", more: str = "") -> Iterator[Text]:
        title = (
            _text(block.title, f"bold {style}") + _text(block.lead and f": {block.lead}") + _text(more, "dim")
        )
        yield from (Text(), *self._wrapped(title, 0))

    def _footer(self, block: Block, more: int) -> Iterator[Text]:
        yield from self._notes([f"and {more:,} more"] * (more > 0) + block.notes, 2)
        if block.advice:
            yield from self._wrapped(_text(f"To do: {block.advice}", "italic"), 2)

    def _notes(self, notes: list[str], indent: int) -> Iterator[Text]:
        return (line for note in notes for line in self._wrapped(_text(note, "dim"), indent))

    def _wrapped(self, what: Table | Text, indent: int, width: int | None = None) -> Iterator[Text]:
        options = self._console.options.update(width=width or self._console.width)
        for line in self._console.render_lines(Padding.indent(what, indent), options, pad=False):
            yield Text.assemble(*((segment.text, segment.style or "") for segment in line))


def _brief(figures: list[Figure]) -> Iterator[Figure]:
    """The totals in two lines."""
    named = {figure.label: figure for figure in figures}
    time, turns, calls = named["Wall time"], named["Turns"], named["Tool calls"]
    yield Figure(
        "Work",
        joined(
            time.value * (time.value != "unknown"),
            f"{turns.value} turn{'s' * (turns.value != '1')}",
            f"{calls.value} tool call{'s' * (calls.value != '1')}",
        ),
        joined(calls.detail, turns.detail, named["Model calls"].detail),
    )
    yield named.get("Cost") or Figure("Cost", "unknown", "no usage recorded")


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))
