"""The shape of a command line, whichever parser read it. Words keep their quotes until expanded."""

from __future__ import annotations

from msgspec import Struct

UNKNOWN = "\0"  # stands in a word for what only running the command would tell; no real word holds it
PATTERN = UNKNOWN + "\ue001"  # ends a word that is matched against files
UNKNOWN_HOME = UNKNOWN + "\ue002"


class UnreadableError(Exception):
    """The command does not parse, or is past a limit."""


class Command(Struct):
    """A simple command, its leading assignments among the words."""

    words: list[str] = []
    redirects: list[tuple[str, str]] = []  # operator and target
    substitutions: list[Node] = []  # what `$(...)` and `<(...)` in its words run first


class Pipeline(Struct):
    stages: list[Node]


class Chain(Struct):
    """`a && b || c` is `[[a, b], [c]]`."""

    alternatives: list[list[Node]]


class Sequence(Struct):
    steps: list[Node]


class Subshell(Struct):
    body: Node
    background: bool = False


class Redirected(Struct):
    """A compound command with redirections, which `setup` holds."""

    body: Node
    setup: Command


class Branches(Struct):
    """Bodies that may or may not have run: those of `if`, `case` and `while`."""

    bodies: list[Node]


class Loop(Struct):
    variable: str
    items: Command
    body: Node


class Array(Struct):
    variable: str
    items: Command


class Function(Struct):
    name: str
    body: Node


Node = Command | Pipeline | Chain | Sequence | Subshell | Redirected | Branches | Loop | Array | Function


def assemble(items: list[Node | str]) -> Node:
    """Group commands and the operators between them by the shell's precedence."""
    steps: list[Node] = []
    chain: list[list[Node]] = [[]]
    stages: list[Node] = []
    wants_command = False
    for item in (*items, "\n"):
        if not isinstance(item, str):
            stages.append(item)
            wants_command = False
        elif wants_command or not stages:
            if item != "\n":
                raise UnreadableError
        elif item in ("|", "|&"):
            wants_command = True
        else:
            chain[-1].append(stages[0] if len(stages) == 1 else Pipeline(stages))
            stages = []
            wants_command = item in ("&&", "||")
            if item == "||":
                chain.append([])
            elif item != "&&":
                step = chain[0][0] if len(chain) == len(chain[0]) == 1 else Chain(chain)
                steps.append(Subshell(step, background=True) if item == "&" else step)
                chain = [[]]
    if wants_command:
        raise UnreadableError
    return steps[0] if len(steps) == 1 else Sequence(steps)
