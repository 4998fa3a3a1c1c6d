"""Reading what strace prints. `strace.py` has the options that shape it."""

# ruff: noqa: PTH118
from __future__ import annotations

import os
import re
import signal
import sys
from collections.abc import Callable
from functools import lru_cache

from otelbridge.observations import Detail
from otelbridge.observe.arguments import TELLING_VARIABLE
from otelbridge.observe.hosts import Hosts
from otelbridge.observe.recorder import Process, Recorder

_TEXT = rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_LINE = re.compile(rb"(\d+) +(\d+)\.(\d{6}) (\w+|\+\+\+|<\.\.\.)")
_STRING = re.compile(_TEXT)
_PATH = re.compile(rb"(?:\w+(?:<([^>]*)>(?:\(deleted\))?)?, )?" + _TEXT)  # after its folder, if it has one
_WORDS = re.compile(rb', \[((?:"[^"\\]*+(?:\\.[^"\\]*+)*+"|[., ])*+)\]')
_VARIABLE = re.compile(rb'[\[ ]"(' + TELLING_VARIABLE.encode() + rb")=" + _TEXT[1:])
_CHILD = re.compile(rb"= (\d+)(?: /\* (\d+) in strace's PID NS \*/)?$")
_ADDRESS = re.compile(rb'port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')
_LISTENER = re.compile(rb"<TCP(?:v6)?:\[.*:(\d+)\]>")
_EXIT = re.compile(rb" exited with (\d+)| killed by (SIG\w+)")
_DNS = 53


