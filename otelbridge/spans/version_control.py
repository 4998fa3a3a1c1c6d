"""What a session did in version control: its remote, and the commits and pull requests of a call."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from otelbridge.events import Evidence, ToolReturned
from otelbridge.spans.facts import VcsChange
from otelbridge.spans.span import Span

_REMOTE = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<site>[^/]+)"
    r"|(?:ssh|git|git\+ssh)://(?:[^/]*@)?(?P<server>[^/:]+)(?::\d*)?"
    r"|(?:[^/@]*@)?(?P<short>[\w.-]{2,}):(?!//))/?(?P<path>[^?#]+?)(?:\.git)?/*(?:[?#].*)?",
)
_COMMITS = re.compile(r"\bgit\b.{0,200}?\b(?:commit|cherry-pick|revert)\b", re.DOTALL)
_COMMITTED = re.compile(
    r"^\[(?:detached HEAD|[^\s\]]+)(?: \(root-commit\))? ([0-9a-f]{7,64})\] ", re.MULTILINE
)
_OPENS_REQUEST = re.compile(r"\b(?:gh\s+pr|glab\s+mr)\s+create\b")
_OPENED = re.compile(r"^\s*(https?://\S+/(?:pull|merge_requests)/\d+)\s*$", re.MULTILINE)
_MOST = 100


def remote(url: str) -> tuple[str, str]:
    """The address that a browser opens, with no credentials and no `.git`, and the repository's name."""
    found = _REMOTE.fullmatch(url.strip())
    if found is None:
        return url, ""  # such as a folder
    host = found["site"] or found["server"] or found["short"]
    return f"{found['web'] or 'https'}://{host}/{found['path']}", found["path"].rpartition("/")[2]


def add_changes(span: Span, command: str, result: ToolReturned, cleaned: Mapping[str, str]) -> None:
    """Those that the source recorded, and those that git and gh announced in the command's output."""
    may_commit = "git" in command and "] " in result.output
    if not (result.commits or result.pull_requests or may_commit or " create" in command):
        return
    commits: dict[str, Evidence] = dict.fromkeys(result.commits, "recorded")
    if may_commit and _COMMITS.search(command):
        for commit in _COMMITTED.findall(result.output):
            if not any(known.startswith(commit) for known in commits):
                commits[commit] = "inferred"
    requests: dict[str, Evidence] = dict.fromkeys(result.pull_requests, "recorded")
    if not (requests or result.exit_code) and " create" in command and _OPENS_REQUEST.search(command):
        requests = dict.fromkeys(_OPENED.findall(result.output), "inferred")
    span.vcs_changes = (
        *(VcsChange("commit", it, span.end, how) for it, how in _shown(commits, cleaned)),
        *(VcsChange("pull_request", it, span.end, how) for it, how in _shown(requests, cleaned)),
    )


def _shown(found: dict[str, Evidence], cleaned: Mapping[str, str]) -> Iterable[tuple[str, Evidence]]:
    return {cleaned[target]: evidence for target, evidence in list(found.items())[:_MOST]}.items()
