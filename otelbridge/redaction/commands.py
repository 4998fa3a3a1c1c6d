"""Secrets that only their place in a command marks: `mysql -pX`, `curl -u me:X`, `echo X | sudo -S`."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.redaction.named import cookies
from otelbridge.redaction.values import Span, is_stand_in, looks_like_password, occurrences, pattern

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
_ARGUMENT = r"""(?:"(?P<a>[^"\n]{1,400}+)"|'(?P<b>[^'\n]{1,400}+)'|(?P<c>[^\s"'|;&\\]{1,400}+))"""
_ECHO = rf"""\b(?:echo|printf)(?: ++-[neE]++| ++["']?%s(?:\\n|\n)?["']?)? ++{_ARGUMENT} *+"""
_TAKES_SECRET = (
    r"(?:sudo(?: -\w++){0,3} -\w{0,3}S|-stdin\b|--with-token|--with-api-key|passwd\b|-fd[ =]0|\bkinit\b"
    r"|\bsu\b|\bsecrets? (?:put|create|set|versions)|\benv add|(?<!grep )\blogin\b|\bcryptsetup\b"
    r"|pass(?:in)? stdin)"
)
_SECRET_FILE = r"[^\s;|&]{0,200}?(?i:token|secret|passw(?:or)?d|[_.-]pass|key)(?:\.txt)?(?![\w./-])"
_KEY = r"""(?:"[^"\n]{1,200}+"|'[^'\n]{1,200}+'|[^\s"'|;&=-][^\s|;&=]{0,200}+)"""
_FLAGS = r"(?: --(?:secret|path|plaintext)| -[\w-]++[ =]\S++)*+"
_QUOTED = r"""["'`]([^"'`\n]{1,400}+)["'`]"""
_SECRET_NAME = r"(?:key|token|secret|passw(?:or)?d|pwd|pass(?![a-z]))"
_PLACEHOLDER = rf"""(?:(?:your|my(?=[_-])|replace|insert|placeholder|__|<|\{{\{{|%|@
    |\\?\$\{{)[\w -]{{0,40}}?{_SECRET_NAME}
    |[\w-]{{0,40}}?{_SECRET_NAME}[_ -](?:here|placeholder)|change_?me)[\w>}}%@-]{{0,40}}+"""
_FIELD = r"(?:passw(?:or)?d|passcode|passphrase|\botp\b|one-time|api[_ -]?key|\bsecret\b|\bcvv\b)"
_SELECTOR = (
    rf""""(?:selector|element|name|label|field|target|locator|placeholder)": ?"[^"\n]{{0,80}}?{_FIELD}"""
)
_TYPED = r'"(?:text|value)": ?"((?:[^"\\\n]|\\.){1,400}+)"'
_ONE_TIME = r"""(?ix)(?<![a-z])(?:t?otp|mfa|2fa|pin(?=\W{0,2}[:=]|[_-]?code)
    |(?:one.time|verif[a-z]++|auth[a-z]*+|sms|security|confirm[a-z]*+|login|backup|recovery|token)[\ _-]?code)
    (?:[\ _-]?(?:code|token))?(?:\ is)?[\ "':=\\]{1,6}+([0-9]{3,5}[\ -][0-9]{3,5}|[0-9]{4,10})\b(?!\.[0-9])"""
