"""What one shell knows: its folder, variables and functions."""

from __future__ import annotations

from msgspec import Struct

from otelbridge.effects.attempts import UNSEEN, Attempt
from otelbridge.effects.paths import home_of, is_windows, resolve
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN, UNKNOWN_HOME, Node


class Scope(Struct):
    start: str  # the tool call's working folder
    folder: str = ""  # where `cd` has led, absolute or from `start`
    earlier_folders: tuple[str, ...] = ()  # the stack of `pushd`
    variables: dict[str, tuple[str, ...]] = {}  # a plain value is an array of one, and "@" holds `$1`...
    exported: frozenset[str] = frozenset()
    functions: dict[str, Node] = {}
    stops_on_error: bool = False
    # What went into making the standard input, or None if nothing is piped in, and likewise each variable.
    piped: list[Attempt] | None = None
    origins: dict[str, list[Attempt]] = {}
    listed: str = UNKNOWN  # a pattern for the files whose names are piped in
    has_exited: bool = False

    def fork(self) -> Scope:
        """A subshell's scope."""
        return Scope(
            self.start,
            self.folder,
            self.earlier_folders,
            self.variables.copy(),
            self.exported,
            self.functions.copy(),
            self.stops_on_error,
            self.piped,
            self.origins,
            self.listed,
        )

    def forget_changes(self, branch: Scope) -> None:
        """Make unknown whatever was changed by a branch that may not have run."""
        if branch.has_exited:
            return
        if branch.folder != self.folder:
            self.folder = UNKNOWN
        for name in self.variables.keys() | branch.variables.keys():
            if self.variables.get(name) != branch.variables.get(name):
                self.variables[name] = (UNKNOWN,)

    def values(self, name: str) -> tuple[str, ...]:
        """A variable's items."""
        if name in self.variables:
            return self.variables[name]
        if name == "HOME":
            return (home_of(self.start) or UNKNOWN_HOME,)
        if name == "PWD" and self.start:
            return (self.locate(".") or UNKNOWN,)
        if name.isdecimal() and len(name) < 4 and name != "0":
            arguments = self.variables.get("@", (UNKNOWN,))
            return (UNKNOWN,) if UNKNOWN in arguments else arguments[int(name) - 1 : int(name)]
        return (UNKNOWN,)

    def locate(self, path: str) -> str:
        """The resolved path, or "" if it is unknown."""
        path = join(self.folder, path)
        return "" if UNKNOWN in path else resolve(self.start, path)

    def sketch(self, path: str) -> str:
        """As much of the path as is known, in the form that an `Attempt` has."""
        path = (
            join(self.folder, path).replace(PATTERN, "").replace(UNKNOWN_HOME, "~").replace(UNKNOWN, UNSEEN)
        )
        return path if path[:1] in ("~", UNSEEN) else resolve(self.start, path)


def join(folder: str, path: str) -> str:
    """`path` as seen from `folder`, not normalised."""
    return path if not folder or path[:1] in ("/", UNKNOWN) or is_windows(path) else f"{folder}/{path}"
