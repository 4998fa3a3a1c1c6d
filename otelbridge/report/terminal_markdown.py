"""A reply's Markdown in a terminal, drawn by rich so that none of its text is lost."""

from __future__ import annotations

from typing import ClassVar

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.table import Table
from rich.theme import Theme

from otelbridge.report.markup import parse

_NARROWEST_COLUMN = 8
# Rich's own styles for code have a black background.
_CONSOLE = Console(theme=Theme({"markdown.code": "cyan", "markdown.code_block": "cyan"}))


class _FoldingTable(TableElement):
    """Rich would cut a long word, such as a path."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Document(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {**Markdown.elements, "table_open": _FoldingTable}


def rendered(text: str, width: int) -> list[list[Segment]] | None:
    """None if it cannot be drawn whole."""
    if (tokens := parse(text)) is None:  # rich's own parser drops what looks like HTML
        return None
    columns = 0
    for token in tokens:
        columns = 0 if token.type == "table_open" else columns + (token.type == "th_open")
        if columns * _NARROWEST_COLUMN > width:
            return None
    document = _Document("", "ansi_dark", hyperlinks=False)
    document.parsed = tokens
    return _CONSOLE.render_lines(document, _CONSOLE.options.update(width=width), pad=False)
