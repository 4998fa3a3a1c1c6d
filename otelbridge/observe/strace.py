"""Observing with strace, which sees every process, file and socket, and needs no privileges."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

from otelbridge.errors import OtelbridgeError
from otelbridge.observe.recorder import Recorder
from otelbridge.observe.strace_lines import Lines

assert sys.platform == "linux"

_OPTIONS = (
    "--daemonize=session",  # the command stays our child, and the terminal's signals never reach strace
    *("--follow-forks", "--seccomp-bpf", "--quiet=attach,personality", "--signal=!SIGCHLD,SIGURG", "-ttt"),
    "--decode-fds=path,socket",
    "--abbrev=!execve,execveat",  # with the environment, which may have the call's id
    "--string-limit=131072",  # the longest that an argument can be
)
_IN_SANDBOXES = "--pidns-translation"
_PIPE_BYTES = 2**20
_STRAY_AFTER = 2 * 10**9
_READ_EVERY = 0.02  # waking for each line would cost more than reading it
# strace outlives us if the agent leaves a server running, and whoever reads our standard error would wait
# for it. So strace gets none, and the command gets ours through a socket.
_HAND_OVER = """
import _signal, _socket, os, sys
channel = _socket.socket(fileno=int(sys.argv[1]))
error = int.from_bytes(channel.recvmsg(1, 64)[1][0][2], sys.byteorder)
os.dup2(error, 2), os.close(error), channel.close()
for number in _signal.SIGPIPE, _signal.SIGXFSZ:
    _signal.signal(number, _signal.SIG_DFL)
try:
    os.execvp(sys.argv[2], sys.argv[2:])
except OSError as error:
    print(f"otelbridge: cannot run {sys.argv[2]}: {error.strerror}", file=sys.stderr)
    sys.exit(126)
"""


def check() -> str:
    """The path of an strace that works here. Raises OtelbridgeError."""
    if not (program := shutil.which("strace")):
        raise OtelbridgeError("strace is not installed")
    trial = [program, *_OPTIONS, _IN_SANDBOXES, "--trace=execve", "/bin/sh", "-c", ":"]
    try:
        said = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stderr
    except (OSError, subprocess.TimeoutExpired) as error:
        raise OtelbridgeError(f"strace does not work here: {error}") from None
    if b"+++ exited with 0" not in said or b"strace: " in said:
        # Its other lines have the environment in them.
        complaints = [line for line in said.decode(errors="replace").splitlines() if "execve(" not in line]
        cause = next(iter(complaints), "it printed nothing").rpartition("strace: ")[2]
        raise OtelbridgeError(f"strace does not work here, or is older than 5.9: {cause}")
    return program


class Strace:
    def __init__(self, program: str, recorder: Recorder) -> None:
        self._program, self._recorder = program, recorder
        self._lines = Lines(recorder, os.getcwd())  # noqa: PTH109
        self._rest = b""
        self._has_ended = False
        self._folder = tempfile.mkdtemp(prefix="otelbridge-")
        os.mkfifo(pipe := f"{self._folder}/trace", 0o600)
        self._pipe = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        with contextlib.suppress(OSError):
            fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def start(self, command: Sequence[str], environ: Mapping[str, str]) -> subprocess.Popen[bytes]:
        traced = ",".join(f"?{name}" for name in self._lines.system_calls)
        strace = [
            self._program,
            *_OPTIONS,
            _IN_SANDBOXES,
            f"--trace={traced}",
            f"--output={self._folder}/trace",
        ]
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(ours, [b"2"], [2])
            theirs.set_inheritable(True)
            hand_over = [sys.executable, "-I", "-S", "-c", _HAND_OVER, str(theirs.fileno())]
            began = time.time_ns()
            child = subprocess.Popen(
                [*strace, *hand_over, *command], env=environ, stderr=subprocess.DEVNULL, close_fds=False
            )
        self._lines.begin(began, child.pid)
        return child

    def step(self) -> int:
        """Reads what has come, and gives the time up to which that is all. Raises EOFError."""
        if self._has_ended:
            raise EOFError
        now = time.time_ns()
        if not select.select([self._pipe], [], [], _READ_EVERY)[0]:
            return now
        self._remove_pipe()  # strace has opened it
        now = time.time_ns()
        data = os.read(self._pipe, _PIPE_BYTES)
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            self._lines.read(line)
        self._lines.adopt_strays(self._lines.time - _STRAY_AFTER)
        self._has_ended = not data
        if len(data) < _PIPE_BYTES // 32:
            time.sleep(_READ_EVERY / 4)
        return now

    def close(self) -> None:
        """strace goes on with whatever is still running, and what it prints is lost."""
        self._lines.adopt_strays()
        os.close(self._pipe)
        self._remove_pipe()

    def _remove_pipe(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = ""
