"""Takes out of an error line what differs between two occurrences of the same error."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from otelbridge.redaction.values import pattern

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_EXTENSION = "(?:py|[cm]?[jt]sx?|go|rs|rb|java|c|cpp|h|json|ya?ml|toml|txt|md|csv|log|sh)"
_FILE_FAULT = "(?:No such file|Cannot open|Permission denied|Is a directory|Not a directory|File exists)"
# Numbers that name an error rather than count something
_CODE = r"""(?:\b(?i:errno|status|code|http|error|signal)[ :=(]{1,3}|curl:\ \()[0-9]{1,4}\b(?![-:.][0-9])
    | \b[45][0-9]{2}\ (?=[A-Z][a-z]) | \b[A-Za-z]{1,12}+[0-9]{1,5}\b"""

_DIGIT = "[0-9]"

# A hint that every match holds and that is quick to look for, the pattern, and what takes its place.
_REPLACEMENTS: tuple[tuple[str, str, str | Callable[[re.Match[str]], str]], ...] = (
    # A URL's host stays
    ("://", r"\b[a-z][a-z0-9+]{1,15}://(?:[^\s/@]*+@)?([\w.-]*+)[^\s'\")]*+", r"\1"),
    # Dates
    ("[-/][0-9]", r"\b[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}(?:[T ][0-9:.,]++(?:Z|[+-][0-9:]++)?)?", ""),
    (
        f"{_MONTH} |AM|PM",
        rf"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:[0-9]++ )?{_MONTH} ++[0-9]++|\b[AP]M\b",
        "",
    ),
    # Paths, which a package's name is not
    (" ['\"`]", r"(?i)((?:module|package|resolve) ['\"`][\w@][\w.-]*+)/", r"\1 "),
    (" imported", r'"([^"\s]++)"(?= imported)', lambda name: name[1].replace("/", " ")),
    (r"[/\\]", r"""(['"`‘])(?:[A-Za-z]:\\|[~.]{0,2}/)[^'"`’]*+['"`’]""", "PATH"),  # noqa: RUF001
    (f": {_FILE_FAULT}", rf"(?:'[^']*+'|(?<!\S)[^\s:]++)(?=: {_FILE_FAULT})", "PATH"),
    (
        "d(?:irectory|enied)",
        r"(?:(?<=or directory: )|(?<=ermission denied: )|(?<=directory, open ))\S++",
        "PATH",
    ),
    (r"[/\\]", r"(?:\b[A-Za-z]:)?(?<![\w.@~+-])[\w.@~+-]*+(?:[/\\]++[\w.@~+\[\]-]*+)+", "PATH"),
    (
        r'\.[\w-]++[:(",]',
        r"(?<![\w.-])[A-Za-z_][\w-]*+(?:\.[\w-]++)+(?=:[0-9]++:|\([0-9]++,|::|\"?, line|: line)",
        "PATH",
    ),
    (rf"\.{_EXTENSION}\b", rf"(?<![\w.-])(?<!module ')[\w.-]+\.{_EXTENSION}\b", "PATH"),
    ("PATH", r"""['"`]PATH['"`]""", "PATH"),
    # Ids
    ("", r"(?i)\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|0x[0-9a-f]++|[0-9a-f]{7,}+)\b", ""),
    ("_|tmp", r"\b[a-z]++_(?=[A-Za-z]*+[0-9]|(?:[a-z]*+[A-Z]){3})[A-Za-z0-9]{6,}+\b|\btmp\w{6,8}\b", ""),
    ("[0-9][A-Za-z]", r"(?<![\w-])(?=[\w-]*[0-9][A-Za-z]++[0-9])[\w-]{8,}+", ""),
    (_DIGIT, r"(?i)\b(id|request|trace|job|container|commit|pid)[ :=#]++(?=[A-Za-z-]*+[0-9])[\w-]++", r"\1"),
    # Numbers, with their units and plurals
    (_DIGIT, r"(?<=[0-9]) ?(?:[nµum]?s|m|h|min|sec|seconds?|minutes?|[kKMG]i?B|bytes)(?![A-Za-z])", ""),
    ("line ", r"\bline (?=[0-9])", ""),
    (_DIGIT, rf"(?x)({_CODE})|[0-9]++", r"\1"),
    ("", r"s\b(?:(?<=errors)|(?<=failures)|(?<=tests)|(?<=files))", ""),
    ("", r"[\s:.,=_()\[\]-]++", " "),
)


@lru_cache(maxsize=4096)
def without_particulars(line: str) -> str:
    """The line less its paths, numbers, times and ids."""
    for hint, source, replacement in _REPLACEMENTS:
        if pattern(hint).search(line):
            line = pattern(source).sub(replacement, line)
    return line.strip()
