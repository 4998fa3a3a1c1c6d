"""A session's spans as a tree in the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from otelbridge.events import Action
from otelbridge.spans.span import Span
from otelbridge.words import counted, dollars, duration, printable

_MAX_ROWS = 400  # in a longer tree, work that went well is folded
_MAX_DEPTH = 40
_STYLES = {
    "session": "bold",
    "turn": "bold cyan",
    "wakeup": "cyan",
    "agent": "bold magenta",
    "model": "dim",
    "overhead": "dim",
}
_VERBS: dict[Action, str] = {
    "read": "read",
    "written": "wrote",
    "deleted": "deleted",
    "port": "opened",
    "connection": "reached",
}


def draw(spans: Sequence[Span], console: Console, *, roots_only: bool = False) -> None:
    root = spans[-1]
    children: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span in sorted(spans[:-1] if not roots_only else [], key=lambda span: span.start):
        children[span.parent_id or root.span_id].append(span)
    branches = ("|- ", "`- ", "|  ") if console.options.ascii_only else ("├─ ", "└─ ", "│  ")
    folder = root.session.folder if root.session else ""

    def rows(parent: Span, indent: str) -> Iterator[Text]:
        below = children[parent.span_id] if len(indent) < 3 * _MAX_DEPTH else []
        shown = [span for span in below if len(spans) <= _MAX_ROWS or _stands_out(span, children)]
        for span in shown:
            last = span is shown[-1] and len(shown) == len(below)
            yield _row(span, indent + branches[last], folder)
            yield from rows(span, indent + ("   " if last else branches[2]))
        if folded := len(below) - len(shown):
            yield Text(f"{'':8}{indent}{branches[1]}{counted(folded, 'call')} that went well", "dim")

    for row in (_row(root, "", folder), *rows(root, "")):
        console.print(row, no_wrap=True, overflow="crop" if console.options.ascii_only else "ellipsis")


def _stands_out(span: Span, children: dict[bytes, list[Span]]) -> bool:
    return span.kind not in ("model", "tool") or span.error is not None or bool(children.get(span.span_id))


def _row(span: Span, indent: str, folder: str) -> Text:
    failed = span.error is not None
    name = printable(span.name)
    row = Text.assemble(
        (f"{duration(span.end - span.start):>7} {indent}", "dim"),
        (name, "red" if failed else _STYLES.get(span.kind, "")),
    )
    if failed:
        code = span.exit_code
        row.append(f"  FAILED{f' ({code})' if code else ''}", "bold red")
    if details := ", ".join(filter(None, _details(span, folder))):
        row.append("  " + printable(details), "dim")
    return row


def _details(span: Span, folder: str) -> Iterator[str]:
    if span.error is not None:
        yield span.error or span.error_type
    if span.unfinished:
        yield "unfinished"
    if span.usage:
        yield f"{span.usage.input:,} in"
        yield f"{'at least ' * span.usage_incomplete}{span.usage.output:,} out"
    if span.cost is not None:
        yield dollars(span.cost)
    if span.kind == "turn" and f"#{span.index}" not in span.name:
        yield f"turn {span.index}"
    elif span.cause not in span.name:
        yield f"woken by {span.cause}"
    if span.totals and span.totals.model_calls:
        yield span.totals.usage_summary()
    touched = False
    for action, verb in _VERBS.items():
        if action not in (span.file_counts or ()) and (targets := span.targets(action)):
            touched = True
            first = (
                targets[0].removeprefix(f"{folder}/").removeprefix(f"{folder}\\") if folder else targets[0]
            )
            yield f"{verb} {first}" + (f" and {len(targets) - 1} more" if len(targets) > 1 else "")
    if not touched and span.error is None:
        yield span.command
