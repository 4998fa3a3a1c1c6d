"""A newcomer's first commands, outside the checkout and in a new environment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.servers import CONFIGS, ROOT

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
SAMPLE_SPANS = 29


@pytest.fixture
def shell(tmp_path, jaeger):
    """Runs commands with a new home, and with our own Jaeger in place of the default endpoint."""
    installing = ("PATH", "PIP_", "SSL_", "PYENV_")
    environ = {name: value for name, value in os.environ.items() if name.startswith(installing)}
    environ |= {
        "HOME": str(tmp_path),
        "PIP_CACHE_DIR": str(Path.home() / ".cache" / "pip"),
        "PIP_CONSTRAINT": str(ROOT / "requirements.lock"),
        "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.endpoint(),
    }

    def run(commands, cwd=tmp_path):
        done = subprocess.run(["bash", "-ec", commands], cwd=cwd, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def sample_arrived(said, jaeger):
    trace_id = re.search(r"Sent .*: trace (\w{32})", said)[1]
    return len(jaeger.trace(trace_id, SAMPLE_SPANS)["spans"]) == SAMPLE_SPANS


def test_the_readmes_commands(shell, tmp_path, jaeger):
    shell(f"git clone -q {ROOT} clone")
    assert sample_arrived(shell(BLOCKS[0], tmp_path / "clone"), jaeger)

    shell("mkdir -p .claude/projects && cp -r clone/otelbridge/sample .claude/projects/shop")
    (everyday,) = [block for block in BLOCKS if block.startswith("otelbridge")]
    # Those that run until they are stopped have tests of their own.
    lines = [
        line for line in everyday.splitlines() if not re.match(r"\w+ (run|show --follow|watch|serve) ", line)
    ]
    said = shell("\n".join([". clone/.venv/bin/activate", *lines]))
    assert "Repeated failures" in said
    assert "otelbridge" in (tmp_path / ".claude" / "settings.json").read_text()
    assert (tmp_path / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_runs_the_main_job(shell, tmp_path, jaeger, source):
    shell(f"{sys.executable} -m venv env")
    if source == "wheel":
        shell(f"env/bin/pip wheel -q --no-deps -w dist {ROOT}")
        shell("env/bin/pip install -q --no-compile dist/*.whl")
    else:
        shell(f"env/bin/pip install -q --no-compile git+file://{ROOT}")
    assert sample_arrived(shell("env/bin/otelbridge replay --sample"), jaeger)
    assert "</html>" in shell("env/bin/otelbridge report --sample --html -")
    assert shell("env/bin/otelbridge config tempo") == (CONFIGS / "tempo.yaml").read_text()
