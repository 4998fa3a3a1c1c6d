"""When two destinations are one. Only digests are stored, since an address may hold a credential."""

from __future__ import annotations

import re
from hashlib import blake2b
from urllib.parse import parse_qsl

from otelbridge.export.settings import Destination
from otelbridge.export.signals import http_path

# Any other header or query parameter may name a tenant.
_CREDENTIAL = re.compile(r"(?i)auth|token|key|secret|password|cookie|sig|jwt|dsn|licen[cs]e|honeycomb-team")


def identity_of(destination: Destination) -> str:
    """The same over any protocol, and after a credential has been renewed."""
    pairs = (*destination.headers, *parse_qsl(destination.query, keep_blank_values=True))
    tenant = sorted(pair for pair in pairs if not _CREDENTIAL.search(pair[0]))
    path = destination.path.removesuffix(http_path(destination.signal)).rstrip("/")
    return digest_of(destination.backend, path, tenant)


def digest_of(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
