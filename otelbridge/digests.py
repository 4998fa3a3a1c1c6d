"""Content digests, spelt the same for every source."""

import re
from hashlib import sha256

is_digest = re.compile(r"sha256:[0-9a-f]{64}").fullmatch


def digest(text: str) -> str:
    return "sha256:" + sha256(text.encode("utf-8", "replace")).hexdigest()


def digest_if_text(content: object) -> str:
    """For a tool's argument, which may be absent or of any type."""
    return digest(content) if isinstance(content, str) else ""