_SOURCED = r"(?:\.env[\w.-]*+|secrets?[\w.]*+|credentials|\.dev\.vars)"
# A word that the text must hold, and a pattern whose last group is the secret.
_IDIOMS = (
    ("|", rf"{_ECHO}\|(?=[^|;&\n]{{0,200}}?{_TAKES_SECRET})"),
    ("<<<", rf"{_TAKES_SECRET}[^|;&\n<]{{0,200}}+<<< *+{_ARGUMENT}"),
    (">", rf"{_ECHO}>>? *+(?={_SECRET_FILE})"),
    ("base64", r"""\b(?:echo -n|printf) ++["']?[\w.@-]{1,64}+:([^\s"'|]{1,200}+)["']? *+\| *+base64"""),
    ("pass:", r"""(?<![\w-])pass:([^\s"'\\]++)"""),
    ("pass:", r"""(?<![\w-])pass:["']([^"'\n]{1,200}+)"""),
    ("identified ", rf"(?i)\bidentified (?:with \w++ )?by (?:password )?(?=['\"]|\w*[0-9]){_ARGUMENT}"),
    ("password", r"""(?:PASSWORD|assword)(?: (?:for|FOR) \S{1,100}+ =|\()\s?["']([^"'\n]{1,200}+)["']"""),
    ("sqlplus", r"""\bsqlplus (?:-\w++ )?\w++/([^\s@"']++)"""),
    ("auth", r"""uth=?\(["'][^"'\n]{1,100}+["'], ?["']([^"'\n]{1,200}+)["']"""),
    ("login(", r"""\blogin\(["'][^"'\n]{1,100}+["'], ?["']([^"'\n]{1,200}+)["']"""),
    ("pgpass", r"""(?<![\w.*-])[\w.*-]++:(?:[0-9]++|\*):[\w*-]++:[\w*-]++:([^\s"'\\]++)"""),
    ("redis-cli", r"""redis-cli [^\n|;&]{0,200}?\b(?:AUTH|auth) (?:default )?["']?([^\s"'\\]++)"""),
    ("curl", r"""(?<=[ "'])[\w.-]{1,64}+:(?!//)([^\s"'@/\\]{1,128}+)@(?:localhost|[\w-]++[.:]\w)"""),
    ("freerdp", r""" /p:["']?([^\s"'\\]++)"""),
    ("sonar.login", r"""sonar\.login=["']?([^\s"'\\]++)"""),
    (
        " config ",
        r"""config (?:-\S++ )?(?:(?:pypi-token|[a-z]++-oauth)\.|http-basic\.\S++ )\S++ ([^\s"\\]++)""",
    ),
    ("=%s", rf"""(?:TOKEN|KEY|SECRET|PASSWORD)=%s(?:\\n|\n)?["'] ++{_ARGUMENT}"""),
    ("--from-literal", rf"""secret [^\n|;&]{{0,200}}?--from-literal[= ][\w.-]++=(?=\S{{8}}){_ARGUMENT}"""),
    ("vault ", rf"""vault (?:kv put|write) \S{{1,200}}+ value={_ARGUMENT}"""),
    ("create_", r"""create_(?:super)?user\((?:["'][^"'\n]{0,99}+["'], ?){2}["']([^"'\n]{1,200}+)"""),
    ("jwt.", r"""jwt\.(?:sign|verify|encode|decode)\([^()\n]{1,200}?, ?["']([^"'\n]{1,200}+)["'][,)]"""),
    ("expect", r"""assword:?\\?"[^"]{0,20}?send (?:-- )?\\?"([^"\\\r\n]{1,200}+)"""),
    (
        "secret",
        rf"\b(?<!gh )secrets? set{_FLAGS} {_KEY}{_FLAGS} (?![-<>0-9]+[<> ]|[-<>]|\w+=(?!=|\s|$)){_ARGUMENT}",
    ),
    (
        "--secret",
        rf"(?:config set|env:set)(?=[^\n;|&]{{0,600}}? --secret\b){_FLAGS} {_KEY}{_FLAGS}(?: --)? "
        rf"{_ARGUMENT}",
    ),
    ("net user", rf"net user {_KEY} (?![/*]){_ARGUMENT}"),
    ("sed ", rf"(?ix)\bs([/|\#@,]){_PLACEHOLDER}\1((?:\\.|(?!\1)[^\\\n]){{1,400}}+)\1"),
    (
        "sed ",
        rf"(?i)\bs([/|#])[\w<>{{}}-]{{0,40}}?{_SECRET_NAME}[\w<>{{}}-]{{0,40}}+\1"
        rf"((?=(?:[A-Za-z_+-]*+[0-9]++){{2}})[\w+=!.-]{{10,400}}+)\1",
    ),
    ("replace", rf"""(?ix)replace(?:all)?[(\ ]["']{_PLACEHOLDER}["'],\ ?{_QUOTED}"""),
    ("fill", rf"""(?i)\bfill[( ]["'`]?[^\s,()]{{0,80}}?{_FIELD}[^\s,()]{{0,40}}+(?:, ?| )(?!-){_ARGUMENT}"""),
    ("type(", rf"""(?i)\btype\(["'`][^\n,()]{{0,80}}?{_FIELD}[^\n,()]{{0,40}}+, ?{_QUOTED}"""),
    (
        ").",
        rf"(?i){_FIELD}[^\n()]{{0,60}}+\)\."
        rf"(?:(?:fill|type|send_?keys|pressSequentially|setValue)\(|value ?= ?){_QUOTED}",
    ),
    ('"text"', rf"(?i){_SELECTOR}[^{{}}]{{0,300}}?{_TYPED}"),
    ('"value"', rf"(?i){_SELECTOR}[^{{}}]{{0,300}}?{_TYPED}"),
    ('"selector"', rf"(?i){_TYPED}(?=[^{{}}]{{0,300}}?{_SELECTOR})"),
    *((word, _ONE_TIME) for word in ("otp", "mfa", "2fa", "pin", "code")),
    # Errors that quote a value: a shell's, of a file of variables that it could not read, and pydantic's.
    (
        ": line ",
        rf"{_SOURCED}: line [0-9]++: (?:export: )?(.{{1,400}}?): "
        "(?:command not found|No such file|not a valid)",
    ),
    ("not found: ", rf"{_SOURCED}:[0-9]++: command not found: (\S+?)(?=\s|$|\\|\",)"),
    ("not found", rf"{_SOURCED}: (?!line )(\S++): not found"),
    ("valid identifier", r"export: [`'](.{1,400}?)': not a valid identifier"),
    ("input_value=", r"input_value=(.{1,400}?)(?:, input_type=|$)"),
    ("/user:", r"""/user:\S{1,100}+ (?!/)([^\s"'\\]++)"""),
)


def command_secrets(text: str, lower: str) -> Iterator[Span]:
    """Spans of `text`, of which `lower` is the lower case."""
    echoes = "echo " in text or "printf " in text
    for word, source in _IDIOMS:
        if (echoes or len(word) > 1) and word in lower:
            for found in pattern(source).finditer(text):
                if not is_stand_in(found[found.lastindex or 0]) and len(found[found.lastindex or 0]) > 3:
                    yield found.span(found.lastindex or 0)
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
        elif place == "pairs":
            for word, (start, end) in zip(words, spans, strict=True):
                if pair := pattern(r"[A-Za-z_][\w.:-]*+=(?=.{4})").match(word):
                    yield _unquoted(text, start + pair.end(), end)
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
