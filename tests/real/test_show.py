"""`otelbridge show` on the screen of a real terminal, which is tmux's."""

import shlex
import subprocess
import sys

import pytest

from tests.claude import Transcript, usage
from tests.cli.test_show import Running
from tests.real.servers import tool, wait_for
from tests.report.reports import HOSTILE
from tests.support import environment


@pytest.fixture
def terminal(tmp_path):
    def tmux(*arguments):
        command = [tool("tmux"), "-u", "-S", "socket", "-f", "/dev/null", *arguments]
        environ = environment(tmp_path, LANG="C.UTF-8")
        return subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True).stdout

    class Terminal:
        send = staticmethod(tmux)

        def show(self, *arguments):
            command = shlex.join([sys.executable, "-m", "otelbridge", "show", *map(str, arguments)])
            tmux("new-session", "-d", "-x", "80", "-y", "30", f"trap : INT; {command}; echo exit $?; cat")

        def screen_with(self, words):
            return wait_for(lambda: words in (screen := tmux("capture-pane", "-p")) and screen, words)

    yield Terminal()
    tmux("kill-server")


def test_a_long_session_is_paged_with_its_markdown_rendered(terminal, tmp_path):
    log = Transcript()
    log.user("Go")
    log.say(
        f"**Bold** `code` Vec<T> &#x202e;\n\n| Name | Cost |\n|---|---|\n| tea | 3 |\n\n{HOSTILE}", stop=None
    )
    for number in range(60):
        log.use(f"call{number}", "Bash", {"command": f"make step{number} {'長い ' * 60}"})
    log.say("The end.")
    terminal.show(log.save(tmp_path))
    screen = terminal.screen_with("make step3")
    assert r"Bold code Vec<T> \u202e" in screen and "───" in screen and "| tea" not in screen
    assert "<script>" in screen and r"\x1b[2J" in screen and "The end." not in screen
    calls = [number for number, line in enumerate(screen.splitlines()) if "make step" in line]
    assert calls == list(range(calls[0], calls[-1] + 1)), "each call takes one line"
    terminal.send("send-keys", "G")
    terminal.screen_with("The end.")
    terminal.send("send-keys", "q")
    terminal.screen_with("exit 0")


def test_following_keeps_one_status_below_the_steps(terminal, tmp_path):
    running = Running(tmp_path)
    running.log.call("make", "Bash", {"command": "make all"}, tokens=usage(0, read=100_000))
    terminal.show(running.write(running.log), "--follow")
    first = terminal.screen_with("context 50% full")
    assert "...  Bash make all" in first
    wait_for(lambda: terminal.screen_with("make all") != first, "the time to go on")
    running.log.result("make", after=30)
    running.log.say("Built.")
    running.write(running.log)
    screen = terminal.screen_with("Idle for")
    assert screen.count("make all") == screen.count("context") == 1 and "30.0s ok   Bash" in screen
    terminal.send("send-keys", "C-c")
    terminal.screen_with("exit 0")
