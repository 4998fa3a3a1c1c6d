"""`run` stands between a command and its caller, and neither can tell."""

import contextlib
import os
import select
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.observe.support import OBSERVERS, agent, command_line, posix, spans_in, strace
from tests.watch.support import wait_for

each_observer = pytest.mark.parametrize("observer", OBSERVERS)


@contextlib.contextmanager
def started(place, *arguments):
    with subprocess.Popen(
        command_line("run", *arguments), cwd=place.project, env=place.environ, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


@each_observer
def test_streams_arguments_and_the_exit_code_are_the_commands(place, observer):
    code = "import sys; print(input(), sys.argv[1:]); print('aside', file=sys.stderr); sys.exit(7)"
    done = place.otelbridge(
        "run", "--observer", observer, sys.executable, "-c", code, "-o", "a b", input="in\n"
    )
    assert (done.returncode, done.stdout) == (7, "in ['-o', 'a b']\n")
    first, aside, last = done.stderr.splitlines()
    assert observer in first and aside == "aside" and "no session" in last
    assert list((place.home / "tmp").iterdir()) == list(place.home.glob("**/running/*")) == []


def test_a_missing_command_and_a_wrong_setting_are_told_first(place):
    assert place.otelbridge("run", "no-such-agent").returncode == 127
    done = place.otelbridge("run", "--signals", "nothing", *agent("echo > ran.txt"))
    assert done.returncode == 2 and not (place.project / "ran.txt").exists()


def test_without_strace_it_polls_and_says_why(place):
    place.environ["PATH"] = str(place.project)
    assert "by polling (strace is" in place.otelbridge("run", sys.executable, "-c", "").stderr
    assert place.otelbridge("run", "--observer", "strace", sys.executable, "-c", "").returncode == 1


def test_the_agent_goes_on_where_nothing_can_be_kept(place):
    place.environ["OTELBRIDGE_STATE_DIR"] = place.write("a-file", "")
    done = place.otelbridge("run", "-o", place.home / "spans.json", *agent("echo > ran.txt", {"exit": 5}))
    assert done.returncode == 5 and "observing failed" in done.stderr
    assert (
        spans_in(place.home / "spans.json").tool("c1").attributes["otelbridge.effects.evidence"] == "inferred"
    )


@posix
@each_observer
def test_a_signal_that_ends_the_command_ends_run(place, observer):
    done = place.otelbridge("run", "--observer", observer, "sh", "-c", "kill -PIPE $$")
    assert done.returncode == -signal.SIGPIPE


@posix
@each_observer
@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_a_signal_reaches_the_command(place, observer, name):
    script = f"trap 'exit 9' {name}; echo > ready; while :; do sleep 0.05; done"
    with started(place, "--observer", observer, "sh", "-c", script) as process:
        wait_for((place.project / "ready").exists)
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait(20) == 9


@posix
@each_observer
def test_a_kill_of_run_stops_nothing_and_leaves_what_was_seen(place, observer):
    place.write("first.sh", "sleep 0.2; echo > first.txt; sleep 0.2")
    flood = "until [ -e go ]; do sleep 0.05; done; for n in $(seq 20000); do : < go; done; echo > last.txt"
    with started(place, "--observer", observer, *agent("sh first.sh", flood)) as process:
        wait_for(lambda: place.kept and "first.txt" in place.kept[0].read_text())
        time.sleep(0.5)
        (child,) = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        place.write("go", "")
        wait_for((place.project / "last.txt").exists)
        wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert place.otelbridge("replay", "--last", "--strict", "-o", place.home / "spans.json").returncode == 0
    first, second = spans_in(place.home / "spans.json").of("tool")
    assert place.listed(first, "files.written") == {"first.txt"}
    assert place.listed(second, "files.written") == {"last.txt"}
    assert second.attributes["otelbridge.effects.evidence"] == "inferred"
    assert list((place.home / "tmp").iterdir()) == []


@strace
def test_a_full_disk_ends_the_observing_and_not_the_agent(place):
    import resource

    place.environ["PYTHONDONTWRITEBYTECODE"] = "1"  # the limit would cut those files too
    many = "for n in $(seq 900); do echo > file-$n; done; sleep 0.2"
    place.write("last.sh", "sleep 0.3; echo > last.txt")
    done = place.otelbridge(
        *("run", "-o", "-", *agent("true", "sleep 0.2", many, "sh last.sh")),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000)),
    )
    assert done.returncode == 0 and "observing failed: File too large" in done.stderr
    assert (place.project / "last.txt").exists()
    (place.home / "spans.json").write_text(done.stdout)
    spans = spans_in(place.home / "spans.json")
    assert spans.tool("c4").attributes["otelbridge.effects.incomplete"]
    assert spans.root.attributes["otelbridge.observer.failure"]


@pytest.mark.skipif(sys.platform != "linux", reason="it drives Bash on a Linux terminal")
@each_observer
@pytest.mark.parametrize("suspends", ["by the terminal", "itself"])
def test_job_control_works_in_a_terminal(place, observer, suspends):
    program = place.write(
        "talk.py",
        "import os, signal\nsignal.signal(signal.SIGINT, lambda *_: print('interrupt' + 'ed'))\n"
        "print('terminal', os.isatty(0), os.isatty(2))\n"
        "while (line := input()) != 'end':\n"
        "    os.kill(os.getpid(), signal.SIGSTOP) if line == 'stop' else print('heard', line)\nexit(6)",
    )
    ours, theirs = os.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", "bash", "--norc", "-i"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=place.environ,
        cwd=place.project,
    )
    shown = bytearray()

    def answer(typed, expected):
        def is_shown():
            if select.select([ours], [], [], 0.05)[0]:
                shown.extend(os.read(ours, 65536))
            return expected.encode() in shown[start:]

        time.sleep(0.2)  # Python misses a signal that comes just before it reads
        start = len(shown)
        os.write(ours, typed.encode())
        wait_for(is_shown, f"{expected!r}", 15)

    try:
        line = shlex.join(command_line("run", "--observer", observer, sys.executable, program))
        answer(f"{line}\n", "terminal True True")
        answer("\x03", "interrupted")
        answer("stop\n" if suspends == "itself" else "\x1a", "Stopped")
        answer("fg; echo code $?\n", "talk.py")
        answer("more\n", "heard more")
        answer("end\n", "code 6")
        assert shown.count(b"interrupted") == 1
    finally:
        for process in *psutil.Process(shell.pid).children(recursive=True), shell:
            process.kill()
        shell.wait()
        os.close(ours)
        os.close(theirs)
