"""Follows a session's credentials: which ones its model was shown, and where they went from there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from otelbridge.effects.attempts import CREDENTIALS, UNSEEN
from otelbridge.effects.paths import path_key
from otelbridge.effects.secret_files import is_secret_file
from otelbridge.redaction.exposure import Credential, credentials_in, named_passwords

_MOST_REMEMBERED, _MOST_HARMLESS = 200, 10_000
# Before a credential that is presented to a service in order to log in.
_LOGIN = r"""(?ix)(?: (?:authorization|[\w-]++-key|apikey|[\w-]++-token):\ ?(?:\w++\ )?
  | (?:-u|--user)\ ["']?\S*
    | ://[^\s/]*  | (?:^|[\s;])(?-i:[A-Z][A-Z0-9_]*+)=["']? | \s(?:-p|-a\ |--password[ =]|--token[ =])["']?
    | password["']?:\ ?["'] )\Z"""
_TEST_DATA = r"(?i)(?<![a-z])(?:tests?|testdata|specs?|fixtures?|mocks?|examples?|samples?)(?![a-z])"
_FILE_HEADING = r"(?m)^(?:diff --git|\+\+\+|==>) .*"

_harmless: set[str] = set()  # digests of results that held nothing: agents read the same files again


class Leaks:
    """The values stay in memory, so that they are known again, and are never part of a risk."""

    def __init__(self) -> None:
        self._shown: dict[str, Credential] = {}
        self._told: set[str] = set()
        self._copies: set[str] = set()

    def is_private(self, path: str) -> bool:
        """Whether the file holds credentials, by its name or because the session put some there."""
        return path == CREDENTIALS or is_secret_file(path) or path_key(path) in self._copies

    def copied_to(self, path: str) -> None:
        if UNSEEN not in path and len(self._copies) < _MOST_REMEMBERED:
            self._copies.add(path_key(path))

    def shown(
        self, request: str, result: str, digest: str, is_expected: bool, reads: Sequence[str]
    ) -> list[str]:
        """The kinds of credential that a result showed. One that the call itself held is no news."""
        if not is_expected and (digest in _harmless or (reads and all(map(_is_test_file, reads)))):
            return []
        if not (found := credentials_in(result, is_expected)):
            if len(_harmless) >= _MOST_HARMLESS:
                _harmless.clear()
            if digest:
                _harmless.add(digest)
            return []
        found = [it for it in found if it.value not in request]
        found = [it for it in found if is_expected or not _is_test_data(result, it.start)]
        if len(self._shown) < _MOST_REMEMBERED:
            self._shown |= {it.value: it for it in found}
        return list(dict.fromkeys(it.kind for it in found))

    def told(self, words: str) -> None:
        """A prompt or a sub-agent's answer. What it calls secret raises no alarm, but stays secret."""
        if len(self._told) < _MOST_REMEMBERED:
            self._told.update(named_passwords(words))

    def repeated_in(self, text: str) -> list[str]:
        """The values that were shown or told earlier."""
        if not (self._shown or self._told):
            return []
        return [value for value in (*self._shown, *self._told) if value in text]

    def known_in(self, request: str) -> list[str]:
        """The values that were shown earlier, and that the request repeats."""
        return [value for value in self._shown if value in request]

    def sent(self, request: str, hosts: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The host and kind of each credential that was shown earlier, and now leaves for no login."""
        for value, credential in self._shown.items():
            if (start := request.find(value)) >= 0:
                before = request[max(0, start - 100) : start]
                is_login = re.search(_LOGIN, before) is not None
                for host in hosts:
                    is_issuer = bool(credential.domain) and credential.domain in host
                    is_key = is_issuer and before.endswith(("key=", "token="))
                    if not (is_key or (is_login and (is_issuer or not credential.domain))):
                        yield host, credential.kind


@lru_cache(maxsize=1024)
def _is_test_file(path: str) -> bool:
    """By its last three parts, since a whole project may lie in a folder named `test`."""
    return re.search(_TEST_DATA, "/".join(path.replace("\\", "/").split("/")[-3:])) is not None


def _is_test_data(result: str, position: int) -> bool:
    """By its own line, which a search starts with the file's name, or by the file that a diff names."""
    line = result[result.rfind("\n", 0, position) + 1 : position][:200]
    headings = re.findall(_FILE_HEADING, result[:position])
    return re.search(_TEST_DATA, " ".join([line, *headings[-1:]])) is not None
