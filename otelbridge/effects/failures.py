"""Whether output shows a failure, its most telling line, and a fingerprint of that error."""

from __future__ import annotations

import hashlib
import re

_ERROR = re.compile(r"^(?:\w*Error|error|fatal|FAILED)\b.*", re.MULTILINE)


def looks_failed(output: str) -> bool:
    return _ERROR.search(output[-4000:]) is not None


def error_line(output: str) -> str:
    found = _ERROR.search(output[-4000:])
    return (found[0] if found else output.strip().rpartition("\n")[2])[:300]


def fingerprint(output: str) -> str:
    line = re.sub(r"\S*/\S*|\d+", "", error_line(output))
    return hashlib.blake2b(line.encode(errors="replace"), digest_size=8).hexdigest() if output.strip() else ""
