"""The report as GitHub's Markdown, for a job's summary or a comment on a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.report.blocks import Block, Row, joined, one_line
from otelbridge.report.model import Place, Report
from otelbridge.report.tables import placed_cells, short_id
from otelbridge.report.views import view_of
from otelbridge.words import printable

_ROWS, _SESSIONS = 5, 20  # so that it fits in a comment, which holds 65,536 characters
_SHOWN_TABLES = ("kinds", "filling", "changes")
# Nothing in such text is markup, a link, a mention, a reference or an emoji.
_PLAIN = re.compile(r"(?:[A-Za-z0-9 ,;%$~+()'/-]|[.:](?![^ 0-9])|(?<=[a-z])_(?=[a-z]))*+")


def markdown(report: Report) -> str:
    return "\n".join(_lines(report))


def _lines(report: Report) -> Iterator[str]:
    view, several = view_of(report, _ROWS, _SESSIONS), len(report.sessions) > 1
    began = f"from {view.start.time:%Y-%m-%d %H:%M} UTC" if view.start else ""
    yield from (f"## {_text(view.title)}", "", joined(*map(_text, view.facts), began), "")
    yield from (f"- **{it.label}:** {joined(_text(it.value), _text(it.detail))}" for it in view.story)
    yield ""
    yield from _table(
        [figure.label for figure in view.figures],
        [[figure.value for figure in view.figures], [figure.detail for figure in view.figures]],
    )
    for block in view.findings:
        yield from _finding(block, several)
    if view.clear:
        yield from (_sentence(view.clear), "")
    for block in view.tables:
        if block.key in _SHOWN_TABLES:
            yield from _block(block)
    yield from ("<details><summary>Details</summary>", "")
    for block in view.details:
        yield from _finding(block, several)
    for block in view.tables:
        if block.key not in _SHOWN_TABLES:
            yield from _block(block)
    yield from ("</details>", "", " ".join(map(_sentence, view.notes + view.gaps)), "")


def _heading(block: Block) -> Iterator[str]:
    yield from (f"### {block.title}{f': {_text(block.lead)}' if block.lead else ''}", "")


def _footer(block: Block) -> Iterator[str]:
    more = block.total - len(block.rows)
    for note in [f"And {more:,} more."] * (more > 0) + block.notes:
        yield from (_sentence(note), "")
    if block.advice:
        yield from (f"> {block.advice}", "")


def _finding(block: Block, several: bool) -> Iterator[str]:
    yield from _heading(block)
    for row in block.rows:
        figure, text, *command = row.cells
        place = _place(row.at, several) if row.at else ""
        first = f"**{_text(figure)}** {_text(text)}" if figure else _code(text)
        yield "- " + "<br>".join(
            [first, *map(_code, filter(None, command)), joined(_text(row.detail), place)]
        )
    yield ""
    yield from _footer(block)


def _place(at: Place, several: bool) -> str:
    session = f"session {_code(short_id(at.session_id))}" if several else ""
    agent = f" in {_text(at.agent)}" if at.agent_id else ""
    return joined(f"at {at.time:{'%Y-%m-%d ' * several}%H:%M:%S}{agent}", session, f"span `{at.span_id}`")


def _block(block: Block) -> Iterator[str]:
    def cells(row: Row) -> list[str]:
        left, at = iter(row.cells), row.at
        placed = placed_cells(at, f"{at.time:%Y-%m-%d %H:%M:%S}") if at else {}
        return [placed[column.kind] if column.kind in placed else next(left) for column in block.columns]

    yield from _heading(block)
    right = [column.kind == "number" for column in block.columns]
    yield from _table([column.name for column in block.columns], list(map(cells, block.rows)), right)
    yield from _footer(block)


def _table(names: list[str], rows: list[list[str]], right: list[bool] | None = None) -> Iterator[str]:
    yield f"| {' | '.join(names)} |"
    yield "|" + "".join("--:|" if is_right else "---|" for is_right in right or [False] * len(names))
    for row in rows:
        # A backslash before a pipe would undo its escape.
        cells = (
            re.sub(r"(\\?)\|", lambda pipe: pipe[1] + " " * len(pipe[1]) + r"\|", _text(cell)) for cell in row
        )
        yield f"| {' | '.join(cells)} |"
    yield ""


def _sentence(text: str) -> str:
    """Our own words, among which a name may stand."""
    return " ".join(map(_text, text.split())).replace("+ ", "\\+ ", text.startswith("+"))


def _text(text: str) -> str:
    text = one_line(text)
    return re.sub(r"[$~]", r"\\\g<0>", text) if _PLAIN.fullmatch(text) else _code(text)


def _code(text: str) -> str:
    """Inside a code span nothing is read, as long as no run of backticks in it is as long as its fence."""
    text = printable(one_line(text))
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
