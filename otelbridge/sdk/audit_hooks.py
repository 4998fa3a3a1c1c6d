"""Side effects from Python's audit hooks, for the tool call in whose context they happen.

A hook is told of an operation before it is tried, so each handler checks that it can succeed.
"""

# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH115, PTH117, PTH118, PTH119, PTH120
from __future__ import annotations

import contextlib
import os
import shutil
import socket
import stat
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any

from opentelemetry.context import get_current

from otelbridge.effects.network import connection_to
from otelbridge.events import Action, Effect
from otelbridge.observations import VARIABLE, command_key, words_key
from otelbridge.sdk.diagnostics import report
from otelbridge.sdk.effects import EffectCollector, Spawn, collector_in
from otelbridge.sdk.limits import MOST_EFFECTS
from otelbridge.spans.side_effects import Touched

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_MOST_PENDING = 100
# What these modules do is not the tool's work, wherever they stand in the stack.
_NOT_THE_TOOL = (
    "linecache",
    "zipimport",
    "importlib.metadata",
    "opentelemetry.sdk.",
    "opentelemetry.exporter.",
    "otelbridge.sdk.batching",
    "otelbridge.sdk.event_log",
    "otelbridge.sdk.pipeline",
    "otelbridge.sdk.pricing",
    "otelbridge.sdk.runtime",
    "otelbridge.config",
    "otelbridge.export.",
)

_running: set[AuditCollector] = set()
_is_installed = False


def install_hook() -> None:
    """Python has no way to remove a hook, so it returns at once while no tool runs."""
    global _is_installed
    if not _is_installed:
        _is_installed = True
        sys.addaudithook(_hook)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if _running and event in _HANDLERS:
        _observe(event, arguments)


def _observe(event: str, arguments: tuple[Any, ...]) -> None:
    try:
        collector = collector_in(get_current())
        if isinstance(collector, AuditCollector) and collector.is_at_work():
            collector.read_ports()
            _HANDLERS[event](collector, *arguments)
    except (OSError, ValueError, TypeError, IndexError, RecursionError):
        pass  # the host's own arguments are wrong, and Python is about to say so
    except Exception as error:
        report(error)


