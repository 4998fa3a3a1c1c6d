"""Secrets that their own form gives away: vendors' tokens, private keys, credentials in URLs."""

from __future__ import annotations

from binascii import a2b_base64
from collections.abc import Iterator

from otelbridge.redaction.values import Span, is_stand_in, looks_like_password, looks_random, pattern

# Tables for `bytes.translate` that leave a space or an x, so that `find` can look for long words
_TOKEN_MASK = bytes(b" x"[chr(code).isalnum() or chr(code) in "_-+~"] for code in range(256))
_WORD_MASK = bytes(b" x"[code > 32 and chr(code) not in "\"'`<>(){}[];|&"] for code in range(256))
_LONG_RUN = b"x" * 16
# What follows each of these is the secret proper, which must not read as words.
_PREFIXES = r"""
    gh[pousr]_ github_pat_ gl(?:pat|dt|rt|ptt|cbt|ft|oas|soat|imt|agent|ffct)- GR1348941 glsa_ glc_
    sk- sk_ rk_(?:live|test|prod)_ whsec_ xox[a-z][.-] xapp- xai- gsk_ pplx- r8_ hf_ api_org_ nvapi- csk- fw_
    tvly- pcsk_ lsv2_ ls__ AIza ya29\. GOCSPX- 1//0 npm_ pypi- rubygems_ dckr_(?:pat|oat)_ do[opr]_v1_
    shp(?:at|ca|pa|ss)_ sq0(?:atp|csp)- EAA[A-Z] lin_(?:api|oauth)_ ntn_ secret_ figd_ PMAK- ATATT ATBB ATCTT
    hv[sbr]\. dp\.(?:pt|st|ct|sa)\. pul- pscale_(?:tkn|pw|oauth)_ sbp_ sb_secret_ sntry[su]_ NR(?:AK|II|AA)-
    xkeysib- xsmtpsib- SG\. re_ tskey- fo1_ fm[12][ar]?_ nf[pcou]_ rnd_ vc[pikar]_ HRKU- ops_ sq[upa]_ sgp_
    ph[xs]_ CCIPAT_ bkua_ AKCp cmVmdGtu AGE-SECRET-KEY-1 ABSK LTAI pat-(?:na|eu)1- CFPAT- napi_ dapi key-
    aio_ duffel_ shippo_ EZ[AT]K FLWSECK pnu_ rdme_ tfp_ wandb_v1_ e2b_ jina_ fc- p8e- CLOJARS_ dt0[cs]01\.
    fio-u- s-s4t2(?:ud|af)- tk-us- sm_[aps]at_ sha256~
"""
_PREFIXED = rf"(?<![A-Za-z0-9_-])(?:{'|'.join(_PREFIXES.split())})([\w+=-]{{16,}}+(?:\.[\w+=-]{{16,}}+)*)"
_EXACT = r"""(?x)(?<![A-Za-z0-9])(?:
    (?:AKIA|ASIA|ABIA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16}(?![A-Za-z0-9])
  | (?<![_-])eyJ[\w-]{10,}+\.[\w-]*+\.[\w-]*+(?:\.[\w-]++\.[\w-]++)?
  | (?:IQoJb3JpZ2lu|FwoGZXIvYXdz|LS0tLS1CRUdJTi[A-Za-z0-9]{0,16}(?:UklWQVRF|UFJJVkFU|BSSVZBV))[\w+/=]{20,}+
  | (?:ABSK|bedrock-api-key-|glc_|sntrys_|ops_ey|fm[12][ar]?_|eyJrIjoi|ZXlKaGJHY2lP)[\w+/=]{60,}+
  | A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5} | API-[A-Z0-9]{26,32}\b | [A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk
  | v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}+ | [ps]at\.[\w-]{22}\.[A-Za-z0-9]{24}\.[A-Za-z0-9]{20}
  | SK[0-9a-f]{32}\b | [0-9a-f]{32}-us[0-9]{1,2}\b | pat[A-Za-z0-9]{14}\.[0-9a-f]{64}
  | (?:bot)?[0-9]{8,10}:AA[\w-]{30,40}+ | [MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,40}+
  | [A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}+ | [\w.~-]{3}[0-9]Q~[\w.~-]{30,36}+
  | \$(?:2[aby]\$[0-9]{2}|apr1|[156]|argon2id?)\$[\w./$=,+]{20,}+
)"""
# Too telling to need a boundary before them.
_ANYWHERE = r"gh[pousr]_[A-Za-z0-9]{36,}+|github_pat_\w{60,}+|sk-ant-[a-z]++[0-9]{2}-[\w-]{40,}+"
# Of no known vendor: a long run of both cases and digits, alone or after a short prefix.
_UNLABELLED = r"(?<![^\s'\"=(,`])((?:[A-Za-z]{2,12}[_-]){0,3})([A-Za-z0-9/+]{30,128}+)(?![\w=-]|\.\w)"
_IDENTIFIER = (
    r"(?:toolu|srvtoolu|mcptoolu|msg|msgbatch|req|call|resp|chatcmpl|cmpl|gen|run|asst|thread|file|batch|cs|dpl"
    r"|prj|pk|phc|sha|SHA|Qm|0x|AAAA)[^a-z]|Qm|0x"
)
_KEY_MARKER = r"-----? ?(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-----?|Private-(Lines): [0-9]+"
_KEY_LINE = r"[A-Za-z0-9+/=]{40,}+"
_CUT_KEY = r"\s++([A-Za-z0-9+/]{16,}+(?:\r?\n[A-Za-z0-9+/=]++(?![^\r\n]))*+)"  # its last line may be short
_USER_INFO = r"""://([^\s:/?#"'<>]{0,256})(?::((?:(?!://)[^\s"'\\]){1,512}))?@(?=[\w\[$/{])"""
_IN_URL = r"""(?x)
    /(?:services|workflows|triggers)/T[A-Z0-9]{2,14}/(?:[A-Z0-9]{2,20}/){1,2}([A-Za-z0-9]{16,}+)
  | /(?:web)?hooks?/(?:catch/)?[0-9]{5,22}/([\w-]{6,}+)
  | /IncomingWebhook/([\w/-]{32,}+)
  | /(?:web)?hooks?/(?:deploy/|with/key/)?([\w-]{24,}+)(?![./])
  | \.(?:infura\.io/v3|alchemy\.com/v2|quiknode\.pro)/([\w-]{20,}+)
"""
_DRIVER_ADDRESS = (
    r"""(?:(?<![\w-])\w{1,64}+:(?=[^\s"']{1,128}@(?:tcp|unix)\()|:thin:\w{1,64}+/)([^\s"']{1,128})@"""
)