class Lines:
    def __init__(self, recorder: Recorder, cwd: str) -> None:
        self.time = 0  # of the latest line
        self._recorder, self._cwd, self._hosts = recorder, cwd, Hosts()
        self._threads: dict[bytes, Process] = {}
        # A child may be heard of before the call that made it has returned.
        self._early: dict[bytes, tuple[int, list[bytes]]] = {}
        self._unfinished: dict[bytes, bytes] = {}
        self._thread = b""
        self._handlers: dict[bytes, Callable[[Process, bytes], None]] = {
            name.encode(): handler
            for names, handler in {
                "open openat openat2": self._opened,
                "creat truncate": self._overwritten,
                "link linkat symlink symlinkat": self._linked,
                "unlink unlinkat": self._unlinked,
                "rmdir": self._removed_folder,
                "rename renameat renameat2": self._renamed,
                "chdir fchdir": self._moved,
                "fork vfork clone clone3": self._forked,
                "execve execveat": self._executed,
                "connect": self._connected,
                "bind": self._bound,
                "listen": self._listened,
                "sendmmsg": self._sent,
                "+++": self._ended,
            }.items()
            for name in names.split()
        }

    @property
    def system_calls(self) -> list[str]:
        return [name.decode() for name in self._handlers if name.isalnum()]

    def begin(self, time: int, pid: int) -> None:
        self._threads[b"%d" % pid] = self._recorder.started(time, pid, None, self._cwd)

    def read(self, line: bytes) -> None:
        if not (found := _LINE.match(line)):
            return
        thread, seconds, microseconds, name = found.groups()
        if name == b"<...":
            if opening := self._unfinished.pop(thread, None):
                self.read(opening + line[line.find(b">") + 1 :])
        elif line.endswith(b" ...>") and b" <" in line[-32:]:  # another thread's line came in between
            opening, _, mark = line.rpartition(b" <")
            if mark.startswith(b"pid changed"):  # an execve in a thread, which becomes the main one
                opening = (thread := mark.split()[3]) + opening[found.end(1) :]
            self._unfinished[thread] = opening
        elif line.endswith(b"(No such file or directory)"):
            pass
        elif (process := self._threads.get(thread)) is None:
            self._early.setdefault(thread, (int(seconds + microseconds) * 1000, []))[1].append(line)
        elif handler := self._handlers.get(name):
            self.time, self._thread = int(seconds + microseconds) * 1000, thread
            result = line[_result_at(line) + 3 :]
            if name == b"+++" or result[:1].isdigit() or result.startswith(b"-1 EINPROGRESS"):
                handler(process, line[found.end() :])

    def adopt_strays(self, before: int = sys.maxsize) -> None:
        """Those whose parent was killed in the middle of making them."""
        for thread, (since, _) in list(self._early.items()):
            if since < before and thread in self._early:
                self._know(thread, self._recorder.started(since, int(thread), None, self._cwd))

    def _know(self, thread: bytes, process: Process) -> None:
        self._threads[thread] = process
        for line in self._early.pop(thread, (0, ()))[1]:
            self.read(line)

    # Processes

    def _forked(self, process: Process, call: bytes) -> None:
        if found := _CHILD.search(call):
            child = found[2] or found[1]
            is_thread = b"CLONE_THREAD" in call
            self._know(
                child,
                process
                if is_thread
                else self._recorder.started(self.time, int(child), process, "", int(self._thread)),
            )

    def _executed(self, process: Process, call: bytes) -> None:
        if (path := _PATH.search(call)) and (listed := _WORDS.match(call, path.end())):
            words = list(map(_text, _STRING.findall(listed[1])))
            variables = {name.decode(): _text(it) for name, it in _VARIABLE.findall(call, listed.end())}
            self._recorder.executed(self.time, process, _text(path[2] or path[1] or b""), words, variables)

    def _ended(self, process: Process, news: bytes) -> None:
        if found := _EXIT.match(news):
            del self._threads[self._thread]
            self._unfinished.pop(self._thread, None)
            if int(self._thread) == process.pid:
                code = int(found[1]) if found[1] else -getattr(signal, found[2].decode(), signal.SIGTERM)
                self._recorder.exited(self.time, process, code)

    def _moved(self, process: Process, call: bytes) -> None:
        if found := _STRING.match(call, 1) or re.match(rb"\(\d+<([^>]*)>", call):
            process.cwd = os.path.realpath(os.path.join(process.cwd, _text(found[1])))

    # Files

    def _opened(self, process: Process, call: bytes) -> None:
        start = _result_at(call)
        _, is_file, opened = call[start:].partition(b"</")
        flags = call[call.rfind(b'"', 0, start) : start]
        if not is_file or b"O_DIRECTORY" in flags or b"O_PATH" in flags or b"O_TMPFILE" in flags:
            return
        path, recorder = "/" + _text(opened[: opened.find(b">")]), self._recorder
        if b"O_EXCL" in flags and b"O_CREAT" in flags:
            recorder.file(self.time, process, "written", path, "created")
        elif b"O_WRONLY" in flags or b"O_TRUNC" in flags:
            recorder.file(self.time, process, "written", path)
        else:
            recorder.file(self.time, process, "read", path)
            if b"O_RDWR" in flags or b"O_CREAT" in flags:
                recorder.may_write(self.time, process, path)

    def _overwritten(self, process: Process, call: bytes) -> None:
        for path in _paths(process, call):
            self._recorder.file(self.time, process, "written", path)

    def _linked(self, process: Process, call: bytes) -> None:
        for path in _paths(process, call)[-1:]:
            self._recorder.file(self.time, process, "written", path, "created")

    def _unlinked(self, process: Process, call: bytes) -> None:
        if b'", AT_REMOVEDIR)' in call:
            self._removed_folder(process, call)
            return
        for path in _paths(process, call):
            self._recorder.file(self.time, process, "deleted", path)

    def _removed_folder(self, process: Process, call: bytes) -> None:
        for path in _paths(process, call):
            self._recorder.file(self.time, process, "folder removed", path)

    def _renamed(self, process: Process, call: bytes) -> None:
        if len(paths := _paths(process, call)) == 2:
            detail: Detail = "" if b'", RENAME_EXCHANGE' in call else "renamed"
            self._recorder.file(self.time, process, "deleted" if detail else "written", paths[0], detail)
            self._recorder.file(self.time, process, "written", paths[1])

    # The network

    def _connected(self, process: Process, call: bytes) -> None:
        if (found := _ADDRESS.search(call)) and (port := int(found[1])) != _DNS:
            address = found[2].decode()
            if b"<UDP" in call[:24]:  # which sends nothing
                self._hosts.probed(self.time, process.number, int(self._thread), address)
            else:
                target = self._hosts.target(address, port, self.time, process.number)
                self._recorder.network(self.time, process, "connection", target)

    def _bound(self, process: Process, call: bytes) -> None:
        if b"<UDP" in call[:24] and (found := _ADDRESS.search(call)) and int(found[1]):
            self._recorder.network(self.time, process, "port", f"{int(found[1])}/udp")

    def _listened(self, process: Process, call: bytes) -> None:
        if found := _LISTENER.search(call):
            self._recorder.network(self.time, process, "port", f"{int(found[1])}/tcp")

    def _sent(self, process: Process, call: bytes) -> None:
        if found := re.search(rb"iov_base=" + _TEXT, call[:2000]):
            self._hosts.asked(self.time, process.number, int(self._thread), _bytes(found[1]))


def _result_at(line: bytes) -> int:
    """A result may end in a file's name, in which any angle bracket is escaped."""
    return line.rfind(b" = ", 0, line.rfind(b"<") if line.endswith((b">", b">(deleted)")) else None)


def _paths(process: Process, call: bytes) -> list[str]:
    """With links followed, except at the end."""
    paths = []
    for folder, name in _PATH.findall(call):
        above, last = os.path.split(os.path.join(_text(folder) or process.cwd, _text(name)).rstrip("/"))
        paths.append(os.path.join(_real(above), last))
    return paths


_real = lru_cache(maxsize=256)(os.path.realpath)


def _bytes(escaped: bytes) -> bytes:
    return escaped.decode("unicode_escape").encode("latin-1") if b"\\" in escaped else escaped


def _text(escaped: bytes) -> str:
    return _bytes(escaped).decode("utf-8", "surrogateescape")
