"""Secrets that are given a name: variables, long options, headers, query parameters and fields."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.redaction.names import STEMS, Holds, what_name_holds
from otelbridge.redaction.values import (
    Span,
    is_stand_in,
    looks_like_password,
    looks_random,
    occurrences,
    pattern,
)

# From a stem to the end of its name, and what links the name to a value
_NAME_END = r"""(?x)[\w-]{2,56}+(?P<link>
    (?P<item>["']?[ \t]*+,?\s{1,40}+["']?value["']?:[ \t]*+ | "\ value=)
  | (?P<tag>>(?=[^<>\n]{1,400}+</))
  | (?:["'`]\]?|\]|\*\*)?(?:
        (?P<tight>=(?![=>~])|:-(?=[^\s}]{1,200}+\}))
      | [ \t]*+(?::[ \t]*+&?(?:str|string)[ \t]*+=|:=|=>|\?=|={1,3}|:(?!:|//)(?:\*\*)?)
        [ \t]*+(?:[|>]-?\r?\n\s*+)?
    )
  | (?P<comma>["'],[ \t]*+(?=["']))
  | (?P<space>["']?[ \t]++(?:\\\n\s*+)?(?P<verb>(?:is|was|to|provided):?[ \t]++)?)
)"""
_QUOTED = r"""[bfruN@$]?(?:"{1,3}+(?P<double>(?:[^"\\\n]++|\\.){1,400})"|'{1,3}+(?P<single>[^'\n]++)')"""
_BARE = r"""["'`]?(?P<bare>(?:[^\s"'`\\STOPS]++|\\[^\snrt"'\\]|\\ )+)"""
_SCHEME = (
    r"(?i)(?:bearer|basic|token|digest|negotiate|ntlm|api-?key|key|bot|oauth|ssws|splunk|dpop)(?: ++|%20)"
)
_ANY_SCHEME = r"""[A-Za-z-]{2,24}+ ++(?:token=|(?=[\w+/.~-]{12}))"""
_BEARER = r"(?:bearer(?: ++|%20)|basic (?=[a-z0-9+/]{10,400}+=))([\w.~+/=-]{8,}+)"
_COOKIE = r"""[ \t]*+([^\s=;"']{1,80}+)=("?)([^\s;"'\\]*+)\2;?"""
_CODE = r"[A-Za-z_][A-Za-z_.:?]*+(?:[(\[<].*)?[,;)}\]]*+"
_WORDS = r"""(?ix)(?:true|false|none|null|nil|undefined|yes|no|on|off|[01]|str|string|int|bool|boolean|bytes
    |any|text|optional|required|missing|invalid|expired|empty|unset|set|not|ok|error|failed|enabled|disabled
    |await|new|read|write|include|omit|same-origin|inherit|basic|bearer|token|oauth2?|trust|auto
    |default|redacted|number|unknown|found|denied|present|absent|valid)[.,;)]*+"""
_SETTER = (
    r"(?:\b(?:set|SET|setx|setenv|add|put|config|ngrok)(?: -[\w-]++)* (?:\S*[:/.])?"
    r"|ENV |\blogin \S++ |^[ \t]*)\Z"
)
_STATEMENT = r"(?i)(?:with|login|encrypted|(?:user|role) \S+) \Z|(?:\(|set \"\w+:)\Z"
_QUOTED_PAIR = r"""(?:-e|env|echo|-var|set|-arg|-literal|export|-)[ =]["']\Z"""  # whose value may hold spaces
_FURTHER_PAIR = r"[\n\\]|[\s&;,] ?[\w.-]++=|\s[-$]"
_SEARCH = r"\b(?:[ef]?grep|rg|ag|ack)\b[^|;&\n]*+\Z"
_JUDGED = 200  # characters of a value; the rest is looked at only if it is a secret
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."


def named_secrets(text: str, lower: str) -> Iterator[Span]:
    """Spans of `text`, of which `lower` is the lower case."""
    position = 0
    for stem in _stems(lower):
        found = pattern(_NAME_END).match(lower, stem) if stem >= position else None
        if not found:
            continue
        position = name_end = found.start("link")
        window = text[max(0, name_end - 120) : name_end]
        before = window.rstrip(_NAME_CHARACTERS)
        name = window[len(before) :]
        holds = what_name_holds(name)
        if name == "code" and before[-1:] in ("?", "&"):  # OAuth's, and Azure Functions' key
            holds = Holds.MAYBE
        elif name.lower() == "key" and not found["space"] and before[-4:].lower() == "api ":
            holds = Holds.TOKEN
        if holds is Holds.NOTHING or _only_mentions(found["link"], before):
            continue
        if name.lower().endswith("cookie") and (pairs := list(cookies(text, found.end()))):
            yield from (pair for pair in pairs if pair[0] < pair[1])
            position = pairs[-1][1]
        elif span := _secret_after(text, found, name, holds, before):
            yield span
            position = span[1]
    if "bearer" in lower or "basic " in lower:
        for found in pattern(_BEARER).finditer(lower):
            value = text[found.start(1) : found.end(1)]
            if looks_random(value, 12) or (looks_like_password(value) and len(value) > 11):
                yield found.span(1)


def _only_mentions(link: str, before: str) -> bool:
    """Whether the name ends a quoted pattern, as in `rg "--token" src`, or is sliced: `${KEY:0:4}`."""
    if link[0] in "'\"" and link[1:].isspace():
        return before[-1:] != link[0] or pattern(_SEARCH).search(before) is not None
    return before.endswith("${") and link == ":"


def _stems(lower: str) -> list[int]:
    if len(lower) < 200:
        return [found.start() for found in pattern(STEMS).finditer(lower)]
    return sorted(start for stem in STEMS.split("|") for start in occurrences(lower, stem))


def cookies(text: str, position: int) -> Iterator[Span]:
    """A span for each cookie's value from here on, which is empty if it is harmless."""
    position += text[position : position + 1] in ("'", '"')
    while pair := pattern(_COOKIE).match(text, position):
        name, _, value = pair.groups()
        position = pair.end()
        is_setting = name.lower() in ("path", "domain", "expires", "max-age", "samesite")
        is_secret = len(value) > 9 or (len(value) > 3 and what_name_holds(name) is not Holds.NOTHING)
        yield (
            pair.span(3) if is_secret and not is_setting and not is_stand_in(value) else (position, position)
        )


def _secret_after(text: str, link: re.Match[str], name: str, holds: Holds, before: str) -> Span | None:
    span, is_quoted = _value(text, link, before, name.lower().endswith("authorization"), _JUDGED)
    if span is None:
        return None
    start, end = span
    value = text[start : min(end, start + _JUDGED)]
    if value[0] in " ," or is_stand_in(value) or pattern(_WORDS).fullmatch(value):
        return None
    if before.endswith(("? '", '? "')):  # the branches of `a ? 'pass' : 'fail'`
        return None
    if holds is Holds.MAYBE:
        is_secret = _is_random_secret(name, value) and (
            link["space"] is None or name[0] == "-" or bool(link["verb"])
        )
    elif before[-1:] == "/" and not link["tight"]:  # the end of a path
        is_secret = False
    elif (link["space"] or link["comma"]) and name[0] != "-":
        is_secret = _follows_in_prose(link, name, holds, before, value, is_quoted)
    elif name.lower() in ("--secret", "--auth", "secret", "auth", "pass") and not is_quoted:
        is_secret = _is_likely(name, value, is_tight=bool(link["tight"]))
    elif name[0] == "-":
        is_secret = bool(link["tight"]) or is_quoted or value[0] not in "-<>"
    elif is_quoted or link["tag"] or (link["tight"] and name.isupper()):
        is_secret = (
            " " not in value or name.isupper() or len(value.split()) < (3 if holds is Holds.TOKEN else 25)
        )
    else:
        is_secret = _is_literal(value, text[end : end + 3], is_tight=bool(link["tight"]))
    if is_secret and end >= link.end() + _JUDGED - 50:
        return _value(text, link, before, name.lower().endswith("authorization"), len(text))[0]
    return span if is_secret else None


def _value(
    text: str, link: re.Match[str], before: str, has_scheme: bool, longest: int
) -> tuple[Span | None, bool]:
    """The value after a name, less its quotes and any `Bearer`, and whether it was quoted."""
    position = link.end()
    if link["tag"]:
        return (position, text.index("<", position)), True
    if quoted := pattern(_QUOTED).match(text, position):
        start, end = quoted.span(quoted.lastgroup or 0)
        scheme = pattern(_SCHEME).match(text, start, end - 1)
        return (scheme.end() if scheme else start, end), True
    if not link["space"]:
        scheme = pattern(_ANY_SCHEME).match(text, position) if has_scheme else None
        if scheme := scheme or pattern(_SCHEME).match(text, position):
            position = scheme.end()
    stops = ""
    if link["tight"] == ":-":
        stops = "}"
    elif before[-1:] in ("?", "&"):
        stops = "&#<>)"
    elif link["tight"] and pattern(_QUOTED_PAIR).search(before[-20:]):
        closing = text.find(before[-1], position, position + 200)
        if closing > position and not pattern(_FURTHER_PAIR).search(text, position, closing):
            return (position, closing), False
    bare = pattern(_BARE.replace("STOPS", stops)).match(text, position, position + longest)
    if not bare:
        return None, False
    start, end = bare.span("bare")
    # A password may hold any mark, so one ends the value only where something else plainly begins.
    if rest := pattern(r"[;&,][A-Za-z_][\w.-]{0,40}+=(?!=|\Z)|&&|\|\||[;,)}|]{1,4}+\Z").search(
        text, start, end
    ):
        end = rest.start()
    elif text[end - 1] == "." and not link["tight"]:  # the end of a sentence
        end -= 1
    return ((start, end) if start < end else None), False


def _is_random_secret(name: str, value: str) -> bool:
    if 1 < len(pattern(r"\\x[0-9a-f]{2}").findall(value)) < 12:  # a few bytes, such as a file's mark
        return False
    if pattern(_UUID).fullmatch(value):
        return "sess" not in name.lower() and "sid" not in name.lower()
    if (
        name.isupper()
        and name.endswith(("KEY", "SALT"))
        and pattern(r"[^\W_]*+[!@#%^&*]?\w*").fullmatch(value)
    ):
        return looks_random(value) or (len(value) > 9 and looks_like_password(value))
    return looks_random(value) and not pattern(r"[a-z]{2,}+[/:=]|.*\.[a-z]{2,4}\Z").match(value)


def _is_likely(name: str, value: str, is_tight: bool) -> bool:
    """For names that are as often followed by another name: `--secret db`, `PASS: TestLogin`."""
    if name == "PASS" and not is_tight:
        return False
    if is_tight and name[0] != "-":
        return len(value) > 5 and not pattern(r"\w++[.(\[].*").fullmatch(value)
    return looks_like_password(value) and not pattern(r"id=|[a-z]++(?:-[a-z]++)*-v?[0-9]{1,2}\Z").match(value)


def _is_literal(value: str, following: str, is_tight: bool) -> bool:
    """Whether an unquoted value is data, and neither code nor the start of a sentence."""
    if looks_random(value) and not pattern(r"[\w.]++[(\[]").match(value):
        return True
    if value.isdigit():
        return len(value) > 3
    if not pattern(_CODE).fullmatch(value):
        return len(value) > 3 and value[0] not in "{[("
    if pattern(r"[(\[<]|^(?:self|this|args|os|process|config|settings|req|env)\.").search(value):
        return False
    if pattern(r"\)|,(?:\s|\Z)").match(following) and what_name_holds(value) is not Holds.NOTHING:
        return False  # as in `connect(password=db_password)`
    return is_tight or (len(value) > 3 and not pattern(r" [\w(|=]|[,;)]").match(following))


def _follows_in_prose(
    link: re.Match[str], name: str, holds: Holds, before: str, value: str, is_quoted: bool
) -> bool:
    """Whether the word after a name, with only a space or a comma between them, is its value."""
    if value[0] in "-<>" or (link["comma"] and pattern(r"[A-Z_]++").fullmatch(value)):
        return False
    if link["comma"] and name.isupper() and before.endswith(("('", '("')):  # as in `setenv("NAME", "value")`
        return True
    is_compound = pattern(r"[_.]|[a-z][A-Z]|(?:auth|require|master)[a-z]").search(name) is not None
    if (is_compound or "login " in before) and link["space"] and pattern(_SETTER).search(before[-80:]):
        return (bool(before.strip()) and len(value) > 5) or looks_like_password(value)
    if holds is Holds.PASSWORD and name.lower() != "pass":
        is_statement = name == "PASSWORD" or bool(link["verb"]) or bool(pattern(_STATEMENT).search(before))
        return (is_quoted and is_statement) or looks_like_password(value.rstrip("."))
    return looks_random(value) or (bool(link["verb"]) and looks_like_password(value))
