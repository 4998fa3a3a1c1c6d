import pytest

from otelbridge.redaction import Redactor
from otelbridge.spans.text import CUT_MARK, clean
from tests.claude import Transcript
from tests.support import replay

TOKEN = "ghp" + "_" + "Zx81Kq0PmT4vLr7YbN2cWd5HsJ9aEf3GuI6o"


@pytest.fixture
def session(tmp_path):
    main = Transcript()
    main.user("PROMPT")
    main.respond({"type": "thinking", "thinking": "REASONING"}, {"type": "text", "text": "REPLY"})
    main.use("doc", "Bash", {"command": "tee COMMAND <<EOF\nBODY\nEOF"}, "OUTPUT")
    main.use("failed", "Bash", {"command": "make"}, "Exit code 2\nNOISE\nerror: LINE", error=True)
    main.use("edit", "Edit", {"file_path": "a", "old_string": "ARGUMENT"}, "error: TOOLFAULT", error=True)
    return main.save(tmp_path)


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("none", ""),
        ("commands", "<<EOF LINE"),
        ("conversation", "<<EOF LINE PROMPT REPLY"),
        ("full", "<<EOF LINE PROMPT REASONING REPLY BODY OUTPUT NOISE ARGUMENT TOOLFAULT"),
    ],
)
def test_each_level_shows_what_it_says_and_no_more(session, content, shown):
    words = [
        "<<EOF",
        "LINE",
        "PROMPT",
        "REASONING",
        "REPLY",
        "BODY",
        "OUTPUT",
        "NOISE",
        "ARGUMENT",
        "TOOLFAULT",
    ]
    exported = repr([(span, span.attributes) for span in replay(session, content=content)])
    assert [word for word in words if word in exported] == shown.split()


def test_a_secret_is_exported_from_no_place_at_all(tmp_path):
    main = Transcript(cwd=f"/srv/{TOKEN}", model=TOKEN)
    main.user(f"use {TOKEN}", gitBranch=TOKEN)
    main.say(TOKEN, stop=None)
    main.use(
        "shell", "Bash", {"command": f"gh auth {TOKEN} > {TOKEN}"}, f"error: {TOKEN} refused", error=True
    )
    main.use("write", "Write", {"file_path": f"/tmp/{TOKEN}", "content": TOKEN})
    main.use("skill", "Skill", {"skill": TOKEN})
    main.use("named", TOKEN, {})
    main.call("task", "Task", {"subagent_type": TOKEN, "prompt": TOKEN})
    child = main.child("a1")
    child.user(TOKEN)
    child.save(tmp_path)
    spans = replay(main.save(tmp_path), content="full")
    assert TOKEN[8:24] not in repr(spans)
    assert "otelbridge.tool.input.digest" not in spans.tool("shell").attributes


@pytest.mark.parametrize("before", range(70, 100, 7))
def test_a_secret_across_the_cut_is_redacted_first(before):
    cleaned = clean("é" * (before // 2) + f" {TOKEN} " + "y" * 50_000, Redactor(), 100)
    assert "ghp_Z" not in cleaned
    assert cleaned.endswith(CUT_MARK) and len(cleaned.encode()) <= 100


@pytest.mark.parametrize(
    "output",
    [
        "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKCAQEAx4mQ\n{secret}",
        "database:\n  password: |\n    {secret}",
        "error: cannot log in with password:\n{secret}",
        "error: \x1b[1mAPI_KEY\x1b[0m={secret} was refused",
        "error: " + "word " * 56 + "token={secret}",
    ],
)
def test_an_error_line_never_shows_a_secret_that_its_neighbours_give_away(tmp_path, output):
    main = Transcript()
    main.use("one", "Bash", {"command": "deploy"}, output.format(secret="Tr0ub4dorXk29fLq"), error=True)
    assert "Tr0ub4" not in repr(replay(main.save(tmp_path)))
