"""Finds what an agent records and otelbridge does not read, by changing it and seeing if that matters."""

import json
import re
import tomllib
from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path

from otelbridge.formats import format_named
from otelbridge.formats.base import Context, Refused
from otelbridge.formats.reader import Reader
from otelbridge.inputs.sessions import Finder
from otelbridge.inputs.transcripts import chunks_of

IGNORED = tomllib.loads(Path(__file__).with_name("ignored.toml").read_text())

# Where a record, or a part of one, says what kind it is.
_KIND = re.compile(
    r"(?:(?:attachment|payload|payload\.item|item|parts|(?:message|messages)\.content|messages\.parts)\.)?type"
    r"|subtype|customType|systemPayload\.uiEvent\.event\.name"
)
_USAGE = re.compile(r"(?:^|\.)(?:\w*[uU]sage(?:Metadata)?|tokens|metrics)\.|_token_count$")
_BY_MODEL = ("modelUsage", "model_usage_since_last_result", "modelMetrics", "agentMetrics")
_TELLING_WORDS = "fast", "us", "priority"


def unread(*paths):
    """The kinds of record and the usage fields in these transcripts that are neither read nor listed."""
    finder, found, read = Finder(), set(), set()
    for path in paths:
        finder.add(Path(path))
    for transcript in (it for session in finder.sessions() for it in session.transcripts):
        records = [json.loads(line) for line in b"".join(chunks_of(transcript)).splitlines() if line.strip()]
        whole = _reading(transcript, records)
        found.update(f"skipped: {cause}" for cause in whole[1])
        places = defaultdict(list)
        for name, holder, key in _places(records):
            places[name].append((holder, key))
        ignored = [it for group in IGNORED.get(transcript.format, {}).values() for it in group]
        for name in places.keys() - read:
            if not any(fnmatchcase(name, pattern) for pattern in ignored):
                found.add(name)
                if _matters(places[name], lambda: _reading(transcript, records) != whole):  # noqa: B023
                    read.add(name)
    return sorted(found - read)


def _reading(transcript, records):
    skips = []
    reader = Reader(
        format_named(transcript.format), Context(transcript.header), lambda *it: skips.append(it[1])
    )
    try:
        return reader.feed("\n".join(map(json.dumps, records)).encode()) + reader.finish(), skips
    except Refused as error:
        return [], [str(error)]


def _places(value, path="", by_model=False):
    if isinstance(value, list):
        for item in value:
            yield from _places(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            name = path + ("MODEL" if by_model else key)
            if _KIND.fullmatch(name) and isinstance(item, str):
                yield f"{name} {item}", value, key
            elif isinstance(item, dict | list) and item:
                yield from _places(item, f"{name}.", key in _BY_MODEL)
            elif _USAGE.search(name):
                yield name, value, key


def _matters(places, reads_otherwise):
    """A kind that a parser passes over by name counts too: under another name it would be skipped."""
    before = [holder[key] for holder, key in places]
    is_number = any(isinstance(value, int | float) for value in before)
    try:
        for other in (7_000_001,) if is_number else _TELLING_WORDS:
            for holder, key in places:
                holder[key] = other
            if reads_otherwise():
                return True
        return False
    finally:
        for (holder, key), value in zip(places, before, strict=True):
            holder[key] = value
