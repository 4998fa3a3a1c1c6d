"""Coding agents' sessions as OpenTelemetry traces."""

__version__ = "0.2.0"
__all__ = ["Entry", "Event", "History", "Ledger", "OtelbridgeError", "Session", "Span", "find_sessions"]

# Every hook call imports this file, so it imports nothing, not even `typing`, until a name is used.
_HOMES = {
    "Entry": "report.model",
    "Event": "events",
    "History": "history.api",
    "Ledger": "report.model",
    "OtelbridgeError": "errors",
    "Session": "api",
    "Span": "spans.span",
    "find_sessions": "api",
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from otelbridge.api import Session, find_sessions
    from otelbridge.errors import OtelbridgeError
    from otelbridge.events import Event
    from otelbridge.history.api import History
    from otelbridge.report.model import Entry, Ledger
    from otelbridge.spans.span import Span
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
