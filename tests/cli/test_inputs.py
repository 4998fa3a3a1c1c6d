import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from otelbridge.inputs.homes import agent_folders, folder_variables
from tests.claude import Transcript
from tests.support import run

OLD, NEW = "0b7e4f11-52c8-4c6a-9a3d-e18f20d7b645", "9d03c6a2-1f4e-4b77-8c25-6a90e3b1d4f8"


@pytest.fixture
def home(tmp_path):
    # The older session is written last, as after a copy.
    for session, days in (NEW, 1), (OLD, 30):
        main = Transcript(session, clock=datetime.now(UTC) - timedelta(days=days))
        main.user("hello")
        main.say("x" * 300_000)
        main.say()
        child = main.child("a1")
        child.say()
        for transcript in main, child:
            transcript.save(tmp_path / ".claude" / "projects" / "-home-dev-shop")
    return tmp_path


def sessions(done):
    spans = [
        {pair["key"]: pair["value"] for pair in span["attributes"]}
        for line in done.stdout.splitlines()
        for resource in json.loads(line)["resourceSpans"]
        for span in resource["scopeSpans"][0]["spans"]
    ]
    roots = [span for span in spans if span["otelbridge.kind"]["stringValue"] == "session"]
    assert all(int(root["otelbridge.total.agents"]["intValue"]) == 1 for root in roots)
    return [root["gen_ai.conversation.id"]["stringValue"] for root in roots]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--all"], [OLD, NEW]),
        (["--last"], [NEW]),
        (["--since", "7d"], [NEW]),
        (["--since", "2020-01-01"], [OLD, NEW]),
        (["--agent", "claude"], [OLD, NEW]),
        (["--last", "--agent", "claude-code"], [NEW]),
    ],
)
def test_sessions_are_chosen_by_their_records_times(home, flags, expected):
    assert sessions(run(home, "replay", *flags, "-o", "-")) == expected


def test_an_agents_variable_moves_its_folder_and_a_path_replaces_it(home):
    moved = shutil.move(home / ".claude", home / "elsewhere")
    assert run(home, "replay", "--last", "-o", "-").returncode == 1
    assert sessions(run(home, "replay", "--last", "-o", "-", env={"CLAUDE_CONFIG_DIR": str(moved)})) == [NEW]
    assert sessions(run(home, "replay", moved, "--last", "-o", "-")) == [NEW]


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--since", "1h"], 1, "no session active since then"),
        (["--agent", "codex"], 1, "no sessions of codex"),
        (["--agent", "nobody"], 2, "unknown format"),
        (["--since", "03/09/26"], 2, "such as 2026-03-09"),
    ],
)
def test_a_choice_that_finds_nothing_says_so(home, flags, code, said):
    done = run(home, "replay", *flags, "-o", "-")
    assert done.returncode == code and said in done.stderr


def test_another_package_can_register_a_format_and_a_broken_one_harms_nothing(tmp_path):
    (tmp_path / "diary.py").write_text(
        "import msgspec\n"
        "from otelbridge.events import TurnStarted\n"
        "from otelbridge.formats.base import Format, Header, Parser\n"
        "class Diary(Parser):\n"
        "    decoder = msgspec.json.Decoder(dict)\n"
        "    def read(self, record):\n"
        "        return [TurnStarted(id=record['entry'])]\n"
        "def detect(records, path):\n"
        "    return Header('d') if 'entry' in records[0] else None\n"
        "FORMAT = Format('diary', detect, Diary)\n"
    )
    (info := tmp_path / "diary-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: diary\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[otelbridge.formats]\nbroken = absent:FORMAT\ndiary = diary:FORMAT\n"
    )
    done = run(
        tmp_path, "replay", "-", "-o", "-", env={"PYTHONPATH": str(tmp_path)}, stdin=b'{"entry": "1"}\n'
    )
    assert done.returncode == 0 and "invoke_agent diary" in done.stdout
    assert "'broken' (absent:FORMAT) cannot be loaded" in done.stderr


COWORK = "Claude/local-agent-mode-sessions/account/organisation/local_1/.claude/projects"


@pytest.mark.parametrize(
    ("format", "default", "variable", "inside"),
    [
        ("codex", ".codex/sessions", "CODEX_HOME", "sessions"),
        ("gemini", ".gemini/tmp", "GEMINI_CLI_HOME", ".gemini/tmp"),
        ("opencode", ".local/share/opencode/opencode.db", "XDG_DATA_HOME", "opencode/opencode-beta.db"),
        ("pi", ".pi/agent/sessions", "PI_CODING_AGENT_DIR", "sessions"),
        ("omp", ".omp/agent/sessions", "PI_CODING_AGENT_SESSION_DIR", ""),
        ("dsh", ".dsh/sessions", "DSH_HOME", "sessions"),
        ("claude-code", ".config/claude/projects", "XDG_CONFIG_HOME", "claude/projects"),
        ("claude-code", f"AppData/Roaming/{COWORK}", "APPDATA", COWORK),
        ("kilo", ".local/share/kilo/kilo.db", "XDG_DATA_HOME", "kilo/kilo.db"),
        ("copilot", ".copilot/session-state", "COPILOT_HOME", "session-state"),
        ("qwen", ".qwen/projects", "QWEN_RUNTIME_DIR", "projects"),
        ("cline", ".cline/data/sessions", "CLINE_DIR", "data/sessions"),
    ],
)
def test_each_agents_folder(tmp_path, format, default, variable, inside):
    for place in default, f"moved/{inside}":
        (tmp_path / place).mkdir(parents=True)
    assert agent_folders({}, tmp_path) == {format: [tmp_path / default]}
    assert agent_folders({variable: "~/moved"}, tmp_path)[format] == [tmp_path / "moved" / inside]
    assert folder_variables({variable: "~/moved", "EDITOR": "vi"}) == {variable: "~/moved"}
