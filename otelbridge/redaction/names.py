"""What the name of a variable, option, header or field says of its value."""

from __future__ import annotations

from enum import Enum
from functools import lru_cache

from otelbridge.redaction.values import pattern


class Holds(Enum):
    NOTHING = 0
    MAYBE = 1  # a secret if the value looks random
    TOKEN = 2
    PASSWORD = 3


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Each name that can hold a secret contains one of these.
STEMS = (
    "pass|pw|secret|token|key|cred|auth|cookie|sess|sid|sig|jwt|bearer|salt|pepper|pat|psk|code|mnemonic|seed"
    "|honeycomb|_sk|appid"
)

_PASSWORD_ENDINGS = ("password", "passwd", "passphrase", "passcode", "pass", "pwd", "mnemonic")
_TOKEN_ENDINGS = ("secret", "token", "apikey", "accesskey", "secretkey", "privatekey", "authkey", "privkey")
_TOKENS = _words("authorization auth credential credentials creds jwt bearer pat psk cookie pepper")
_MAYBE = _words(
    "key keys tokens secrets sig signature salt session sessionid sessid phpsessid jsessionid "
    "sid seed sk appid"
)
_KEY_KINDS = _words(
    "api secret private priv access signing encryption encrypt master license licence auth account app "
    "application client service admin subscription shared role hmac jwt session write deploy consumer "
    "functions webhook unseal preshared crypto aes fernet"
)
_PUBLIC_KEYS = _words(
    "public pub publishable primary foreign partition sort cache idempotency object row host recv gpg "
    "project issue s3 kms"
)
_VARIANTS = _words(
    "value val base b64 base64 hex string str data plain plaintext raw prod production dev staging test live "
    "old new confirm confirmation hash"
)
_ABOUT_IT = _words(
    "file files path dir url uri endpoint name names id ids type kind count length len limit size ttl expiry "
    "expires expiration timeout stdin fd env var header field prefix policy mode method provider enabled "
    "required arn ref version user username host port domain sock command cmd helper format algorithm usage "
    "at index fingerprint sha commit digest"
)
_SWITCHES = _words("no ask with use show prompt skip has is")
_PUBLIC_TOKENS = _words("max min num eos bos pad unk page next stop")
_ORDINARY = _words(
    "bypass compass encompass overpass surpass trespass askpass multipass lowpass highpass oldpwd nopasswd"
)


@lru_cache(maxsize=4096)
def what_name_holds(name: str) -> Holds:
    """Judge a name such as `DB_PASSWORD`, `--client-secret` or `accessToken`."""
    words = [word.lower() for word in pattern(r"[A-Z]?[a-z]+(?:64)?|[A-Z]+(?:64)?(?![a-z])").findall(name)]
    while len(words) > 1 and words[-1] in _VARIANTS:
        words.pop()
    if not words or words[-1] in _ORDINARY or (words[0] in _SWITCHES and len(words) == 2):
        return Holds.NOTHING
    *others, last = words
    before = others[-1] if others else ""
    if last in ("token", "tokens") and before in _PUBLIC_TOKENS:
        return Holds.NOTHING
    if (
        last.endswith(_PASSWORD_ENDINGS)
        or last == "pw"
        or (before, last) in (("seed", "phrase"), ("pass", "phrase"))
    ):
        return Holds.PASSWORD
    if last.endswith(_TOKEN_ENDINGS) or last in _TOKENS:
        return Holds.TOKEN
    if (last in ("key", "keys") and before in _KEY_KINDS) or (before, last) == ("honeycomb", "team"):
        return Holds.TOKEN
    if last in _MAYBE or (before, last) in (("secret", "id"), ("auth", "code")):
        return Holds.NOTHING if before in _PUBLIC_KEYS else Holds.MAYBE
    if last in _ABOUT_IT:
        return Holds.NOTHING
    if name.isupper() and "password" in others:
        return Holds.PASSWORD
    is_related = any(
        word.endswith((*_TOKEN_ENDINGS, "password", "key")) or word in _TOKENS for word in others
    )
    return Holds.MAYBE if is_related or last.endswith("key") else Holds.NOTHING
