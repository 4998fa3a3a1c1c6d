"""Database clients."""

from __future__ import annotations

import re

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import Program
from otelbridge.effects.shell.queries import note_query
from otelbridge.effects.shell.syntax import UNKNOWN

_CHANGES_DATA = re.compile(
    r"(?:^|[;\n])[ \t]*+(?:insert|update|delete|create|drop|alter|replace|vacuum|\.import|\.restore)\b",
    re.IGNORECASE,
)


def _connect(call: Call, host: str, port: str, urls: list[str]) -> None:
    """Contact a URL if one is given, or else the host. With neither, a client uses a local socket."""
    for url in urls:
        if "://" in url:
            host = url
            break
    given = call.values("-c", "--command", "-e", "--execute", "--eval", "-q", "-Q", "--query")
    if call.name.endswith("-cli"):  # Redis takes its command as operands
        given = call.operands[:1]
    elif call.name == "dropdb" or (call.name == "mysqladmin" and "drop" in call.operands):
        given = ["drop database"]
    databases = [*urls, *call.values("-D", "--database")]
    server = host or UNKNOWN * (UNKNOWN in databases)
    note_query(call, ";".join([*given, call.stdin]), server, " ".join(databases))
    if host and host[0] != "/":
        call.connect(host, port)
        if any(attempt.aim == "read" for attempt in call.piped or ()):
            call.upload(host)


def _postgres(call: Call) -> None:
    targets = call.values("-d", "--dbname") + call.operands[:1]
    settings = dict(re.findall(r"\b(host|port)=(\S+)", " ".join(targets)))
    host = settings.get("host") or call.value("-h", "--host") or call.variable("PGHOST")
    port = settings.get("port") or call.value("-p", "--port") or call.variable("PGPORT") or "5432"
    _connect(call, host, port, targets)
    if call.name == "pg_restore":
        call.touch_files("read", call.operands)


def _mysql(call: Call) -> None:
    _connect(call, call.value("-h", "--host"), call.value("-P", "--port") or "3306", call.operands[:1])


def _redis(call: Call) -> None:
    host = "" if call.has("-s") else call.value("-h") or "localhost"
    _connect(call, host, call.value("-p") or "6379", call.values("-u"))


def _mongo(call: Call) -> None:
    address = "".join(call.operands[:1]).partition("/")[0]
    host = call.value("-h", "--host") or (address if ":" in address else "")
    _connect(call, host, call.value("--port") or "27017", call.values("--uri") + call.operands[:1])


def _sql_server(call: Call) -> None:
    host, _, port = call.value("-S").removeprefix("tcp:").partition(",")
    _connect(call, host.partition("\\")[0].strip("."), port or "1433", call.values("-d"))


def _d1(call: Call) -> None:
    server = UNKNOWN * call.has("--remote")
    note_query(call, call.value("--command"), server, "".join(call.operands[:1]))


def _client(default_port: int, port_options: str = "-p --port") -> Program:
    def rule(call: Call) -> None:
        _connect(call, call.value("-h", "--host"), call.value(*port_options.split()) or str(default_port), [])

    return Program(Kind.OPAQUE, rule, f"-h --host -u -q -t -m --query {port_options}")


def _sqlite(call: Call) -> None:
    database, *statements = call.operands or [""]
    if database.startswith((":memory:", "file:")):
        return
    script = "\n".join(statements + call.values("-c", "-cmd")) or call.stdin
    note_query(call, script, "", database)
    call.write(database) if _CHANGES_DATA.search(script) else call.read(database)
    if UNKNOWN in script or re.search(r"\.(?:read|import|output|once|backup|shell)\b", script):
        call.does_more()


D1 = Program(subcommands={"execute": Program(rule=_d1, values="--command -e --env")})
_POSTGRES = "-h --host -p --port -U --username -d --dbname"

ROWS = {
    "psql pgcli": Program(
        Kind.OPAQUE, _postgres, f"{_POSTGRES} -c --command -v --set -F -P", "-f --file", "-o --output"
    ),
    "pg_dump pg_dumpall pg_restore": Program(
        Kind.CHANGES, _postgres, f"{_POSTGRES} -F --format -t --table -T -n -N -j -Z", writes="-f --file"
    ),
    "pg_isready createdb dropdb createuser pgbench": Program(
        Kind.CHANGES, _postgres, f"{_POSTGRES} -O -T -t"
    ),
    "mysql mariadb mysqldump mysqladmin mycli": Program(
        Kind.OPAQUE,
        _mysql,
        "-h --host -P --port -u --user -D --database -e --execute -S --socket",
        writes="--result-file",
        attached="-p --password",
    ),
    "redis-cli valkey-cli redis-benchmark": Program(
        Kind.CHANGES, _redis, "-h -p -a -n -u -s -r -i --user --pass --pattern", "--eval", "--rdb"
    ),
    "mongosh mongo mongodump mongorestore mongoexport mongoimport": Program(
        Kind.OPAQUE, _mongo, "-h --host --port --uri -u -p -d -c --db --eval --username --password", "--file"
    ),
    "sqlcmd": Program(Kind.OPAQUE, _sql_server, "-S -U -P -d -Q -q", "-i", "-o"),
    "clickhouse-client": _client(9000, "--port"),
    "mosquitto_pub mosquitto_sub": _client(1883),
    "sqlite3 duckdb": Program(
        Kind.CHANGES, _sqlite, "-c -cmd -separator -nullvalue", "-init", clusters=False
    ),
}
