"""A session's spans as a tree in the terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from otelbridge.spans.side_effects import ARRAYS
from otelbridge.spans.span import Span
from otelbridge.words import counted, dollars, duration, printable, usage_summary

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
_VERBS = {"written": "wrote", "deleted": "deleted", "read": "read", "port": "opened", "connection": "reached"}


def draw(spans: Sequence[Span], console: Console, *, roots_only: bool = False) -> None:
    root = spans[-1]
    children: defaultdict[bytes, list[Span]] = defaultdict(list)
    for span in sorted(spans[:-1] if not roots_only else [], key=lambda span: span.start):
        children[span.parent_id or root.span_id].append(span)
    branches = ("|- ", "`- ", "|  ") if console.options.ascii_only else ("├─ ", "└─ ", "│  ")
    folder = str(root.attributes.get("process.working_directory", ""))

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
        code = span.attributes.get("process.exit.code")
        row.append(f"  FAILED{f' ({code})' if code else ''}", "bold red")
    if details := ", ".join(filter(None, _details(span, folder))):
        row.append("  " + printable(details), "dim")
    return row


def _details(span: Span, folder: str) -> Iterator[str]:
    attributes = span.attributes
    if span.error is not None:
        yield span.error or str(attributes["error.type"])
    if "otelbridge.unfinished" in attributes:
        yield "unfinished"
    if span.kind in ("model", "overhead"):
        if "gen_ai.usage.input_tokens" in attributes:
            floor = "at least " if "otelbridge.usage.incomplete" in attributes else ""
            yield f"{attributes['gen_ai.usage.input_tokens']:,} in"
            yield f"{floor}{attributes['gen_ai.usage.output_tokens']:,} out"
        if isinstance(cost := attributes.get("otelbridge.cost.usd"), float):
            yield dollars(cost)
    elif span.kind == "turn":
        yield f"turn {attributes['otelbridge.turn.index']}"
    elif span.kind == "wakeup":
        yield f"woken by {attributes['otelbridge.wakeup.cause']}"
    if attributes.get("otelbridge.total.model_calls"):
        yield usage_summary(attributes)
    touched = False
    for action, key in ARRAYS.items():
        if action in _VERBS and isinstance(targets := attributes.get(key), tuple):
            touched = True
            first = (
                targets[0].removeprefix(f"{folder}/").removeprefix(f"{folder}\\") if folder else targets[0]
            )
            yield f"{_VERBS[action]} {first}" + (f" +{len(targets) - 1}" if len(targets) > 1 else "")
    if not touched and span.error is None:
        yield str(attributes.get("otelbridge.command", ""))
