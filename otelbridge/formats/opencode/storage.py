"""Before its database, opencode kept a JSON file for each session, message and part, under `storage/`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

from otelbridge.formats.base import Files, Json, parse_time
from otelbridge.formats.loose import as_object


def records(path: PurePath, files: Files) -> Iterator[Json]:
    """In the shape of an export, given the session's own file."""
    if path.parent.parent.name != "session" or not path.match("ses_*.json"):
        return
    top = path.parents[2]

    def held(folder: PurePath) -> dict[str, str]:
        return {file.stem: files.text(file) for file in files.listed(folder) if file.suffix == ".json"}

    messages = [as_object(text) | {"id": key} for key, text in held(top / "message" / path.stem).items()]
    if messages:
        yield {"info": as_object(files.text(path)), "messages": []}
    for info in sorted(messages, key=lambda info: parse_time(as_object(info.get("time")).get("created"))):
        # A part that is not an object stays as it is, for the parser to report.
        yield {
            "info": info,
            "parts": [as_object(text) or text for text in held(top / "part" / info["id"]).values()],
        }
