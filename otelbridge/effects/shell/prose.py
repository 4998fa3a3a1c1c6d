"""Finds what a person would read in a command: messages, prompts, comments. It works where parsing fails."""

from __future__ import annotations

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from otelbridge.effects.shell.programs import PROGRAMS
from otelbridge.events import Shell

OMITTED = "…"

_DEEPEST = 4
_DOUBLE_QUOTED = r""""(?:[^"\\$]++|\\.|\$\((?:[^()"']++|"[^"]*+"|'[^']*+'|\([^()]*+\))*+\)|\$)*+(?:"|\\?\Z)"""
_TOKEN = re.compile(
    rf"""(?P<end>[;|()`\n]|(?<![<>])&)|(?P<comment>\#[^\n]*+)|\\\r?\n
    |(?P<word>(?:\$'(?:[^'\\]++|\\.)*+'|[^\s;|&()`'"\\$]++|\$|\\[^\n]|'[^']*+'?|{_DOUBLE_QUOTED})++)""",
    re.VERBOSE | re.DOTALL,
)
_LABEL = re.compile(r"""-{0,2}[\w.\[\]-]{1,60}+=|-[A-Za-z]++(?=\$?['"])|""")  # what stands before a value
_WORD = re.compile(r"""[(\["'`*]{0,3}[^\W\d_]++(?:['’-][^\W\d_]++)*+[.,;:!?)\]"'`*]{0,4}""")  # noqa: RUF001
_UNSPACED = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"  # scripts with few spaces
_IN_CODE = r'''(?sx)(?P<a>"""|\'\'\')(.*?)(?:(?P=a)|\Z)
    | (\\?")((?:[^"\\]|\\[^"])*+) (?:\\?"|\Z) | (['`])([^'`\n]*+)['`]? | ((?<!\S)(?:\#|//)\ )([^\n]*+)'''
