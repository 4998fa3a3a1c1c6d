"""How a row of the program table is written, and how it splits a program's arguments."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from otelbridge.effects.shell.call import Call, Options
from otelbridge.effects.shell.kinds import Kind


@dataclass(frozen=True)
class Program:
    """One row. Option lists are separated by spaces, and an option in none of them is a flag."""

    kind: Kind = Kind.OPAQUE
    rule: Callable[[Call], None] | None = None  # what the operands mean
    values: str = ""  # options with a value that is of no interest, or is left to `rule`
    reads: str = ""  # options whose value is a file that is read
    writes: str = ""
    listens: str = ""  # options whose value is a port or an address to listen on
    connects: str = ""  # options whose value is a URL
    enters: str = ""  # options whose value is the folder to work in
    attached: str = ""  # options whose value, if any, is joined to them, as in `sed -i.bak`
    pairs: str = ""  # options with two values, of which the second is kept
    rehearses: str = ""  # flags with which nothing is changed; `--dry-run` always is one
    options_first: bool = False  # the first operand ends the options
    clusters: bool = True  # `-abc` is `-a -b -c`
    answers: bool = False  # exit code 1 means "no", not failure
    in_shell: bool = False  # a builtin, whatever its kind
    subcommands: Mapping[str, Program] | None = None  # "" stands for any other

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each option that takes a value, the name of its list."""
        lists = ("values", "reads", "writes", "listens", "connects", "enters", "attached", "pairs")
        return {option: role for role in lists for option in getattr(self, role).split()}

    def split(self, arguments: list[str]) -> tuple[Options, list[str]]:
        """Options with their values, and operands. Those after `--` are also the values of `--`."""
        options: Options = {}
        operands: list[str] = []
        roles = self.roles
        rest = iter(arguments)
        for argument in rest:
            if argument[:1] != "-" or argument == "-":
                operands.append(argument)
                if self.options_first or self.subcommands:
                    operands += rest
                continue
            if argument == "--":
                options["--"] = list(rest)
                operands += options["--"]
                break
            name, equals, value = argument.partition("=")
            if self.clusters and argument[1] != "-" and argument not in roles:
                name, equals, value = self._split_cluster(argument, options)
            role = roles.get(name)
            if role == "pairs":
                next(rest, "")
            if role and role != "attached" and not equals and not value:
                value = next(rest, "")
            options.setdefault(name, []).append(value)
        return options, operands

    def _split_cluster(self, argument: str, options: Options) -> tuple[str, str, str]:
        """Note the leading flags of `-xzf`, and return its last option as `partition` would."""
        for index in range(1, len(argument)):
            name = f"-{argument[index]}"
            if name in self.roles or index == len(argument) - 1:
                break
            options.setdefault(name, [""])
        return name, "", argument[index + 1 :]


def table(rows: Mapping[str, Program]) -> dict[str, Program]:
    """Give each of a row's space-separated names its own entry."""
    return {name: program for names, program in rows.items() for name in names.split(" ")}


LOOKS = Program(Kind.LOOKS)
CHANGES = Program(Kind.CHANGES)
OPAQUE = Program()
