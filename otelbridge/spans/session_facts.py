"""What a source says of a session as a whole, gathered for its root span."""

from __future__ import annotations

from collections.abc import Callable

from otelbridge.events import Phase, SessionDescribed
from otelbridge.spans.describe import Describer
from otelbridge.spans.providers import provider_name
from otelbridge.spans.span import Attributes
from otelbridge.spans.version_control import remote

FindRepository = Callable[[str], tuple[str, str]]  # a checkout to its repository's folder and remote

_MAX_ATTRIBUTES = 64


class Facts:
    def __init__(self, describe: Describer, find_git_root: Callable[[str], str | None] | None) -> None:
        self.attributes: Attributes = {}
        self.phase: Phase = ""
        self.title = ""
        self._titled_by_person = False
        self._describe = describe
        self._find_git_root = find_git_root
        self._first_cwd = ""

    def learn(self, event: SessionDescribed) -> None:
        names, lines = self._describe.names, self._describe.lines
        if event.cwd:
            self._first_cwd = self._first_cwd or event.cwd
            self._describe.risks.move(event.cwd, self._git_root(event.cwd))
        self.phase = event.phase or self.phase
        if event.title.strip() and event.titled_by_person >= self._titled_by_person:
            self.title, self._titled_by_person = lines[event.title.strip()], event.titled_by_person
            if self._describe.shows_content:
                self.attributes["otelbridge.session.title"] = self.title
        stated: Attributes = {
            "gen_ai.agent.version": event.agent_version,
            "gen_ai.provider.name": provider_name(event.provider),
            "otelbridge.session.model": event.model,
            "vcs.ref.head.name": event.branch,
            "vcs.ref.head.revision": event.revision,
        }
        if event.repository_url:
            stated |= remote(event.repository_url)
        for key, value in (stated | (event.attributes or {})).items():
            if value != "" and (key in self.attributes or len(self.attributes) < _MAX_ATTRIBUTES):
                self.attributes[names[key]] = lines[value] if isinstance(value, str) else value

    def for_root(self, fallback_cwd: str) -> Attributes:
        cwd = self._first_cwd or fallback_cwd
        if not cwd:
            return self.attributes
        described = self.attributes | self._describe.folder(cwd, self._git_root(cwd))
        if name := self.attributes.get("vcs.repository.name"):  # the remote's, since a clone may have any
            described["vcs.repository.name"] = name
        return described

    def repository(self, fallback_cwd: str, find_repository: FindRepository | None) -> str:
        """The name that a repository's clones and worktrees share, on any machine."""
        if name := self.attributes.get("vcs.repository.name"):
            return str(name)
        cwd = self._first_cwd or fallback_cwd
        git_root = self._git_root(cwd) if cwd else None
        if git_root and find_repository:
            git_root, url = find_repository(git_root)
            if name := remote(url).get("vcs.repository.name"):
                return self._describe.lines[str(name)]
        return str(self._describe.folder(cwd, git_root).get("vcs.repository.name", "")) if cwd else ""

    def _git_root(self, cwd: str) -> str | None:
        return self._find_git_root(cwd) if self._find_git_root else None
