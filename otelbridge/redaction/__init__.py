"""Takes secrets out of text before it is exported."""

from __future__ import annotations

import re
from collections.abc import Sequence

from otelbridge.errors import SettingError


class Redactor:
    """Replaces secrets with `[REDACTED]`."""

    def __init__(self, extra_patterns: Sequence[str] = ()) -> None:
        try:
            self._patterns = [re.compile(p) for p in (r"\b(?:gh[ps]_|sk-ant-)[\w-]{20,}", *extra_patterns)]
        except re.error as error:
            raise SettingError(f"bad redaction pattern {error.pattern!r}: {error}") from None

    def redact(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub("[REDACTED]", text)
        return text
