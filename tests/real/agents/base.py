"""Starting a real agent with a home of its own, and nothing to talk to but a scripted model."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.real.servers import TOOLS

KEY = "scripted-key"
SECONDS = 120


class Agent:
    """Making one writes its settings under `folder`. Change `home`, `project` or `environ`, then `run`."""

    program: str
    history: str  # where it keeps sessions, under its home

    def __init__(self, folder, model):
        self.home, self.project = Path(folder) / "home", Path(folder) / "project"
        scratch = Path(folder) / "tmp"
        for made in (self.home, self.project, scratch):
            made.mkdir(parents=True, exist_ok=True)
        self.environ = {
            "HOME": str(self.home),
            "TMPDIR": str(scratch),
            "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            # Whatever a setting does not turn off goes to the scripted model too, which refuses it.
            "HTTPS_PROXY": model.url,
            "NO_PROXY": "127.0.0.1,localhost",
        }
        self.configure(model.url)

    def configure(self, url):
        raise NotImplementedError

    def arguments(self, prompt, *options):
        """The command line that answers one prompt and exits."""
        raise NotImplementedError

    @property
    def sessions(self):
        return self.home / self.history

    def run(self, prompt, *options, check=True):
        return self.command(*self.arguments(prompt, *options), check=check)

    def command(self, *arguments, check=True):
        """Run the program to its end, and return what it printed."""
        with self.started(*arguments) as process:
            output, errors = process.communicate(timeout=SECONDS)
        assert process.returncode == 0 or not check, (
            f"{self.program} failed:\n{output[-2000:]}\n{errors[-2000:]}"
        )
        return output

    @contextmanager
    def started(self, *arguments):
        """The running program, with pipes. It and its children are ended afterwards."""
        program = TOOLS / self.program
        assert program.exists(), f"{self.program} is missing: run .ci/install-agents"
        with subprocess.Popen(
            [program, *map(str, arguments)],
            cwd=self.project,
            env=self.environ,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def write(self, name, content):
        """A file under its home, from text or as JSON."""
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
