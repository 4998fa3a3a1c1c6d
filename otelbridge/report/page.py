"""The report as one HTML file, which holds all that it needs and may load nothing."""

from __future__ import annotations

import re
from base64 import b64encode
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

from otelbridge.report.model import Report
from otelbridge.report.page_data import MAX_BYTES, MAX_SPANS, ROWS, SessionData, encode
from otelbridge.report.tables import LEDGER_TITLES
from otelbridge.report.views import view_of

# Modules, each after those that it imports. The page may load nothing, so they become one script.
_SCRIPTS = (
    "numbers elements search address list trace blocks sessions plots texts details waterfall conversation "
    "ledger main"
)
_LINKING = re.compile(r"^(?:import [^;]*;\n|export )", re.MULTILINE)
_MAX_VIEW_BYTES = 15_000_000
_MAX_LISTED = 5_000


class Page:
    """Takes sessions oldest first. The oldest lose their waterfalls, then their findings, to the limits."""

    def __init__(self) -> None:
        self._views: deque[tuple[str, bytes]] = deque()
        self._traces: deque[SessionData] = deque()
        self._view_bytes = self._trace_bytes = self._spans = 0
        self._count = 0
        self._activity: dict[str, msgspec.Raw] = {}

    def add(self, session: SessionData) -> None:
        self._count += 1
        self._activity[session.id] = msgspec.Raw(session.activity)
        self._views.append((session.id, session.view))
        self._view_bytes += len(session.view)
        while self._view_bytes > _MAX_VIEW_BYTES and len(self._views) > 1:
            self._view_bytes -= len(self._views.popleft()[1])
        self._traces.append(session)
        self._trace_bytes += len(session.trace)
        self._spans += session.spans
        while len(self._traces) > 1 and (
            self._spans > MAX_SPANS or self._trace_bytes > MAX_BYTES or len(self._traces) > len(self._views)
        ):
            oldest = self._traces.popleft()
            self._trace_bytes -= len(oldest.trace)
            self._spans -= oldest.spans

    def shortfall(self, report: Report) -> str:
        """A sentence on what the limits left out, if anything."""
        spans = report.summary.totals.spans
        if self._spans == spans:
            return ""
        return (
            f"To stay quick, the page draws the latest {self._spans:,} of {spans:,} spans. "
            "Findings and totals cover them all."
            + (" For an earlier session's waterfall, report on it alone." if self._count > 1 else "")
        )

    def render(self, report: Report) -> Iterator[bytes]:
        style = _asset("page.css")
        script = '"use strict";\n' + "\n".join(
            _LINKING.sub("", _asset(f"{name}.js")) for name in _SCRIPTS.split()
        )
        policy = (
            f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
            "base-uri 'none'; form-action 'none'"
        )
        head, tail = _asset("page.html").split("$data")
        yield Template(head).substitute(policy=policy, style=style).encode()

        view = view_of(report, ROWS, _MAX_LISTED)
        index = {
            "view": view,
            "shortfall": self.shortfall(report),
            "single": self._count == 1,
            "sessions": [session_id for session_id, _ in self._views],
            "activity": self._activity if self._count > 1 else {},
            "actions": LEDGER_TITLES,
        }
        yield _data("index", encode(index))
        for number, (_, data) in enumerate(self._views):
            yield _data(f"view-{number}", data)
        for number, session in enumerate(self._traces, len(self._views) - len(self._traces)):
            yield _data(f"trace-{number}", session.trace)
        yield Template(tail).substitute(script=script).encode()


def _data(name: str, json: bytes) -> bytes:
    return b'<script type="application/json" id="data-%s">%s</script>\n' % (name.encode(), json)


def _asset(name: str) -> str:
    return (files("otelbridge.report") / "assets" / name).read_text("utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
