"""Finds the credentials in a tool's result that are worth rotating.

Redaction hides whatever may be a secret. An alarm needs the opposite bias, so this passes over placeholders,
test data and the passwords of local services. Every result is searched, so the search has to be quick.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from otelbridge.redaction.named import named_secrets
from otelbridge.redaction.names import Holds, what_name_holds
from otelbridge.redaction.values import (
    Span,
    is_stand_in,
    looks_like_password,
    looks_random,
    lowered,
    occurrences,
    pattern,
)


class Credential(NamedTuple):
    kind: str
    value: str
    start: int
    domain: str = ""  # of the service that issued it


# The kind, its issuer's domain, and its form.
_VENDORS = (
    ("GitHub token", "github", r"gh[pousr]_[A-Za-z0-9]{36,}+|github_pat_\w{60,}+"),
    ("GitLab token", "gitlab", r"gl(?:pat|dt|rt)-[\w-]{20,}+"),
    ("Anthropic key", "anthropic", r"sk-ant-[\w-]{40,}+"),
    ("OpenAI key", "openai", r"sk-(?:proj|svcacct|admin)-[\w-]{40,}+"),
    (
        "API key",
        "",
        r"(?:sk-|sk-or-v1-|gsk_|xai-|pplx-|r8_|tvly-|sbp_|whsec_|lin_api_|ntn_)[A-Za-z0-9]{32,}+",
    ),
    ("Stripe key", "stripe", r"[sr]k_live_[A-Za-z0-9]{24,}+"),
    ("AWS key", "amazonaws", r"A[KS]IA[A-Z0-9]{16}\b"),
    ("Google key", "google", r"AIza[\w-]{35}|ya29\.[\w-]{40,}+|GOCSPX-[\w-]{28}"),
    ("Slack token", "slack", r"xox[abprs]-[\w-]{30,}+"),
    ("npm token", "npmjs", r"npm_[A-Za-z0-9]{36}"),
    ("PyPI token", "pypi", r"pypi-AgE[\w-]{50,}+"),
    ("Hugging Face token", "huggingface", r"hf_[A-Za-z0-9]{34}"),
    ("Docker token", "docker", r"dckr_[po]at_[\w-]{24,}+"),
    ("DigitalOcean token", "digitalocean", r"do[opr]_v1_[0-9a-f]{64}"),
    ("SendGrid key", "sendgrid", r"SG\.[\w-]{22}\.[\w-]{43}"),
    ("Vault token", "", r"hv[sb]\.[\w-]{24,}+"),
    ("private key", "", r"AGE-SECRET-KEY-1[A-Z0-9]{58}"),
)
_TOKEN = "(?<![A-Za-z0-9_-])(?:" + "|".join(f"({form})" for _, _, form in _VENDORS) + ")"
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\\n|[\s0-9→|:+-]|[\w-]++: .*+){1,40}?([A-Za-z0-9+/]{60,}+)"
_IN_URL = (
    r"://[\w.%+-]{0,64}+:([^\s@/'\"]{6,200}+)@"
    r"(?!localhost|127\.|0\.0\.0\.0|host\.docker)([\w-]++\.[\w.-]++)"
)
_SETTING = r"""(?:^|[\s"':→+])([A-Z][A-Z0-9_]{2,60}+)(?:=|"?: )["']?([^\s"',;\\]{8,400}+)(?=["',\s]|$)"""
_NAME_BEFORE = r"([A-Za-z][\w.-]*+)\W{1,8}\Z"
_MADE_UP = r"""(?ix)example|sample|dummy|fake|mock|placeholder|change.?(?:me|this|it)|replace|your|redacted
    |test|secret|passw|local|insecure|x{4}|\*{3}|\.{3}|…|abc123|abcde|12345|(.)\1{7}|\bdev|[<({$]"""
_PUBLIC = r"(?i)public|publishable|anon|^vite_|^react_app_|site_?key"

# A table that makes an x of each character that a token may hold, so that `find` can look for long words.
_RUNS = bytes(
    ord("x") if code < 128 and (chr(code).isalnum() or chr(code) in "_-=") else 32 for code in range(256)
)
_LONG_RUN = b"x" * 26
# Most long words are names, or ids that nothing calls a key.
_ORDINARY = re.compile(r"(?!hf_)[A-Za-z_=-]++(?:[0-9]{1,3}+[A-Za-z_=-]*+)?|([a-z0-9-]++)")
_NAMES_A_KEY = re.compile(r"KEY|TOKEN|SECRET|PASS|sk-|xox")
# In prose, wider names such as "session" and "pass" mostly stand before ids and code.
_PLAIN_NAMES = "passw", "passphrase", "pwd", "secret", "token", "_key", "apikey", "api key", "api-key"
_LONGEST = 200_000
_MOST = 50


def credentials_in(text: str, is_expected: bool = False) -> list[Credential]:
    """`is_expected` if the text comes from a credential file or its like, where a name is evidence enough."""
    text = text[:_LONGEST]
    found = {it.value: it for it in islice(_named(text), _MOST)} if is_expected else {}
    for start, end in _suspect_lines(text):
        found |= {it.value: it for it in _in_line(text, start, end)}
        if len(found) > _MOST:
            break
    return [it for it in found.values() if not pattern(_MADE_UP).search(it.value[:60]) or _is_key(it)]


def named_passwords(text: str) -> list[str]:
    """The values that a person's or a model's words call secret, and that look it."""
    text = text[:_LONGEST]
    lower = lowered(text)
    starts = {
        lower.rfind("\n", 0, at) + 1
        for name in _PLAIN_NAMES
        for at in islice(occurrences(lower, name), _MOST)
    }
    lines = "\n".join([text[start:].partition("\n")[0] for start in sorted(starts)])
    return [lines[start:end] for start, end in islice(_named_places(lines), _MOST)] if lines else []


def _is_key(credential: Credential) -> bool:
    return credential.kind == "private key"  # whose padding looks made up


def _suspect_lines(text: str) -> Iterator[Span]:
    """Each line with a long word that may be a token, and each short token and password in a URL."""
    narrow = text.encode("ascii", "replace")
    runs = narrow.translate(_RUNS)
    position = runs.find(_LONG_RUN)
    while position >= 0:
        end = runs.find(b" ", position) % (len(runs) + 1)
        ordinary = _ORDINARY.fullmatch(text, position, end)
        if not ordinary or (ordinary[1] and _NAMES_A_KEY.search(text, max(0, position - 20), position + 4)):
            end = text.find("\n", end) % (len(runs) + 1)
            yield text.rfind("\n", 0, position) + 1, end
        position = runs.find(_LONG_RUN, end)
    if b"AKIA" in narrow:  # the only shorter one
        yield from (found.span() for found in pattern("AKIA.{16,17}").finditer(text))
    if "@" in text:
        yield from (found.span() for found in pattern(_IN_URL).finditer(text))


def _in_line(text: str, start: int, end: int) -> Iterator[Credential]:
    if url := pattern(_IN_URL).match(text, start, end):
        if pattern(_TOKEN).match(url[1]) or "example" in url[2]:
            return
        if looks_like_password(url[1]) and not is_stand_in(url[1]):
            yield Credential("password", url[1], url.start(1))
        return
    for found in pattern(_SETTING).finditer(text[start:end]) if _NAMES_A_KEY.search(text, start, end) else ():
        is_named = what_name_holds(found[1]) in (Holds.TOKEN, Holds.PASSWORD)
        if is_named and looks_random(found[2]) and not pattern(_PUBLIC).search(found[1]):
            yield from _by_name(found[1], found[2], start + found.start(2))
    for found in pattern(_TOKEN).finditer(text, start, end):
        kind, domain, _ = _VENDORS[(found.lastindex or 1) - 1]
        if len(set(found[0])) > 12:
            yield Credential(kind, found[0], found.start(), domain)
    marker = text.rfind("PRIVATE KEY", max(0, start - 200), end)
    if marker >= 0 and (key := pattern(_PRIVATE_KEY).search(text, max(0, start - 200), end)):
        yield Credential("private key", key[1], key.start(1))


def _named_places(text: str) -> Iterator[Span]:
    for start, end in named_secrets(text, lowered(text)):
        if end - start > 7 and looks_like_password(text[start:end]):
            yield start, end


def _named(text: str) -> Iterator[Credential]:
    for start, end in _named_places(text):
        if name := pattern(_NAME_BEFORE).search(text[max(0, start - 80) : start]):
            yield from _by_name(name[1], text[start:end], start)
    for found in pattern(r"://[\w.%+-]{0,64}+:([^\s@/]{12,200}+)@").finditer(text):
        if looks_random(found[1], 12) and not is_stand_in(found[1]):  # too good for a local service alone
            yield Credential("password", found[1], found.start(1))
    alone = text.strip()  # as a store prints one
    if (
        7 < len(alone) < 4000
        and "\n" not in alone
        and "=" not in alone.rstrip("=")
        and looks_like_password(alone)
    ):
        yield from _by_name("", alone, 0)


def _by_name(name: str, value: str, start: int) -> Iterator[Credential]:
    if not is_stand_in(value) and not pattern(_PUBLIC).search(name):
        yield Credential(
            "password" if what_name_holds(name) is Holds.PASSWORD else "key or token", value, start
        )
