import json
import plistlib
import shlex
import stat
import sys
import tomllib

import pytest
from click.testing import CliRunner

from otelbridge.cli import otelbridge
from otelbridge.live.hooks.services import service

FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
CONFIG = ".config/otelbridge/config.toml"
OWN = {
    "model": "naïve",
    "hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "say hi"}]}]},
    "env": {},
}

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the expected places and modes are POSIX")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    import os

    for name in [name for name in os.environ if name != "PATH" and not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    apart = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}  # before click 8.2
    return lambda *words, **env: CliRunner(**apart).invoke(otelbridge, words, env=env, catch_exceptions=False)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("agent", FILES)
@pytest.mark.parametrize(("indent", "newline"), [(2, "\n"), ("\t", "\r\n")])
def test_install_keeps_the_rest_can_be_repeated_and_is_undone_exactly(tmp_path, cli, agent, indent, newline):
    before = json.dumps(OWN, indent=indent, ensure_ascii=False).replace("\n", newline) + newline
    path = write(tmp_path / FILES[agent], before)
    path.chmod(0o640)
    assert cli("install", agent).exit_code == 0
    installed = path.read_bytes()
    theirs, ours = json.loads(installed)["hooks"]["SessionStart"]
    assert theirs == OWN["hooks"]["SessionStart"][0] and len(json.loads(installed)["hooks"]) == 4
    assert shlex.split(ours["hooks"][0]["command"]) == [sys.executable, "-P", "-m", "otelbridge", "hook"]
    assert "already" in cli("install", agent).stderr and path.read_bytes() == installed
    assert cli("uninstall", agent).exit_code == 0
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (before.encode(), 0o640)
    assert "No otelbridge hooks" in cli("uninstall", agent).stderr
    assert list(path.parent.iterdir()) == [path]


def test_an_older_entry_is_replaced_in_its_place_beside_the_users_own(tmp_path, cli):
    group = {
        "hooks": [{"type": "command", "command": it} for it in ("/old/otelbridge hook", "otelbridge doctor")]
    }
    path = write(tmp_path / FILES["codex"], json.dumps({"hooks": {"Stop": [group]}}))
    cli("install", "codex")
    ((ours, theirs),) = [group["hooks"] for group in json.loads(path.read_text())["hooks"]["Stop"]]
    assert ours["command"].startswith(sys.executable)
    cli("uninstall", "codex")
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


def test_project_level_moved_folders_and_links(tmp_path, cli):
    cli("install", "claude", "--project")
    assert (tmp_path / "project/.claude/settings.local.json").exists() and not (tmp_path / ".claude").exists()
    cli("uninstall", "claude", "--project")
    assert not list((tmp_path / "project/.claude").iterdir())
    real = write(tmp_path / "dotfiles/settings.json", "{}")
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/settings.json").symlink_to(real)
    cli(
        "install",
        "claude",
        "--state-dir",
        str(tmp_path / "my $tate"),
        CLAUDE_CONFIG_DIR=str(tmp_path / "moved"),
    )
    command = json.loads(real.read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    assert shlex.split(command)[-2:] == ["--state-dir", str(tmp_path / "my $tate")]


def test_a_dry_run_shows_the_change_without_secrets_and_makes_none(tmp_path, cli):
    done = cli(
        "install", "gemini", "--dry-run", "--endpoint", "https://a.example?k=sesame", "--header", "x=sesame"
    )
    assert (
        '+    "AfterAgent": [' in done.stdout and "+endpoint" in done.stdout and "sesame" not in done.output
    )
    assert [path.name for path in tmp_path.iterdir()] == ["project"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n"a": 1,,}', "settings.json:2: not valid JSON"),
        ("{\n// mine\n}", "settings.json:2: a comment"),
        ("[]", "expected an object"),
        ('{"hooks": {"SessionEnd": 3}}', "hooks.SessionEnd is not a list"),
        ("{}", "read-only"),
    ],
)
def test_settings_that_cannot_be_changed_safely_are_left_alone(tmp_path, cli, text, words):
    path = write(tmp_path / FILES["gemini"], text)
    path.chmod(0o444 if words == "read-only" else 0o644)
    done = cli("install", "gemini")
    assert (done.exit_code, path.read_text()) == (1, text) and words in done.stderr


def test_the_destination_is_saved_privately_and_the_rest_of_the_file_kept(tmp_path, cli):
    path = write(tmp_path / CONFIG, '# ours\ncontent = "none"\n\n[resource]\nteam = "a"\n')
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "https://a.example:4317",
        "OTEL_EXPORTER_OTLP_HEADERS": "key=s",
    }
    cli("install", "codex", **variables)
    saved = {"endpoint": "https://a.example:4317", "protocol": "grpc", "headers": {"key": "s"}}
    assert tomllib.loads(path.read_text()) == {"content": "none", "resource": {"team": "a"}, **saved}
    assert path.read_text().startswith("# ours") and stat.S_IMODE(path.stat().st_mode) == 0o600
    cli("install", "claude", OTEL_EXPORTER_OTLP_ENDPOINT="https://a-projects-own.example")
    assert tomllib.loads(path.read_text())["endpoint"] == saved["endpoint"]


def test_another_endpoint_never_inherits_the_credentials(tmp_path, cli):
    text = 'endpoint = "https://a.example"\nheaders_command = ["login"]\n'
    path = write(tmp_path / CONFIG, text)
    done = cli("install", "codex", "--endpoint", "https://b.example")
    assert (done.exit_code, path.read_text()) == (2, text) and "credentials for another" in done.stderr
    path.write_text('endpoint = "localhost:4317"\nprotocol = "grpc"\n')
    cli("install", "codex", "--endpoint", "https://b.example")
    assert tomllib.loads(path.read_text()) == {"endpoint": "https://b.example:443/v1/traces"}


def test_services(cli):
    job = plistlib.loads(cli("install", "launchd", CODEX_HOME="/a&b", PATH=None).stdout.encode())
    assert (job["ProgramArguments"][-1], job["EnvironmentVariables"]) == ("watch", {"CODEX_HOME": "/a&b"})
    assert "no command hooks" in cli("install", "pi").stderr
    unit = service("systemd", ["/my env/python", "watch", "--state-dir", "/100%/$x"], {})
    assert 'ExecStart="/my env/python" watch --state-dir "/100%%/$$x"\n' in unit
    assert cli("install", "emacs").exit_code == 2
