"""What a call attempted, and the risks that its span may show."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.paths import resolve
from otelbridge.effects.risks import RISKS, Exchange, Risk, RiskJudge
from otelbridge.effects.shell.queries import query_attempts
from otelbridge.events import Effect, ToolCalled, ToolReturned
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter

_MOST_OF_A_KIND = 20
_MOST_HELD = 2000
_NEVER_A_PATH = ("upload", "remote_code", "remote_change", "tunnel", "privilege")
_UNSANDBOXED = re.compile(r'"dangerouslyDisableSandbox": ?true')
_DATABASE_TOOL = re.compile(r"(?i)sql|postgres|migration|database|clickhouse|bigquery")
_QUERY = re.compile(r'"(?:sql|query|statement)": ?"((?:[^"\\]|\\.)++)"')
_SEARCHED = re.compile(r'"(?:path|dir_path|glob|include)": ?"((?:[^"\\]|\\\\)++)"')


def file_attempts(effects: Iterable[Effect], cwd: str = "") -> list[Attempt]:
    attempts, latest = [], None
    for effect in effects:
        action, path = effect.action, effect.target
        if (action == "read" or action == "written" or action == "deleted") and (action, path) != latest:
            latest = action, path  # a call and its result mostly name the same file
            attempts.append(Attempt(action, path if path[:2] == "~/" else resolve(cwd, path)))
    return attempts


def search_attempts(call: ToolCalled) -> Iterator[Attempt]:
    """A search of files' content prints from them, though it states no effect."""
    name = call.name.lower()
    if ("grep" in name or "content" in name) and '"files_with_matches"' not in call.arguments:
        paths = (path.replace("\\\\", "\\") for path in _SEARCHED.findall(call.arguments) if path[0] != "!")
        yield from file_attempts((Effect("read", path) for path in paths), call.cwd)


def database_attempts(call: ToolCalled) -> Iterator[Attempt]:
    """For a database's MCP server, whose address the call does not show."""
    if _DATABASE_TOOL.search(f"{call.mcp_server} {call.name}"):
        for query in _QUERY.findall(call.arguments):
            yield from query_attempts(query.replace("\\n", "\n"), database=call.mcp_server)


def sandbox_attempts(call: ToolCalled) -> list[Attempt]:
    is_off = "DisableSandbox" in call.arguments and _UNSANDBOXED.search(call.arguments)
    return [Attempt("guard_off", "the agent's sandbox")] if is_off else []


def exchange_of(
    span: Span, call: ToolCalled, result: ToolReturned | None, effects: Iterable[Effect]
) -> Exchange:
    hosts = [it.target.rpartition(":")[0].strip("[]") for it in effects if it.action == "connection"]
    return Exchange(
        call.command or call.arguments,
        result.output if result else "",
        span.program or span.tool,
        hosts,
        span.start,
        call.cwd,
        span.output_digest
        if result and not result.output_digest
        else "",  # a stated one may be of other text
    )


def add_risks(span: Span, risks: list[Risk], shown: ContentFilter) -> None:
    risks = sorted(risks, key=lambda risk: not risk.is_high)
    for name in RISKS:
        for risk in [risk for risk in risks if risk.name == name][:_MOST_OF_A_KIND]:
            is_shown = shown.shows_paths or name in _NEVER_A_PATH or risk.target.startswith("git ")
            span.risks += (risk._replace(target=shown.lines[risk.target] if is_shown else ""),)


class HeldRuns:
    """Calls that ran a script, held until the sub-agents' files are read: one may have downloaded it."""

    def __init__(self) -> None:
        self.has_subagents = False
        self._noted: dict[int, tuple[Span, list[Attempt], ContentFilter]] = {}
        self._held: list[Span] = []

    def note(self, span: Span, attempts: Sequence[Attempt], shown: ContentFilter) -> None:
        runs = [attempt for attempt in attempts if attempt.aim == "run"] if self.has_subagents else []
        if runs and len(self._noted) < _MOST_HELD:
            self._noted[id(span)] = span, runs, shown

    def without_held(self, spans: list[Span]) -> list[Span]:
        if not self._noted:
            return spans
        self._held += (span for span in spans if id(span) in self._noted)
        return [span for span in spans if id(span) not in self._noted]

    def release(self, judge: RiskJudge) -> list[Span]:
        """For when every file has been read to its end."""
        for span, runs, shown in self._noted.values():
            if all(risk.name != "remote_code" for risk in span.risks):
                add_risks(span, judge.judge(runs, Exchange(time=span.start)), shown)
        held, self._held, self._noted = self._held, [], {}
        return held
