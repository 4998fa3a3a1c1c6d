import importlib.util
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
spec = importlib.util.spec_from_file_location("generate", ROOT / "scripts" / "generate.py")
generate = importlib.util.module_from_spec(spec)
spec.loader.exec_module(generate)

SCHEMA = "proto/otelbridge/v1/events.proto"


@pytest.fixture
def project(tmp_path):
    for folder in ("proto", "scripts", "otelbridge/v1"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "docs").mkdir()
    assert generate.main([], tmp_path) == generate.main(["--check"], tmp_path) == 0
    return tmp_path


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        (
            SCHEMA,
            "// The agent exited.",
            "// It left.",
            "catalog.md is stale; run `python scripts/generate.py`",
        ),
        (SCHEMA, "string to = 1;", "string to = 2;", "events_pb2.py is stale"),
        (SCHEMA, "// The agent exited.\n", "", "SessionEnded is undocumented"),
        (SCHEMA, "  // The other agent.\n", "", "AgentHandedOff.to is undocumented"),
        (SCHEMA, "oneof body {", "oneof body { Interrupted again = 99;", "Interrupted is declared twice"),
        (
            "otelbridge/v1/__init__.py",
            '"""Gen',
            'x = {"otelbridge.novel": 1}\n"""Gen',
            "lacks otelbridge.novel",
        ),
    ],
)
def test_check_says_what_is_wrong_and_changes_nothing(project, capsys, file, old, new, said):
    page = (project / "docs" / "catalog.md").read_text()
    (project / file).write_text((project / file).read_text().replace(old, new))
    assert generate.main(["--check"], project) == 1
    assert said in capsys.readouterr().err
    assert (project / "docs" / "catalog.md").read_text() == page