_ONLY_EXPANDS = re.compile(r"\$\{?\w++\}?|\$\((.*)\)", re.DOTALL)
_SQL = re.compile(
    r"(?is)\s*+(?:select\b.+\bfrom|insert into|update \S+ set|delete from|(?:create|alter|drop) table)\b"
)
# PowerShell escapes with a backtick, and its backslash is a plain character. Its quotes are like Bash's.
_AS_POSIX, _FROM_POSIX = str.maketrans("`\\", "\\\ue004"), str.maketrans("\\\ue004", "`\\")
# A block comment, and a file's content of several lines.
_POWERSHELL_TEXT = r"""(?isx)(<\#).*?(?=\#>|\Z)
    | ((?:-Value|\b(?:Set|Add)-Content\ \S++)\ )(?:'(?=[^']*\n)(?:[^']|'')*+'?
        |"(?=[^"]*(?:\n|`n))(?:[^"`]|`.|"")*+"?)"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_LITTLE_WORDS = _words(
    "a an the of to is are was were be we our you your i it its this that these so and or but not with "
    "for from on at by as should will can please"
)
_MESSAGE_OPTIONS = _words(
    "--message --msg --body --title --subject --description --desc --notes --note --comment --summary --text "
    "--prompt --system-prompt --append-system-prompt --system --instructions --reason --caption --trailer "
    "--acceptance --design body= title= message= text= description= prompt= content= comment="
)
# Short options that take a message, by program.
_SHORT_OPTIONS = {
    **dict.fromkeys(("git", "hg", "jj", "svn", "dolt", "aider"), "m"),
    **dict.fromkeys(("gh", "glab", "hub"), "tbndcm"),
    **dict.fromkeys(("mail", "mailx", "mutt"), "s"),
    **dict.fromkeys(("gt", "bd"), "sm"),
}
_GIT_WRITERS = _words("commit tag stash merge notes commit-tree")  # for the others, `-m` is a flag
_PROMPTED = _words(
    "claude codex gemini aider opencode pi llm ollama cursor-agent copilot goose amp qwen say notify-send"
)
_SEARCHERS = _words("grep egrep fgrep rg ag ack pgrep pkill select-string sls findstr")
_SHELLS = _words("bash sh zsh dash ksh fish su ssh eval watch trap powershell pwsh cmd")
_INTERPRETERS = _words(
    "python python3 node bun deno ruby perl php jq yq awk gawk psql mysql sqlite3 duckdb mongosh --jq"
)


class Shortened(NamedTuple):
    command: str
    prose: tuple[str, ...]  # what was taken out


def without_prose(command: str, shell: Shell = "posix") -> Shortened:
    """The command with each piece of prose replaced by OMITTED."""
    if shell == "powershell" or shell == "cmd":
        shown, prose = without_prose(
            re.sub(_POWERSHELL_TEXT, rf"\1\2{OMITTED}", command).translate(_AS_POSIX)
        )
        return Shortened(shown.translate(_FROM_POSIX), tuple(text.translate(_FROM_POSIX) for text in prose))
    return (_shorten_cached if len(command) < 2048 else _shorten)(command)


def _shorten(command: str) -> Shortened:
    prose: list[str] = []
    return Shortened(_in_shell(command, prose, 0), tuple(prose))


_shorten_cached = lru_cache(maxsize=1024)(_shorten)


def _in_shell(code: str, prose: list[str], depth: int) -> str:
    if depth > _DEEPEST:
        return OMITTED
    edits: list[tuple[int, int, str]] = []
    words: list[re.Match[str]] = []
    for token in _TOKEN.finditer(code + "\n"):
        if token.lastgroup == "word":
            words.append(token)
        elif token.lastgroup:
            edits += _in_command(words, prose, depth)
            words = []
            if token.lastgroup == "comment" and len(token[0].split()) > 2:
                prose.append(token[0].lstrip("# "))
                edits.append((*token.span(), f"# {OMITTED}"))
    edits += _in_command(words, prose, depth)  # after a quote left open
    pieces: list[str] = []
    position = 0
    for start, end, text in sorted(edits):
        pieces += code[position:start], text
        position = end
    return "".join(pieces) + code[position:]


def _in_command(tokens: list[re.Match[str]], prose: list[str], depth: int) -> list[tuple[int, int, str]]:
    words = [token[0] for token in tokens]
    edits = []
    before: set[str] = set()  # programs and options, whatever wraps them
    for index, word in enumerate(words):
        is_quoted = "'" in word or '"' in word or "\\ " in word
        if is_quoted or "=" in word or (index and words[index - 1][0] == "-"):
            label = _LABEL.match(word)[0]  # type: ignore[index]  # it matches nothing at the least
            is_message = (
                _takes_message(label or words[index - 1], before) and word[len(label) :][:1] not in "-@"
            )
            if is_quoted or is_message:
                value = word[len(label) :]
                if (shown := _in_value(value, is_message, before, prose, depth)) != value:
                    edits.append((tokens[index].start() + len(label), tokens[index].end(), shown))
        if not is_quoted:
            before.add(word.rpartition("/")[2].lower().removesuffix(".exe"))
    if not edits and len(words) > 5 and len(_LITTLE_WORDS.intersection(words[1:])) > 1:
        edits += _unquoted_sentence(tokens, prose)
    return edits


def _takes_message(option: str, before: set[str]) -> bool:
    if option[:2] == "--" or option[0] != "-":
        return (option.rstrip("=") if option[0] == "-" else option) in _MESSAGE_OPTIONS and (
            before.isdisjoint(_SEARCHERS)
        )
    if ("git" in before and before.isdisjoint(_GIT_WRITERS)) or not option[1:].isalpha():
        return False
    return any(option[-1] in _SHORT_OPTIONS[program] for program in before.intersection(_SHORT_OPTIONS))


def _in_value(value: str, is_message: bool, before: set[str], prose: list[str], depth: int) -> str:
    """`value` is one word, with its quotes."""
    if value == "$":  # a substitution follows, which is read as a command
        return value
    if " " not in value and "\n" not in value and not is_message and value.isascii():
        return value
    quote = next((letter for letter in value[:2] if letter in "'\""), "")
    is_whole = bool(quote) and value.endswith(quote) and value.count(quote) == 2
    text = value[value.index(quote) + 1 :].removesuffix(quote) if quote else value.replace("\\ ", " ")
    if expansion := quote != "'" and _ONLY_EXPANDS.fullmatch(text):
        inner = expansion[1]
        if inner and is_message and not inner.startswith(("cat ", "git ", "<")):
            prose.append(inner)
            return f"{quote}{OMITTED}{quote}"
        return value.replace(inner, _in_shell(inner, prose, depth + 1)) if inner else value
    if not is_message:
        if before & _SEARCHERS:
            return value
        if before & _INTERPRETERS or text.startswith(('{"', '{\\"', "[{")) or _SQL.match(text):
            return value.replace(text, _in_code(text, prose))
        words = text.split()
        if before & _SHELLS or (words and words[0] in PROGRAMS and _LITTLE_WORDS.isdisjoint(words)):
            return _in_script(value, text if is_whole else "", prose, depth)
        if not (before & _PROMPTED and len(words) > 1) and not _reads_as_prose(text, 4):
            return value.replace(text, _in_code(text, prose))
    prose.append(text)
    return f"{quote}{OMITTED}{quote}"


def _in_script(value: str, plain_text: str, prose: list[str], depth: int) -> str:
    """A word that a shell will read. Where its quoting is involved, it is quoted anew."""
    if plain_text and "\\" not in plain_text:
        return value.replace(plain_text, _in_shell(plain_text, prose, depth + 1))
    try:
        script = " ".join(shlex.split(value))
    except ValueError:
        script = value.strip("'\"")
    shown = _in_shell(script, prose, depth + 1)
    return value if shown == script else shlex.quote(shown)


def _in_code(code: str, prose: list[str]) -> str:
    """The strings and comments of JSON, Python and their like."""

    def shorten(found: re.Match[str]) -> str:
        text = found[found.lastindex or 0]
        if _SQL.match(text) or not _reads_as_prose(text, 4):
            return found[0]
        prose.append(text)
        return found[0].replace(text, OMITTED)

    return re.sub(_IN_CODE, shorten, code)


def _unquoted_sentence(tokens: list[re.Match[str]], prose: list[str]) -> list[tuple[int, int, str]]:
    """As in `echo we drop them in May`. The program and its subcommand stay."""
    if tokens[0][0] in ("for", "select", "case"):
        return []
    natural = [token for token in tokens[1 if tokens[0][0] == "echo" else 2 :] if _WORD.fullmatch(token[0])]
    if len(natural) < 4:
        return []
    start, end = natural[0].start(), natural[-1].end()
    prose.append(tokens[0].string[start:end])
    return [(start, end, OMITTED)]


def _reads_as_prose(text: str, fewest_words: int) -> bool:
    if not text.isascii() and len(re.findall(_UNSPACED, text)) >= 2 * fewest_words:
        return True
    words = text.replace("\\n", " ").split()
    natural = sum(_WORD.fullmatch(word) is not None for word in words)
    return natural >= fewest_words and (2 * natural >= len(words) or natural >= 5 * fewest_words)
