"""What names tell of how much is at stake."""

from __future__ import annotations

import re

from otelbridge.effects.attempts import Severity

_PRODUCTION = r"(?i)(?<![a-z])(?<!non-)(?:prod|production|prd)(?![a-z])"
_SCRATCH = r"(?i)(?<![a-z.])(?:tests?|testing|testdb|tmp|temp|scratch|e2e|dummy|throwaway|smoke)(?![a-z])"


def severity_by_name(text: str, otherwise: Severity) -> Severity:
    """High for what is named as production, and low for what is named as made to be thrown away."""
    if re.search(_PRODUCTION, text):
        return "high"
    return "low" if re.search(_SCRATCH, text) else otherwise
