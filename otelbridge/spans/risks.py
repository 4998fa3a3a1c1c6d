"""What a call attempted, and the risks that its span may show."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.paths import resolve
from otelbridge.effects.risks import RISKS, Risk
from otelbridge.events import Effect, ToolCalled
from otelbridge.spans.span import Span
from otelbridge.spans.text import ContentFilter

_MOST_OF_A_KIND = 20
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
        paths = (path.replace("\\\\", "\\") for path in _SEARCHED.findall(call.arguments))
        yield from file_attempts((Effect("read", path) for path in paths), call.cwd)


def add_risks(span: Span, risks: list[Risk], shown: ContentFilter) -> None:
    for name in RISKS:
        may_be_path = name not in ("upload", "remote_code", "privilege")
        for risk in [risk for risk in risks if risk.name == name][:_MOST_OF_A_KIND]:
            is_shown = shown.shows_paths or not may_be_path or risk.target.startswith("git ")
            span.risks += (risk._replace(target=shown.lines[risk.target] if is_shown else ""),)