class AuditCollector(EffectCollector):
    def __init__(self) -> None:
        super().__init__()
        self._imports = sum(map(_is_import, _stack()))  # an agent may itself be run by an import
        self._hosts: dict[str, str] = {}  # the name last looked up, by port
        self._binding: list[weakref.ref[socket.socket]] = []
        _running.add(self)

    def close(self) -> list[Touched]:
        _running.discard(self)
        self.read_ports()
        return super().close()

    def is_at_work(self) -> bool:
        imports = 0
        for frame in _stack():
            if str(frame.f_globals.get("__name__")).startswith(_NOT_THE_TOOL):
                return False
            imports += _is_import(frame)
        return imports <= self._imports

    def _saw(self, action: Action, target: str) -> None:
        self.add(Effect(action, target), "observed")

    # Files

    def opened(self, file: object, mode: str | None, flags: int) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path, writes = _absolute(file), flags & (os.O_WRONLY | os.O_RDWR)
        if not os.path.exists(path):
            if flags & os.O_CREAT and os.access(os.path.dirname(path), os.W_OK):
                self._saw("written", path)
        elif (
            os.path.isfile(path) and not flags & os.O_EXCL and os.access(path, os.W_OK if writes else os.R_OK)
        ):
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._saw("read", path)
            if writes:
                self._saw("written", path)

    def truncated(self, file: object, length: int) -> None:
        self.opened(file, None, os.O_WRONLY)

    def removed(self, file: str, folder: int | None) -> None:
        path = _absolute(file, folder)
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            self._saw("deleted", path)

    def renamed(self, old: str, new: str, old_folder: int | None, new_folder: int | None) -> None:
        source, target = _absolute(old, old_folder), _absolute(new, new_folder)
        if os.path.lexists(source) and os.path.isdir(os.path.dirname(target)):
            self._saw("deleted", source)
            self._saw("written", target)

    # The network

    def bound(self, sock: socket.socket, address: object) -> None:
        if sock.family not in _INTERNET or len(self._binding) >= _MOST_PENDING:
            return
        self._binding.append(weakref.ref(sock))
        # The port is known only after the call, and the socket may be closed right after that.
        # A profile function is the one way to be run in between. It removes itself at once.
        if sys.getprofile() is None:
            sys.setprofile(self._after_bind)

    def _after_bind(self, frame: FrameType, event: str, argument: object) -> None:
        sys.setprofile(None)
        self.read_ports()

    def read_ports(self) -> None:
        for reference in list(self._binding):
            with contextlib.suppress(OSError, ValueError):  # closed already, or read by another thread
                sock = reference()
                if sock is None or sock.fileno() < 0:
                    self._binding.remove(reference)
                elif port := sock.getsockname()[1]:
                    self._saw("port", f"{port}/{'udp' if sock.type == socket.SOCK_DGRAM else 'tcp'}")
                    self._binding.remove(reference)

    def looked_up(self, host: str | bytes | None, port: object, *rest: object) -> None:
        if len(self._hosts) >= _MOST_PENDING:
            self._hosts.clear()
        self._hosts[str(port)] = os.fsdecode(host or "")

    def connected(self, sock: socket.socket, address: tuple[str, int] | None) -> None:
        if sock.family not in _INTERNET or not address:
            return
        host, port = os.fsdecode(address[0]), address[1]
        for frame in _stack():
            module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
            if function == "create_connection" and module == "asyncio.base_events":
                host = frame.f_locals.get("host") or host  # it looks names up in a thread with no context
                break
            if function == "create_connection":
                host = self._hosts.get(str(port)) or host
                break
        if target := connection_to(host, port):
            self._saw("connection", target)

    # Processes

    def started(self, program: str, words: object, cwd: str | None, env: Mapping[str, str] | None) -> None:
        if program is None:  # Windows gives the command line alone
            line = str(words)
            program = line[1:].partition('"')[0] if line.startswith('"') else line.partition(" ")[0]
        name = os.fsdecode(program)
        path = os.path.join(os.fsdecode(cwd), name) if cwd and os.path.dirname(name) else name
        if shutil.which(path, path=os.pathsep.join(os.get_exec_path(env))):
            self._saw("process", os.path.basename(name))
            self._spawned(
                words_key(list(map(os.fsdecode, words)))
                if isinstance(words, list | tuple)
                else command_key(str(words))
            )

    def ran_shell(self, command: str | bytes) -> None:
        self._saw("process", "cmd.exe" if sys.platform == "win32" else "sh")
        self._spawned(command_key(os.fsdecode(command)))

    def _spawned(self, key: str) -> None:
        if VARIABLE in os.environ and len(self.spawns) < MOST_EFFECTS:
            self.spawns.append(Spawn(time.time_ns(), threading.get_native_id(), key))


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_import(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("importlib._bootstrap", "_frozen_importlib"))


def _absolute(file: Any, folder: int | None = None) -> str:
    """`folder` is an open directory, as `shutil.rmtree` gives."""
    name = os.fsdecode(file)
    if folder is None or folder < 0 or os.path.isabs(name):
        return os.path.abspath(name)
    if sys.platform == "darwin":
        import fcntl

        base = os.fsdecode(fcntl.fcntl(folder, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    else:
        base = os.readlink(f"/proc/self/fd/{folder}")
    return os.path.abspath(os.path.join(base, name))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": AuditCollector.opened,
    "os.truncate": AuditCollector.truncated,
    "os.remove": AuditCollector.removed,
    "os.rename": AuditCollector.renamed,
    "socket.bind": AuditCollector.bound,
    "socket.getaddrinfo": AuditCollector.looked_up,
    "socket.connect": AuditCollector.connected,
    "socket.sendto": AuditCollector.connected,
    "subprocess.Popen": AuditCollector.started,
    "os.posix_spawn": lambda collector, path, words, env: collector.started(path, words, None, env),
    "os.system": AuditCollector.ran_shell,
}
