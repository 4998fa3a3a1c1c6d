"""The habits that people expect of any command."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from otelbridge.cli import otelbridge
from tests.claude import Transcript
from tests.receivers import Reply, receiver
from tests.support import run

pty = pytest.importorskip("pty")


def start(home, *arguments, env=None, **streams):
    environ = {"HOME": str(home), "TERM": "xterm-256color", **(env or {})}
    return subprocess.Popen(
        [sys.executable, "-m", "otelbridge", *map(str, arguments)], env=environ, **streams
    )


def in_a_terminal(home, *arguments, env=None):
    ours, theirs = pty.openpty()
    with (
        start(home, *arguments, env=env, stdout=theirs, stderr=theirs),
        os.fdopen(ours, "rb", buffering=0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while chunk := screen.read(65536):
                shown += chunk
    return shown.decode()


def long_session(folder, padding=0):
    main = Transcript()
    for _ in range(500):
        main.user("again" + " " * padding)
        main.say()
    return main.save(folder)


@pytest.mark.parametrize(
    "command", [[], *([name] for name in otelbridge.list_commands(None) if name != "hook")]
)
def test_help_teaches_by_example(tmp_path, command):
    assert f"    otelbridge {' '.join(command)}" in run(tmp_path, *command, "--help").stdout


@pytest.mark.parametrize(("words", "offered"), [("rep", "replay report"), ("replay --content f", "full")])
def test_completion(tmp_path, words, offered):
    asking = {"COMP_WORDS": f"otelbridge {words}", "COMP_CWORD": str(len(words.split()))}
    done = run(tmp_path, env={"_OTELBRIDGE_COMPLETE": "bash_complete", **asking})
    assert [line.removeprefix("plain,") for line in done.stdout.split()] == offered.split()


def test_colour_is_for_terminals_that_want_it(tmp_path):
    red = "31m"
    assert red in in_a_terminal(tmp_path, "report", "--sample")
    assert red not in in_a_terminal(tmp_path, "report", "--sample", env={"NO_COLOR": "1"})
    assert "\x1b" not in run(tmp_path, "report", "--sample").stdout


def test_long_work_has_a_progress_bar(tmp_path):
    path = long_session(tmp_path, padding=45_000)
    assert "Replaying" in in_a_terminal(tmp_path, "replay", path, "-o", tmp_path / "out.pb")


def test_a_reader_that_has_seen_enough_ends_it_quietly(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with start(tmp_path, "replay", long_session(tmp_path), "-o", "-", **pipes) as process:
        assert process.stdout.read(1) == b"{"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_is_one_line(tmp_path):
    with receiver("http/protobuf", default=Reply("hang")) as backend:
        arguments = "replay", "--sample", "--endpoint", backend.endpoint
        with start(tmp_path, *arguments, stderr=subprocess.PIPE) as process:
            while not backend.requests:
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.05)
            process.send_signal(signal.SIGINT)
            assert (process.stderr.read(), process.wait()) == (b"otelbridge: interrupted\n", 130)
