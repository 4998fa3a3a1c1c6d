"""A process's arguments: the keys by which a call can know it, and the little of them that is kept.

A shell has expanded them, so they can hold what no transcript does: a variable's value, a file's content.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import pairwise

from otelbridge.effects.attempts import UNSEEN
from otelbridge.observations import bare, call_key, command_key, words_key
from otelbridge.redaction import Redactor

# The only variables that an observer passes on: to find a call's id, and secrets among the arguments.
TELLING_VARIABLE = r"\w*(?:TOOL_CALL_ID|KEY|TOKEN|SECRET|PASS|PWD_|AUTH|CREDENTIAL)\w*"

_SHELLS = frozenset(("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "pwsh", "powershell", "cmd"))
_SCRIPT_FOLLOWS = re.compile(r"(?i)-[a-z]{0,3}c|-command|/c")
# These become the program that they are given.
_LAUNCHERS = frozenset(("env", "nohup", "setsid", "nice", "ionice", "stdbuf", "taskset", "chrt", "exe"))
# How agents wrap a command, as it reads when it is `bare`.
_WRAPPED = (
    re.compile(r"&&eval(.*)&&pwd-P>"),  # Claude Code
    re.compile(r"trapjobs-p>\$_bgpids_fileEXIT(.*)\)__code="),  # Gemini CLI
    re.compile(r"\{(.*)\};?__code="),  # Qwen Code, and Gemini CLI before it
    re.compile(r"^(?:try\{)?\[Console\]::OutputEncoding=[^;}]*(?:\}catch\{\})?;?(.*)"),  # for PowerShell
)
_PLAIN = re.compile(
    r"""(?x) --?[A-Za-z][a-z-]{0,30}\d? | -[A-Za-z]{1,4}\d{0,2} | --? | [0-9.]{1,5} | HEAD[~^\d]*
    | \+?[a-z][a-z_:/-]{0,19}3? | @?[\w./-]{1,120}\.[a-z]{1,4}"""
)
_URL = re.compile(r"([a-z+]{2,12}://)(?:[^/]*@)?([\w.-]+(?::\d+)?)(?:([/?#]).*)?")
_MOST_WORDS = 24


def program_of(path: str) -> str:
    return re.sub(r"(?i)\.exe$", "", re.split(r"[/\\]", path)[-1])


def is_launcher(program: str) -> bool:
    return program in _LAUNCHERS


def is_our_hook(words: list[str]) -> bool:
    pairs = pairwise(map(program_of, words[:6]))
    return any(pair in (("otelbridge", "hook"), ("-m", "otelbridge.cli.follower")) for pair in pairs)


def script_in(program: str, words: list[str]) -> str | None:
    """What a shell was given to run, if that is how it was started."""
    if program in _SHELLS:
        for place, word in enumerate(words[1:-1], 1):
            if _SCRIPT_FOLLOWS.fullmatch(word):
                rest = words[place + 1 :]
                if program in ("cmd", "pwsh", "powershell"):
                    return " ".join(rest)
                return next((it for it in rest if not it.startswith("-")), "")
    return None


def keys_of(words: list[str], script: str | None) -> Iterator[str]:
    yield words_key(words)
    if script is None:
        yield command_key("".join(words))
    if script is not None:
        yield command_key(script := bare(script))
        yield from (command_key(found[1]) for it in _WRAPPED if (found := it.search(script)))
    elif len(words) > 1 and os.path.isabs(words[1]):  # noqa: PTH117
        yield words_key(words[1:])  # a script, after the system has put its interpreter first


def call_in(variables: Mapping[str, str]) -> str:
    return next((call_key(value) for name, value in variables.items() if name.endswith("TOOL_CALL_ID")), "")


def shown(program: str, words: list[str], cwd: str, variables: Mapping[str, str], redactor: Redactor) -> str:
    """Options' names, subcommands, files and hosts. Anything else might be private."""
    secrets = [value for value in variables.values() if len(value) > 3]
    kept = [program]
    for word in words[1:_MOST_WORDS]:
        name, equals, value = word.partition("=") if word.startswith("--") else (word, "", "")
        parts = (_word(it, cwd, secrets) if it else "" for it in (name, value))
        if (word := equals.join(parts)) != UNSEEN or kept[-1] != UNSEEN:
            kept.append(word)
    if len(words) > _MOST_WORDS and kept[-1] != UNSEEN:
        kept.append(UNSEEN)
    return redactor.redact(" ".join(it if it.endswith(UNSEEN) else shlex.quote(it) for it in kept))


def _word(word: str, cwd: str, secrets: list[str]) -> str:
    if len(word) > 300 or any(secret in word for secret in secrets):
        return UNSEEN
    if url := _URL.fullmatch(word):
        return f"{url[1]}{url[2]}{f'/{UNSEEN}' if url[3] else ''}"
    exists = os.path.lexists(os.path.join(cwd, word.removeprefix("@")))  # noqa: PTH118
    return word if exists or _PLAIN.fullmatch(word) else UNSEEN
