"""Hosts and ports, as `host:443` for a connection and `8080/tcp` for a listener."""

from __future__ import annotations

import re

_DEFAULT_PORTS = {
    "amqp": 5672, "amqps": 5671, "clickhouse": 9000, "ftp": 21, "ftps": 990, "git": 9418, "http": 80,
    "https": 443, "imap": 143, "imaps": 993, "ldap": 389, "ldaps": 636, "mariadb": 3306, "mongodb": 27017,
    "mqtt": 1883, "mqtts": 8883, "mssql": 1433, "mysql": 3306, "nats": 4222, "bolt": 7687, "neo4j": 7687,
    "pop3": 110, "pop3s": 995, "postgres": 5432, "postgresql": 5432, "redis": 6379, "rediss": 6379,
    "rsync": 873, "rtmp": 1935, "rtsp": 554, "scp": 22, "sftp": 22, "smb": 445, "smtp": 25, "smtps": 465,
    "socks4": 1080, "socks5": 1080, "socks5h": 1080, "ssh": 22, "svn": 3690, "telnet": 23, "ws": 80,
    "wss": 443,
}  # fmt: skip
# A password may hold `#` and `?`, so the host follows the last `@` before the path.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{0,30})://((?:[^/?#\s:]*+:(?![0-9]++[?#])[^/\s]*@)?[^/?#\s]*)")
_HOST = re.compile(r"(\w[\w.-]{0,252}+)(?![^:])|\[([0-9A-Fa-f:.]{2,45})\]")
_LOOPBACK = re.compile(r"(?:.+\.)?localhost|127(?:\.[0-9]+){1,3}|0\.0\.0\.0|::1?|host\.docker\.internal")
_ADDRESS = re.compile(r"(\w[\w.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::([0-9]{0,5}))?")


def connection_of(url: str) -> str | None:
    """`host:port` for a URL, or None where it names no host or its port is unknown."""
    found = _URL.match(url.strip())
    if not found:
        return None
    if "@" not in found[2] and ":" in found[2] and "@" in url and not _ADDRESS.fullmatch(found[2]):
        return None  # a password with a slash in it: what looks like the host is the user
    schemes = found[1].lower().split("+")  # git+ssh names its transport last, mysql+pymysql first
    port = next((_DEFAULT_PORTS[name] for name in reversed(schemes) if name in _DEFAULT_PORTS), 0)
    return connection_to(found[2], port)


def connection_to(address: str, default_port: int | str = 0) -> str | None:
    """`host:port` for `[user@]host[:port]`."""
    host = address.rpartition("@")[2]
    if host.count(":") > 1 and host[0] != "[":
        host = f"[{host}]"
    found = _ADDRESS.fullmatch(host)
    if not found:
        return None
    port = port_number(found[2] or str(default_port))
    return f"{found[1].lower().rstrip('.')}:{port}" if port else None


def git_connection(address: str) -> str | None:
    """`host:port` for a repository's URL or its `user@host:path`."""
    if "://" in address:
        return connection_of(address)
    scp_style = re.match(r"((?:[^@/:]+@)?[^@/:]{2,}):", address)
    return connection_to(scp_style[1], 22) if scp_style else None


def host_of(address: str) -> str:
    """The host of a URL or of `[user@]host[:anything]`, or "" if it is not plain to see."""
    if url := _URL.match(address):
        if "@" not in url[2] and "@" in address and re.search(r":[^0-9\0]", url[2].rpartition("]")[2]):
            return ""  # a password with a slash in it
        address = url[2]
    found = _HOST.match(address.partition("/")[0].rpartition("@")[2])
    return (found[1] or found[2]).lower().rstrip(".") if found else "::1" * (address == "::1")


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def port_number(text: str) -> int:
    """The port that `text` spells, or 0."""
    number = int(text) if text.isascii() and text.isdigit() and len(text) <= 5 else 0
    return number if number < 65536 else 0
