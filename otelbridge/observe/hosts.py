"""Names for the addresses that processes connect to, from their own lookups. Nothing is asked of anyone."""

from __future__ import annotations

import contextlib
from ipaddress import ip_address
from pathlib import Path

_FRESH = 2 * 10**9
_MOST = 4096


class Hosts:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._lookups: dict[int, dict[int, tuple[str, int]]] = {}  # by process and thread, the latest
        with contextlib.suppress(OSError):
            for line in reversed(Path("/etc/hosts").read_text(errors="replace").splitlines()[:_MOST]):
                if len(words := line.partition("#")[0].split()) > 1:
                    self._names[words[0]] = words[1].lower()
        self._fixed = dict(self._names)

    def asked(self, time: int, process: int, thread: int, query: bytes) -> None:
        if name := _name_in(query):
            if len(self._lookups) > _MOST or len(self._names) > 2 * _MOST:
                self._lookups, self._names = {}, dict(self._fixed)
            self._lookups.setdefault(process, {})[thread] = name, time

    def probed(self, time: int, process: int, thread: int, address: str) -> None:
        """To sort several answers, the C library connects a datagram socket to each."""
        name, asked_at = self._lookups.get(process, {}).get(thread, ("", 0))
        if time - asked_at < _FRESH:
            self._names[address] = name

    def target(self, address: str, port: int, time: int = 0, process: int = 0) -> str:
        """As `host:443`. A lookup names the next new address, unless the process has made several."""
        parsed = ip_address(address.partition("%")[0])
        parsed = getattr(parsed, "ipv4_mapped", None) or parsed
        address, name = str(parsed), ""
        if not parsed.is_loopback and not parsed.is_unspecified:
            lookups = self._lookups.get(process, {})
            recent = {it for it, asked_at in lookups.values() if time - asked_at < _FRESH}
            if len(recent) == 1:
                self._names.setdefault(address, recent.pop())
                lookups.clear()
            name = self._names.get(address, "")
        return f"{name or (f'[{address}]' if ':' in address else address)}:{port}"


def _name_in(query: bytes) -> str:
    """Of a DNS query for an address."""
    labels, place = [], 12
    while place < len(query) and 0 < query[place] < 64:
        labels.append(query[place + 1 : place + 1 + query[place]])
        place += 1 + query[place]
    name = b".".join(labels).decode("ascii", "replace").lower()
    asks_address = query[4:8] == b"\0\1\0\0" and query[place : place + 5] in (b"\0\0\1\0\1", b"\0\0\x1c\0\1")
    return name if asks_address and name.replace(".", "").replace("-", "").replace("_", "").isalnum() else ""
