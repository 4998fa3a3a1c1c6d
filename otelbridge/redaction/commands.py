"""Secrets that only their place in a command marks: `mysql -pX`, `curl -u me:X`."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.redaction.named import cookies
from otelbridge.redaction.values import (
    Span,
    is_stand_in,
    looks_like_password,
    looks_random,
    occurrences,
    pattern,
)

# For each program: a word that must come first, if any, and where its secret is. `-p` is an option
# or a word that the secret follows; `-p+` takes it joined only; `-u:` takes `user:secret`, and
# likewise with `%` and a comma; a number counts operands; `pairs` is the value of each `NAME=value`.
_PLACES = {
    "mysql mariadb mysqldump mysqlimport mysqlsh mysqlcheck mysqlpump mariadb-dump": ("", "-p+"),
    "mysqladmin": ("", "-p+ password"),
    "7z 7za 7zz rar unrar": ("", "-p+"),
    "sshpass twine mongo mongosh mongodump mongorestore mongoexport mongoimport cqlsh cypher-shell useradd "
    "usermod mycli rabbitmqadmin iperf3 plink": ("", "-p -pw"),
    "docker podman nerdctl buildah skopeo crane oras helm oc cf npm": ("login", "-p"),
    "redis-cli valkey-cli redis-benchmark": ("", "-a"),
    "sqlcmd bcp osql tsql zip unzip mosquitto_pub mosquitto_sub ipmitool": ("", "-P"),
    "ldapsearch ldapadd ldapmodify ldapdelete ldapwhoami ldappasswd": ("", "-w"),
    "curl": ("", "-u: --user: -U: --proxy-user: -E: --cert: -b;"),
    "http https xh": ("", "-a: --auth:"),
    "etcdctl": ("", "--user:"),
    "ab": ("", "-A:"),
    "lftp": ("", "-u,"),
    "smbclient rpcclient": ("", "-U% --user%"),
    "openssl": ("", "-k -K -hmac"),
    "ssh-keygen": ("", "-N -P"),
    "snmpwalk snmpget": ("", "-c -A -X"),
    "security": ("", "-w -p -P"),
    "doctl codecov vercel influx": ("", "-t"),
    "nuget": ("push", "-k"),
    "gh": ("secret", "-b --body"),
    "keyvault": ("secret", "--value"),
    "ssm": ("put-parameter", "--value"),
    "nmcli": ("", "password"),
    "vault cargo wandb": ("login", "1"),
    "htpasswd": ("", "last"),
    "wpa_passphrase": ("", "2"),
    "rabbitmqctl": ("add_user change_password", "2"),
    "mc": ("set", "4"),
    "convertto-securestring": ("", "1"),
    "ansible-vault": ("encrypt_string", "1"),
    "snyk": ("auth", "1"),
    "secret secrets kv": ("set create put patch add", "pairs"),
    # A service's settings hold secrets among much else, so there the value has to look like one.
    "heroku dokku": ("config:set", "likely_pairs"),
    "firebase": ("functions:config:set", "likely_pairs"),
    "railway eb": ("set setenv", "likely_pairs"),
    "signtool": ("sign", "/p"),
    "certutil": ("", "-p"),
    "unseal": ("", "1"),
    "bw": ("unlock", "1"),
    "oathtool": ("", "1"),
    "az": ("login vm sql postgres mysql", "-p"),
}
_BY_PROGRAM = {
    name: (frozenset(first.split()), places.split())
    for names, (first, places) in _PLACES.items()
    for name in names.split()
}
_PROGRAMS = frozenset(_BY_PROGRAM)
_SEPARATORS = bytes.maketrans(b"\"'`/\\.;|&(=\t\n", b" " * 13)
_MOST_WORDS = 60
# A quote before a comma or a bracket closes the string that the command is in.
_WORD = r"""(?x)(?:[ \t,]|\\\r?\n)++(
    (?: "(?![,}\]])[^"\n]{0,2000}+" | '(?![,}\]])[^']{0,2000}+' | (?<!["']),
      | [^\s"'\\;|&,]++ | \\[^\nn"] )+
)"""


def command_secrets(text: str, lower: str) -> Iterator[Span]:
    """Spans of `text`, of which `lower` is the lower case."""
    spaced = f" {lower} ".encode("ascii", "replace").translate(_SEPARATORS).decode()
    for program in _PROGRAMS.intersection(spaced.split()):
        searched = 0  # so that a program's name among its own arguments costs nothing
        for start in occurrences(spaced, f" {program} "):
            if start >= searched and (name := pattern(r"[\w-]++(?:\.exe)?[\"']?").match(lower, start)):
                words = _words(text, name.end())
                searched = words[-1][1] if words else 0
                spans = _in_arguments(text, program, words)
                yield from (span for span in spans if not is_stand_in(text[span[0] : span[1]]))


def _words(text: str, position: int) -> list[Span]:
    """The rest of a command, or of a list of its arguments."""
    words: list[Span] = []
    while len(words) < _MOST_WORDS and (word := pattern(_WORD).match(text, position)):
        words.append(_unquoted(text, *word.span(1)))
        position = word.end()
    return words


def _unquoted(text: str, start: int, end: int) -> Span:
    closing = text.rfind(text[start], start + 1, end) if start < end and text[start] in "'\"" else -1
    return (start + 1, closing) if closing > 0 and not text[closing + 1 : end].strip("])}") else (start, end)


def _in_arguments(text: str, program: str, spans: list[Span]) -> Iterator[Span]:
    first_words, places = _BY_PROGRAM[program]
    words = [text[start:end] for start, end in spans]
    if first_words:
        skipped = next((count for count, word in enumerate(words[:4], 1) if word in first_words), len(words))
        words, spans = words[skipped:], spans[skipped:]
    operands = [
        span
        for span, word in zip(spans, words, strict=True)
        if word[:1] not in "-<>" and "=" not in word.rstrip("=")
    ]
    for place in places:
        if place.isdigit():
            chosen = operands[int(place) - 1 : int(place)]
            yield from (
                span
                for span in chosen
                if program not in ("vault", "unseal") or looks_like_password(text[slice(*span)])
            )
        elif place.endswith("pairs"):
            for word, (start, end) in zip(words, spans, strict=True):
                if pair := pattern(r"[A-Za-z_][\w.:-]*+=(?=.{4})").match(word):
                    value = _unquoted(text, start + pair.end(), end)
                    if place == "pairs" or looks_random(text[slice(*value)], 10):
                        yield value
        elif place == "last":
            if any(pattern(r"-\w*b").match(word) for word in words):
                yield from (
                    operands[:3][-1:] if not any("n" in w for w in words if w[:1] == "-") else operands[1:2]
                )
        else:
            for span in _option_values(text, place, words, spans, program in ("openssl", "signtool")):
                yield span
                if program in ("sshpass", "useradd"):  # a later `-p` is that of the command it runs
                    return


def _option_values(
    text: str, place: str, words: list[str], spans: list[Span], is_apart: bool
) -> Iterator[Span]:
    """`is_apart` for a program that joins no value to an option: its `-key` is not `-k ey`."""
    option = place.rstrip("+:%,;")
    mark = place[len(option) :]
    is_short = len(option) == 2
    for index, word in enumerate(words):
        is_cluster = is_short and mark == ":" and pattern(rf"-[sSfLkiv]++{option[1]}").fullmatch(word)
        if word == option or is_cluster:
            if (
                mark == "+"
                or index + 1 == len(words)
                or pattern(r"--?[A-Za-z-]*+\Z|[0-9]?[<>]").match(words[index + 1])
            ):
                continue
            start, end = spans[index + 1]
        elif word.startswith(option if is_short else f"{option}=") and not (is_short and is_apart):
            start, end = _unquoted(text, spans[index][0] + len(option) + (not is_short), spans[index][1])
        else:
            continue
        if mark == ";":
            yield from cookies(text, start)
        elif mark in ("", "+"):
            yield start, end
        elif (split := text.find(mark, start, end)) >= 0:
            yield _unquoted(text, split + 1, end)
            if split + 1 == end and looks_like_password(text[start:split]):  # a key in place of the user
                yield start, split
