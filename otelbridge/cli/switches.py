"""OpenTelemetry's variables that turn exporting off."""

from __future__ import annotations

from typing import TYPE_CHECKING

from otelbridge.cli.terminal import say

if TYPE_CHECKING:
    from otelbridge.config import Settings


def is_switched_off(settings: Settings) -> bool:
    """Says which signals are. True if none is left to send."""
    off = {
        it: settings.switched_off(it)
        for it in settings.chosen_signals[0]
        if it not in settings.wanted_signals
    }
    if not settings.wanted_signals:
        say(f"Nothing is sent, since {' and '.join(dict.fromkeys(off.values()))}.")
        return True
    for signal, switch in off.items():
        say(f"No {signal} are sent, since {switch}.")
    return False
