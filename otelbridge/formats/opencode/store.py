"""The store's rows in the shape of an export: the session, then each message with its parts.

opencode 2 has tables of its own. It copies the old ones into them once, and leaves those as they were.
"""

from __future__ import annotations

from collections.abc import Iterator

from otelbridge.formats.base import Json, Query
from otelbridge.formats.loose import as_object, as_text
from otelbridge.formats.opencode.second import in_first_layout

_COUNTS = "input", "output", "reasoning", "cache_read", "cache_write"


def sessions(query: Query) -> list[str]:
    """Those with messages. Naming the columns tells this store from other programs'."""
    tables, created = _tables(query), {}
    messages = [name for name in ("message", "session_message") if name in tables] or ["message"]
    used = " OR ".join(f"EXISTS (SELECT data FROM {name} WHERE session_id = it.id)" for name in messages)
    for table in _session_tables(tables):
        for row in query(
            f"SELECT id, parent_id, directory, time_created FROM {table} AS it WHERE {used}", ()
        ):
            created[as_text(row["id"])] = str(row["time_created"])
    return sorted(filter(None, created), key=lambda key: (created[key], key))


def records(query: Query, session_id: str) -> Iterator[Json]:
    tables = _tables(query)
    table, info = _session(query, tables, session_id)
    if not info:
        return
    yield {"info": info, "messages": []}
    old: set[str] = set()
    if "message" in tables:
        for message in _old_messages(query, session_id):
            old.add(message["info"]["id"])
            yield message
    # Late versions of opencode 1 write a session to both tables, and then the older one is the whole record.
    if "session_message" in tables and (table == "session_v2" or not old):
        yield from _new_messages(query, tables, session_id, old)
    # A total that has changed meanwhile may hold usage that the messages above lacked.
    if table == "session_v2" and _session(query, tables, session_id)[1] == info:
        yield {"info": info, "messages": [], "isWhole": True}


def _tables(query: Query) -> set[str]:
    return {row["name"] for row in query("SELECT name FROM sqlite_master WHERE type = 'table'", ())}


def _session_tables(tables: set[str]) -> list[str]:
    return [name for name in ("session_v2", "session") if name in tables] or ["session"]


def _session(query: Query, tables: set[str], session_id: str) -> tuple[str, Json]:
    for table in _session_tables(tables):
        for row in list(query(f"SELECT * FROM {table} WHERE id = ?", [session_id])):
            info = {key: row.get(key) for key in ("id", "directory", "version", "agent", "title", "cost")}
            given, output, reasoning, read, write = (row.get(f"tokens_{name}") or 0 for name in _COUNTS)
            return table, info | {
                "parentID": row["parent_id"],
                "subpath": row.get("path"),
                "fork": {"sessionID": row.get("fork_session_id")},
                "time": {"created": row["time_created"]},
                "tokens": {
                    "input": given,
                    "output": output,
                    "reasoning": reasoning,
                    "cache": {"read": read, "write": write},
                },
            }
    return "", {}


def _old_messages(query: Query, session_id: str) -> Iterator[Json]:
    for row in query(
        "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", [session_id]
    ):
        parts = query("SELECT data FROM part WHERE message_id = ? ORDER BY id", [row["id"]])
        # A part that is not an object stays as it is, for the parser to report.
        yield {
            "info": as_object(row["data"]) | {"id": row["id"]},
            "parts": [as_object(part["data"]) or part["data"] for part in parts],
        }


def _new_messages(query: Query, tables: set[str], session_id: str, old: set[str]) -> Iterator[Json]:
    rows = query("SELECT * FROM session_message WHERE session_id = ? ORDER BY time_created, id", [session_id])
    for row in sorted(rows, key=lambda row: seq if isinstance(seq := row.get("seq"), int) else 0):
        if row["id"] in old:
            continue
        data = as_object(row["data"])
        if row["type"] == "assistant" and data and not data.get("content") and "session_part" in tables:
            parts = query("SELECT data FROM session_part WHERE message_id = ? ORDER BY ordinal", [row["id"]])
            data["content"] = [as_object(part["data"]) for part in parts]  # while it is being written
        yield from in_first_layout(row["id"], row["type"], data)
