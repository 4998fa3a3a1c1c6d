"""`service.instance.id`, which gives each sender series of its own."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Literal

import msgspec

from otelbridge.export.ci import is_ci
from otelbridge.export.measuring import Point
from otelbridge.spans.span import Value
from otelbridge.storage.database import StorageError, exclusively
from otelbridge.storage.files import read_json, write_json

_FILE_NAME = "sender.json"
_CI_INSTANCES = 64

_Login = tuple[str, int | str | None]  # a host's name and a user


class _Sender(msgspec.Struct):
    id: str
    # Points from before `since` may already have been sent under a digest of this login.
    login: _Login | None = None
    since: int = 0
    version: Literal[1] = 1


class Instance:
    """It is random, and stored in each of `folders`, so that it outlasts a host's name or any one of them.

    Where nothing may be stored, and nothing has been, the host's name and the login stand in.
    """

    def __init__(self, folders: Sequence[Path], *, has_sent: bool, lasting: bool) -> None:
        self._folders, self._has_sent, self._lasting = folders, has_sent, lasting

    def split(
        self, points: list[Point], resource: Mapping[str, Value]
    ) -> Iterator[tuple[list[Point], dict[str, Value]]]:
        """The points, by the resource that they are sent with."""
        sender = self._sender
        if earlier := [it for it in points if it.time < sender.since]:
            yield earlier, _with_instance(sender.login, resource)
        if later := [it for it in points if it.time >= sender.since]:
            yield later, self.resource(resource)

    def resource(self, given: Mapping[str, Value]) -> dict[str, Value]:
        """For the present."""
        return _with_instance(self._sender.id or self._sender.login, given)

    @cached_property
    def _sender(self) -> _Sender:
        """Raises StorageError."""
        login = socket.gethostname(), os.getuid() if hasattr(os, "getuid") else os.environ.get("USERNAME")
        paths = [folder / _FILE_NAME for folder in self._folders]
        if not self._lasting:
            return _first_stored(paths) or _Sender("", login)
        with exclusively(paths[0].with_suffix(".id.lock")):
            sender = _first_stored(paths) or _Sender(os.urandom(16).hex())
            if read_json(paths[0], _Sender) is None:
                if self._has_sent and not sender.since:
                    sender.login, sender.since = login, time.time_ns()
                write_json(paths[0], sender)
            for path in (path for path in paths[1:] if not os.path.exists(path)):  # noqa: PTH110 (never raises)
                with contextlib.suppress(StorageError):
                    write_json(path, sender)
        return sender


def _first_stored(paths: list[Path]) -> _Sender | None:
    return next(filter(None, (read_json(path, _Sender) for path in paths)), None)


def _with_instance(sender: object, resource: Mapping[str, Value]) -> dict[str, Value]:
    """`serve` sends for many hosts, and its replicas may share one."""
    named = ascii((sender, resource.get("host.name"))).encode()
    number = int.from_bytes(blake2b(named, digest_size=7).digest())
    # A CI job's machine is new each time, and its series must not be.
    instance = f"ci-{number % _CI_INSTANCES}" if is_ci(os.environ) else f"{number:014x}"
    return {"service.instance.id": instance, **resource}
