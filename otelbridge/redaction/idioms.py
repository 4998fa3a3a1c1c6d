"""Secrets that a turn of phrase marks: `echo X | sudo -S`, `sed s/YOUR_KEY/X/`, a filled password field."""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.redaction.values import Span, is_stand_in, pattern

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
    ("secret", rf"\bsecrets?[: ](?:create|set|put|add|update)\b[^\n|;&]{{0,200}}? --value[ =]{_ARGUMENT}"),
    ("--otp", r"--otp[ =](?=[A-Za-z]*+[0-9])(\w++)"),
    ("net user", rf"net user {_KEY} (?![/*]){_ARGUMENT}"),
    ("/user:", r"""/user:\S{1,100}+ (?!/)([^\s"'\\]++)"""),
)
# These all name a secret, so most texts need not be tried with them.
_NAMES = ("key", "token", "secret", "pass", "pwd", "change", "otp", "one-time", "cvv")
_NAMING_IDIOMS = (
    (
        "secret",
        rf"\b(?<!gh )secrets? set{_FLAGS} {_KEY}{_FLAGS} (?![-<>0-9]+[<> ]|[-<>]|\w+=(?!=|\s|$)){_ARGUMENT}",
    ),
    (
        "--secret",
        rf"(?:config set|env:set)(?=[^\n;|&]{{0,600}}? --secret\b){_FLAGS} {_KEY}{_FLAGS}(?: --)? "
        rf"{_ARGUMENT}",
    ),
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
)
# Errors that quote a value: a shell's, of a file of variables that it could not read, and pydantic's.
_ERRORS = (
    (
        ": line ",
        rf"{_SOURCED}: line [0-9]++: (?:export: )?(.{{1,400}}?): "
        "(?:command not found|No such file|not a valid)",
    ),
    ("not found: ", rf"{_SOURCED}:[0-9]++: command not found: (\S+?)(?=\s|$|\\|\",)"),
    ("not found", rf"{_SOURCED}: (?!line )(\S++): not found"),
    ("valid identifier", r"export: [`'](.{1,400}?)': not a valid identifier"),
    ("input_value=", r"input_value=(.{1,400}?)(?:, input_type=|$)"),
)


def idiom_secrets(text: str, lower: str) -> Iterator[Span]:
    """Spans of `text`, of which `lower` is the lower case."""
    has, echoes = lower.__contains__, "echo " in text or "printf " in text
    sources = [source for word, source in _IDIOMS if word in lower and (echoes or len(word) > 1)]
    if any(map(has, _NAMES)):
        sources += [source for word, source in _NAMING_IDIOMS if word in lower]
    if ": " in text or "input_value" in text:
        sources += [source for word, source in _ERRORS if word in lower]
    if any(map(has, ("code", "pin", "otp", "fa"))) and pattern(r"[ \"':=][0-9]{3}").search(text):
        sources.append(_ONE_TIME)
    for source in sources:
        for found in pattern(source).finditer(text):
            value = found.lastindex or 0
            if len(found[value]) > 3 and not is_stand_in(found[value]):
                yield found.span(value)
