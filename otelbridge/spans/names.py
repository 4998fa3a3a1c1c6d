"""What a span is called. A name is made of the span's own facts, so it shows nothing that they may not."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from otelbridge.effects.paths import base_name
from otelbridge.effects.shell.programs import find_program
from otelbridge.spans.attributes import OPERATIONS
from otelbridge.spans.facts import SideEffect
from otelbridge.spans.json_text import structure_of
from otelbridge.spans.options import SpanNames
from otelbridge.spans.span import Span
from otelbridge.spans.titles import title_of
from otelbridge.words import printable

_LENGTH, _LEAST_QUOTED, _LONGEST_DETAIL = 80, 30, 44
_VERBS = OPERATIONS | {"overhead": "overhead"}
_WORD = re.compile(r"[A-Za-z][\w:.-]{0,23}")
_FILE = re.compile(r"[\w@~.\[\]/\\-]*(?:/[\w.-]+/?|\w\.[A-Za-z]\w{0,5})(?=$|::)")
_END_OF_COMMAND = re.compile(r"[|;&<>()\n]| \d>")
_QUOTED = re.compile(r"""'[^']*'?|"[^"]*"?""")
# After these, the next word says more than they do.
_GROUPS = frozenset(
    ("run", "exec", "x", "dlx", "compose", "pr", "issue", "mr", "stash", "worktree", "pip", "mod")
)
_TAKES_TASK = frozenset(("make", "just", "task", "rake", "gradle", "gradlew", "mvn", "nx", "turbo", "mise"))
_TELLING = {"connection": 0, "written": 1, "deleted": 2, "read": 3}  # the effects that may name a call
_ASKED = ("pattern", "query", "description", "subject")  # arguments that say what a call is after


def subject_of(span: Span) -> str:
    """The model, the tool with its skill or program, the process or the agent."""
    kind = span.kind
    if kind == "tool":
        detail = span.skill or span.program
        return f"{span.tool} {detail}" if detail else span.tool
    if kind == "model" or kind == "overhead":
        return span.request_model
    return span.program if kind == "process" else span.agent_name


def name_of(span: Span, style: SpanNames) -> str:
    return plain_name(span) if style == "plain" else descriptive_name(span)


def plain_name(span: Span) -> str:
    """Few enough to group by."""
    return f"{_VERBS.get(span.kind, span.kind)} {subject_of(span)}".rstrip()


def descriptive_name(span: Span) -> str:
    """The plain name, and then what tells the span from its neighbours."""
    name, kind = plain_name(span), span.kind
    if kind == "model":
        return _quoting(name, span.reply) if span.reply else name
    if kind == "tool" or kind == "process":
        if detail := _detail(span):
            name = f"{name} {_shortened(printable(detail), _LONGEST_DETAIL)}"
        if span.lines_added or span.lines_removed:
            name = f"{name} +{span.lines_added} -{span.lines_removed}"
        return name
    said = span.prompt
    if session := span.session:
        branch = "" if session.branch == "HEAD" else _shortened(session.branch, 24)
        ending = f"({session.outcome})" if session.outcome in ("failed", "interrupted", "limit") else ""
        part = f"part {session.part}" if session.part else ""
        words: tuple[str, ...] = (
            name,
            _shortened(session.project, 24),
            branch,
            span.short_id,
            part,
            ending,
        )
        said = title_of(session.title, said)
    elif kind == "turn":
        words = name, f"#{span.index}", span.slash_command
        said = title_of("", said.removeprefix(span.slash_command))
    else:
        words = name, span.cause and f"woken by {span.cause}"
    return _quoting(printable(" ".join(filter(None, words))), said)


def _quoting(name: str, text: str) -> str:
    opening = " ".join(text[: 4 * _LENGTH].split())
    room = max(_LENGTH - len(name) - 2, _LEAST_QUOTED)
    return f"{name}: {_shortened(printable(opening), room)}" if opening else name


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1].rstrip()}…"


def _detail(span: Span) -> str:
    if span.skill:
        return ""
    if span.command and span.program and (detail := _of_command(span.program, span.command)):
        return detail
    effects = span.effects
    if span.observer:  # of all that a program touches, only what the command names says what it is for
        effects = tuple(it for it in effects if base_name(it.target).partition(":")[0] in span.command)
    if effects and span.file_counts is None:
        effect = effects[0] if len(effects) == 1 else min(effects, key=_rank)
        if effect.action == "connection":
            return effect.target.removesuffix(":443").removesuffix(":80")
        if effect.action in _TELLING:
            more = len(effects) > 1 and len({it.target for it in effects if it.action == effect.action}) - 1
            return f"{base_name(effect.target)} and {more} more" if more else base_name(effect.target)
    if span.attempted:
        return base_name(span.attempted)
    if span.arguments and not span.program and isinstance(fields := structure_of(span.arguments), dict):
        return next((it for key in _ASKED if isinstance(it := fields.get(key), str)), "")
    return ""


def _rank(effect: SideEffect) -> int:
    return _TELLING.get(effect.action, len(_TELLING))


@lru_cache(maxsize=1024)
def _of_command(program: str, command: str) -> str:
    """Its subcommand or task, or else the first file that it names."""
    command = _QUOTED.sub("''", command)
    start = f"{command} ".find(f"{program} ")
    while start > 0 and command[start - 1] not in " \t\n/\\(;&|":
        start = command.find(f"{program} ", start + 1)
    if start < 0:
        return ""
    words = _END_OF_COMMAND.split(command[start + len(program) :], 1)[0].split()
    if named := " ".join(_subcommands(program, words)):
        return named
    operands = find_program(program).split(words)[1]
    return next((base_name(it[0]) for it in map(_FILE.match, operands) if it), "")


def _subcommands(name: str, words: list[str]) -> Iterator[str]:
    program = find_program(name)
    for _ in range(2):
        words = program.split(words)[1]
        takes_word = program.subcommands or name in _TAKES_TASK or name in _GROUPS
        if not (takes_word and words and _WORD.fullmatch(words[0])):
            return
        name, *words = words
        yield name
        program = (program.subcommands or {}).get(name) or find_program("")
