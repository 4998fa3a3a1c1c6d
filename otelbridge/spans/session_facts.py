"""What a source says of a session as a whole, gathered for its root span."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import structs

from otelbridge.events import Phase, SessionDescribed
from otelbridge.spans.attributes import STATED_OF_SESSION
from otelbridge.spans.describe import Describer
from otelbridge.spans.facts import SessionFacts
from otelbridge.spans.providers import provider_name
from otelbridge.spans.span import Attributes, Span
from otelbridge.spans.version_control import remote

FindRepository = Callable[[str], tuple[str, str]]  # a checkout to its repository's folder and remote

_MAX_ATTRIBUTES = 64
_FIELDS = {name: field for field, name in STATED_OF_SESSION.items()}


class SessionDescription:
    def __init__(self, describe: Describer, find_git_root: Callable[[str], str | None] | None) -> None:
        self.facts = SessionFacts()
        self.phase: Phase = ""
        self.title = ""
        self._titled_by_person = False
        self._provider = ""
        self._supplied: Attributes = {}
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
            if self._describe.shows_conversation:
                self.facts.title = self.title
        self.facts.permission_mode = names[event.permission_mode] or self.facts.permission_mode
        self._provider = lines[provider_name(event.provider)] or self._provider
        if event.repository_url:
            self._describe.remotes.learn("origin", event.repository_url)
        url, repository = remote(event.repository_url) if event.repository_url else ("", "")
        stated = event.agent_version, event.model, repository, url, event.branch, event.revision
        for field, text in zip(STATED_OF_SESSION, stated, strict=True):
            if text:
                setattr(self.facts, field, lines[text])
        for key, value in (event.attributes or {}).items():
            if value != "" and key in _FIELDS:
                setattr(self.facts, _FIELDS[key], lines[str(value)])
            elif value != "" and (key in self._supplied or len(self._supplied) < _MAX_ATTRIBUTES):
                self._supplied[names[key]] = lines[value] if isinstance(value, str) else value

    def project_folder(self, cwd: str, before: str) -> str:
        return self._describe.project_folder(cwd, self._git_root(cwd), before)

    def describe(self, root: Span, fallback_cwd: str) -> SessionFacts:
        facts = root.session = structs.replace(self.facts)
        root.supplied, root.provider = dict(self._supplied), root.provider or self._provider
        if cwd := self._first_cwd or fallback_cwd:
            self._describe.folder(facts, cwd, self._git_root(cwd))
        return facts

    def repository(self, fallback_cwd: str, find_repository: FindRepository | None) -> str:
        """The name that a repository's clones and worktrees share, on any machine."""
        cwd = self._first_cwd or fallback_cwd
        if self.facts.repository or not cwd:
            return self.facts.repository
        git_root = self._git_root(cwd)
        if git_root and find_repository:
            git_root, url = find_repository(git_root)
            if name := remote(url)[1]:
                return self._describe.lines[name]
        return self._describe.folder(SessionFacts(), cwd, git_root).repository

    def _git_root(self, cwd: str) -> str | None:
        return self._find_git_root(cwd) if self._find_git_root else None