def shaped_secrets(text: str, lower: str) -> Iterator[Span]:
    """Spans of `text`, of which `lower` is the lower case."""
    yield from _tokens(text)
    if "private" in lower:
        yield from _private_keys(text)
    if "://" in text:
        yield from _urls(text)
    if "@" in text and ("@tcp(" in text or "@unix(" in text or ":thin:" in text):
        yield from (
            found.span(1) for found in pattern(_DRIVER_ADDRESS).finditer(text) if not is_stand_in(found[1])
        )


def _long_words(text: str) -> Iterator[Span]:
    narrow = text.encode("ascii", "replace")
    runs = narrow.translate(_TOKEN_MASK)
    position = runs.find(_LONG_RUN)
    words = narrow.translate(_WORD_MASK) + b" " if position >= 0 else b""
    while position >= 0:
        end = words.find(b" ", position)
        yield words.rfind(b" ", 0, position) + 1, end
        position = runs.find(_LONG_RUN, end)


def _tokens(text: str) -> Iterator[Span]:
    for start, end in _long_words(text):
        if not pattern("[0-9]|[A-Z][a-z_-]*+[A-Z]").search(text, start, end):
            continue
        word = text[start:end]
        # A short option, or a cluster of them, may have its value joined to it: `git log -SVALUE`.
        flags = pattern(r"-[A-Za-z]{1,4}").match(word)
        for skipped in (0, *range(2, flags.end() + 1)) if flags else (0,):
            offset = start + skipped
            yield from ((offset + first, offset + last) for first, last in _tokens_in(word[skipped:]))


def _tokens_in(word: str) -> Iterator[Span]:
    for found in pattern(_PREFIXED).finditer(word):
        if _is_token_body(found[1][:200]):
            yield found.span()
    yield from (found.span() for source in (_EXACT, _ANYWHERE) for found in pattern(source).finditer(word))
    for found in pattern(_UNLABELLED).finditer(word):
        if _is_unlabelled_key(found[2]) and not pattern(_IDENTIFIER).match(found[0]):
            yield found.span()


def _is_token_body(body: str) -> bool:
    """By chance a token can have long runs of one case, so any long part in both cases counts too."""
    parts = pattern("[_.-]").split(body)
    if looks_random(body) or any(looks_random(part, 14) for part in parts):
        return True
    return any(len(part) > 13 and part not in (part.lower(), part.upper()) for part in parts)


def _is_unlabelled_key(run: str) -> bool:
    if not run.isalnum() and (len(run) != 40 or run[0] == "/"):  # of those with a slash, only AWS's length
        return False
    changes = len(pattern("[a-z][A-Z0-9]").findall(run))
    if changes < len(run) / 8 or not looks_random(run) or not pattern("[G-Z]").search(run):
        return False
    return not a2b_base64(run[: len(run) // 4 * 4]).isascii()  # encoded text is seldom a key


def _private_keys(text: str) -> Iterator[Span]:
    """What lies between the markers. Output may be cut, so either marker may be missing."""
    markers = list(pattern(_KEY_MARKER).finditer(text))
    for index, marker in enumerate(markers):
        before = markers[index - 1] if index else None
        after = markers[index + 1] if index + 1 < len(markers) else None
        if marker[1] != "END":
            start, end = marker.end(), after.start() if after else len(text)
            if after and after[1] == "END" and pattern("[A-Za-z0-9+/]{16}").search(text, start, start + 200):
                yield start, end
            else:
                yield from (line.span() for line in pattern(_KEY_LINE).finditer(text, start, end))
                if body := pattern(_CUT_KEY).match(text, start, end):
                    yield body.span(1)
        elif before is None or before[1] == "END":
            lines = pattern(_KEY_LINE).finditer(text, before.end() if before else 0, marker.start())
            yield from (line.span() for line in lines)


def _urls(text: str) -> Iterator[Span]:
    for found in pattern(_USER_INFO).finditer(text):
        user, password = found[1], found[2] or ""
        if pattern(r"[0-9]{1,5}[/?#,]|\$\{?\w*PORT").match(password):  # a port, and the @ is in the path
            continue
        if password and not is_stand_in(password):
            yield found.span(2)
        is_token = looks_random(user) or (len(user) > 15 and not password and looks_like_password(user))
        if is_token and not is_stand_in(user):
            yield found.span(1)
    for found in pattern(_IN_URL).finditer(text):
        group = found.lastindex or 0
        if group != 4 or looks_random(found[group]):
            yield found.span(group)
