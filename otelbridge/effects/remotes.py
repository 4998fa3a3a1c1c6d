"""The hosts behind Git's named remotes, as far as a session's own record shows them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.network import git_connection

_MOST_REMEMBERED = 100
_LISTED = re.compile(r"(?m)^([\w.-]++)\t(\S++) \((?:fetch|push)\)$")
_ANSWERED = re.compile(r"(?m)^(?:To|From) (\S++)$|^fatal: unable to access '([^']++)'")


class Remotes:
    """One session's."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def learn(self, name: str, address: str) -> None:
        connection = git_connection(address)
        if connection and len(self._known) < _MOST_REMEMBERED:
            self._known[name] = connection

    def connections(self, attempts: Sequence[Attempt], output: str, has_succeeded: bool) -> list[str]:
        """Of a command that failed, only Git's answer shows that it got as far as the remote."""
        if output.find("(fetch)", 0, 2000) >= 0:
            for name, address in _LISTED.findall(output[:4000]):
                self.learn(name, address)
        names = []
        for attempt in attempts:
            if attempt.aim == "remote_added" and not attempt.is_secret:
                self.learn(attempt.target, f"ssh://{attempt.host}")
            elif attempt.aim == "pushed" or attempt.aim == "fetched":
                names.append(attempt.target)
        if not names:
            return []
        answers = [it[1] or it[2] for it in _ANSWERED.finditer(output[-16_000:])]
        if answers and len(set(names)) == 1:
            self.learn(names[0], answers[0])
        known = map(self._known.get, names if has_succeeded else ())
        return list(dict.fromkeys(filter(None, (*map(git_connection, answers), *known))))
