"""Content digests, spelt the same for every source."""

from hashlib import sha256


def digest(text: str) -> str:
    return "sha256:" + sha256(text.encode("utf-8", "replace")).hexdigest()
