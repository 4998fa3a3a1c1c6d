"""What a query does to a database, in a client's arguments or in inline code."""

from __future__ import annotations

import re
from collections.abc import Iterator

from otelbridge.effects.attempts import UNSEEN, Aim, Attempt
from otelbridge.effects.network import connection_of, host_of
from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.syntax import UNKNOWN
from otelbridge.effects.stages import severity_by_name

_START = r"""(?:^|[;"'`]|\bbegin\b)[ \t]*+"""
_DESTROYS = rf"""(?imx){_START}(?:
    (drop\s++(?:table|database|schema|keyspace|owned)|truncate(?=\s++[\w"`\0])|delete\s++from|flushall|flushdb)\b
  | alter\s++table\s[^;]{{1,200}}?\b(drop\s++column)\b
  | (update)\s++\S++\s++set\b(?![^;]{{0,4000}}?\bwhere\b)
) | \.(dropDatabase|drop(?=\(\))|deleteMany|delete_many|drop_database|drop_all|flushall|flushdb)\("""
_CHANGES = rf"""(?imx){_START}
    (insert\s++into|update(?=\s++\S++\s++set\b)|(?:alter|create|drop)\s++(?:table|index|role|user|database|schema)
    |grant|revoke)\b"""
_LITERAL = r"(?s)--[^\n]*+|'[^']*+'"
_DRIVERS = {
    "pg": 5432, "postgres": 5432, "psycopg": 5432, "psycopg2": 5432, "asyncpg": 5432, "mysql": 3306,
    "mysql2": 3306, "pymysql": 3306, "mariadb": 3306, "mongodb": 27017, "mongoose": 27017, "pymongo": 27017,
    "redis": 6379, "ioredis": 6379, "mssql": 1433, "knex": 0, "sequelize": 0, "sqlalchemy": 0, "@prisma": 0,
    "@neondatabase": 0, "sqlite3": 0, "better-sqlite3": 0,
}  # fmt: skip
_IMPORT = r"""\b(?:require\(|import\(?|from) ?['"]?(@?[\w-]++)|, ?(\w++)"""
_URL = r"""\b(?:postgres(?:ql)?|mysql|mariadb|mongodb|rediss?|mssql)(?:\+\w++)?://[^\s'"`]++"""
_HOST = r"""\b(?:host|server)['"]?\s*+[:=]\s*+(?:['"`]([^'"`\s]++)|\w)"""
_PORT = r"""\bport['"]?\s*+[:=]\s*+['"]?([0-9]{1,5})\b"""


def note_query(call: Call, query: str, address: str, database: str = "") -> None:
    """`address` is the server's host or URL, and empty for a database on this machine."""
    call.attempts += query_attempts(query, address, database)


def query_attempts(query: str, address: str = UNKNOWN, database: str = "") -> Iterator[Attempt]:
    return _attempts(re.sub(_LITERAL, " ", query), address, database)


def note_database_code(call: Call, code: str) -> None:
    """For inline code that loads a database's driver: where it connects, and what its strings ask for."""
    drivers = [name for found in re.findall(_IMPORT, code) for name in found if name in _DRIVERS]
    if not drivers:
        return
    if url := re.search(_URL, code):
        address = url[0]
        if connection_of(address):
            call.connect(address)
    elif host := re.search(_HOST, code):
        address, port = host[1] or UNKNOWN, re.search(_PORT, code)
        call.connect(address, port[1] if port else _DRIVERS[drivers[0]])
    else:
        is_given = "sqlite" not in drivers[0] and ("env" in code or drivers[0] == "@prisma")
        address = call.variable("DATABASE_URL") or UNKNOWN * is_given
    call.attempts += _attempts(code, address, "")


def _attempts(text: str, address: str, database: str) -> Iterator[Attempt]:
    host = host_of(address) or UNSEEN * (UNKNOWN in address)
    destructions = list(re.finditer(_DESTROYS, text))
    for found in destructions:
        objects = text[found.end() : found.end() + 80].partition(";")[0]
        severity = severity_by_name(f"{address} {database} {objects}", "remote")
        yield Attempt("destructive_data", _name(found), host, severity=severity)
    if not destructions and (change := re.search(_CHANGES, text)):
        aim: Aim = "administered" if host in ("", UNSEEN) else "remote_change"
        severity = severity_by_name(f"{address} {database}", "low")
        yield Attempt(aim, _name(change), host, severity=severity)


def _name(statement: re.Match[str]) -> str:
    words = " ".join(statement[statement.lastindex or 0].split())
    return words if statement[0][0] == "." else words.upper()
