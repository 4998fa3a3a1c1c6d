"""Whose batches a process may send, where several tenants share one address."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from otelbridge.export.signals import Signal

_BY_COMMAND = "command "


class Route(NamedTuple):
    """A token does not show whether it is another's or a renewed one.

    So a hook's batches go only with that hook's credentials, and those of a command that a person ran go
    with the next such command's.
    """

    credentials: Callable[[Signal], str] = lambda signal: ""  # a digest, in hexadecimal
    is_hook: bool = False

    def name(self, signal: Signal) -> str:
        """What our batches are marked with."""
        return ("" if self.is_hook else _BY_COMMAND) + self.credentials(signal)

    def condition(self, signal: Signal) -> str:
        """In SQL, for the batches that we may send."""
        own = self.credentials(signal)
        commands = f"'{_BY_COMMAND}{own if self.is_hook else '*'}'"
        return f"signal = '{signal}' AND (route IN ('', '{own}') OR route GLOB {commands})"


ANY_COMMAND = Route()
