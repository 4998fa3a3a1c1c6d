"""Waiting for a command as if nothing stood between it and its shell."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import NoReturn


def run_to_its_end(start: Callable[[], subprocess.Popen[bytes]]) -> int:
    """Its exit code, which is negative for a signal."""
    if sys.platform == "win32":
        before = signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the command too
        try:
            return start().wait()
        finally:
            signal.signal(signal.SIGINT, before)
    else:
        typed = signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP
        sent = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
        child, early = None, []

        def pass_on(number: int, frame: object) -> None:
            if child is None:
                early.append(number)
            elif number in sent or _terminals_group() != os.getpgrp():  # else the terminal has told it
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child.pid, number)

        # One that we were told to ignore, as by `nohup`, the command ignores too.
        heard = [it for it in (*typed, *sent) if signal.getsignal(it) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, pass_on) for number in heard}
        try:
            child = start()
            for number in early:
                os.kill(child.pid, number)
            while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
                if _terminals_group():  # so the shell takes the terminal back, until `fg`
                    _suffer(os.WSTOPSIG(status))
                    os.kill(child.pid, signal.SIGCONT)
            child.returncode = os.waitstatus_to_exitcode(status)
            return child.returncode
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


def exit_like(code: int) -> NoReturn:
    if code < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the command's
        _suffer(-code)
        code = 128 - code
    sys.exit(code)


if sys.platform != "win32":

    def _suffer(number: int) -> None:
        """A signal's default action."""
        can_be_caught = number not in (signal.SIGKILL, signal.SIGSTOP)
        handler = signal.signal(number, signal.SIG_DFL) if can_be_caught else None
        signal.raise_signal(number)
        if handler is not None:
            signal.signal(number, handler)

    def _terminals_group() -> int:
        """The process group in the foreground, or 0 with no terminal."""
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno())
        return 0
