import json

import pytest

from otelbridge import events as ev
from otelbridge.formats.usual_tools import usual_call
from otelbridge.redaction import Redactor
from otelbridge.spans.text import WithoutPaths
from tests.claude import Transcript
from tests.spans.test_content_filter import exported
from tests.support import FIXTURES, replay, run


@pytest.fixture
def session(tmp_path):
    main = Transcript()
    main.user("Round the VAT\nonce, at the end", gitBranch="fix-vat")
    edit = {"file_path": "/home/dev/shop/src/cart.py", "old_string": "a\nb", "new_string": "a\nc\nd"}
    main.use("edit", "Edit", edit)
    main.use("miss", "Read", {"file_path": "gone.py"}, "File does not exist.", error=True)
    main.use("commit", "Bash", {"command": "git -C . commit -m 'Round once'"}, "[main 1a2b3c4] Round once")
    main.use("fetch", "WebFetch", {"url": "https://docs.example.com/vat?q=1"})
    main.use("grep", "Grep", {"pattern": "round_vat"})
    main.say("It is rounded once now.", gitBranch="fix-vat")
    return main.save(tmp_path)


def names(path, **options):
    spans = replay(path, **options)
    kinds = "session", "turn", "tool"
    return [span.name for kind in kinds for span in spans.of(kind)] + [spans.of("model")[-1].name]


def test_names_tell_what_was_done(session):
    assert names(session) == [
        "session claude-code shop fix-vat 6c1d52be",
        "invoke_agent claude-code #1",
        "execute_tool Edit cart.py +2 -1",
        "execute_tool Read gone.py",
        "execute_tool Bash git commit",
        "execute_tool WebFetch docs.example.com",
        "execute_tool Grep",
        "chat claude-sonnet-4-5",
    ]


def test_plain_names_are_few(session):
    assert names(session, span_names="plain", content="full") == [
        "session claude-code",
        "invoke_agent claude-code",
        *(f"execute_tool {it}" for it in ("Edit", "Read", "Bash git", "WebFetch", "Grep")),
        "chat claude-sonnet-4-5",
    ]


def test_names_quote_the_conversation_where_it_is_shown(session):
    root, turn, *_, search, reply = names(session, content="conversation")
    assert root == "session claude-code shop fix-vat 6c1d52be: Round the VAT once, at the end"
    assert turn == "invoke_agent claude-code #1: Round the VAT once, at the end"
    assert (search, reply) == ("execute_tool Grep", "chat claude-sonnet-4-5: It is rounded once now.")
    assert names(session, content="full")[-2] == "execute_tool Grep round_vat"


@pytest.mark.parametrize("hides_paths", [False, True])
@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ("none", "cart.py gone.py shop"),
        ("commands", "cart.py gone.py shop commit"),
        ("conversation", "cart.py gone.py shop commit VAT rounded"),
        ("full", "cart.py gone.py shop commit VAT rounded round_vat"),
    ],
)
def test_a_name_shows_no_more_than_attributes_may(session, content, shown, hides_paths):
    canaries = ["cart.py", "gone.py", "shop", "commit", "VAT", "rounded", "round_vat"]
    spans = replay(session, content=content, redactor=WithoutPaths() if hides_paths else Redactor())
    in_names = [word for word in canaries if any(word in span.name for span in spans)]
    assert in_names == ([] if hides_paths else shown.split())
    assert all(word in repr([(span.attributes, span.events) for span in spans]) for word in in_names)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd web && npm run test:unit -- --watch=false | tail", "npm run test:unit"),
        ("gh pr create --title 'Round the VAT once'", "gh pr create"),
        ("make -C docs html", "make html"),
        ("pytest -q tests/test_cart.py::test_vat", "pytest test_cart.py"),
        ("curl -s https://api.example.com/v1", "curl api.example.com"),
        ("git 'log'", "git"),
        ("ls", "ls"),
    ],
)
def test_a_command_is_named_by_its_subcommand_or_target(command, name):
    calls = usual_call("call", "Bash", {"command": command}), ev.ToolReturned(id="call")
    assert exported(calls, "commands", Redactor())[0].name == f"execute_tool Bash {name}"


def test_a_slash_command_names_its_turn_without_its_arguments():
    turn = ev.TurnStarted(id="2", prompt="/review the cart", command="/review")
    for redactor in Redactor(), WithoutPaths():
        assert exported([turn], "none", redactor)[1].name == "invoke_agent agent #2 /review"
    assert exported([turn], "conversation", Redactor())[1].name == "invoke_agent agent #2 /review: the cart"


def test_names_are_one_short_line():
    text = "\x1b[31m" + "word\n" * 5000
    events = [ev.SessionDescribed(branch="b" * 300, title=text), ev.TurnStarted(id="2", prompt=text)]
    events += [usual_call("c", "Write", {"file_path": "x\n" * 900, "content": "a"}), ev.ToolReturned(id="c")]
    for span in exported(events, "full", Redactor()):
        assert span.name.isprintable() and len(span.name) < 110


def test_every_format_tells_its_sessions_and_turns_apart():
    spans = replay(*(FIXTURES / name for name in ("claude-code", "codex", "gemini", "opencode", "pi")))
    assert all(span.short_id in span.name for span in spans.of("session"))
    assert all(f"#{span.index}" in span.name for span in spans.of("turn"))


def test_lines_are_summed_and_files_can_be_searched_for(session):
    spans = replay(session, content="none")
    edit = spans.tool("edit")
    assert (edit.attributes["otelbridge.lines.added"], edit.attributes["otelbridge.lines.removed"]) == (2, 1)
    for scope in spans.root, *spans.of("turn"):
        totals = [
            scope.attributes[f"otelbridge.total.{it}"] for it in ("lines.added", "lines.removed", "commits")
        ]
        assert totals == [2, 1, 1]
    details = edit.events[0].attributes
    assert (details["file.name"], details["otelbridge.file.relative_path"]) == ("cart.py", "src/cart.py")
    assert spans.root.attributes["otelbridge.session.short_id"] == "6c1d52be"
    assert edit.changes[0].diff == ""
    assert replay(session, content="full").tool("edit").changes[0].diff == "@@\n a\n-b\n+c\n+d\n"


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ([ev.ModelResponded(id="r"), ev.TurnEnded()], "completed"),
        ([ev.TurnEnded(error_type="overloaded")], "failed"),
        ([ev.TurnEnded(error_type="max_turns", limit="turns")], "limit"),
        ([ev.ModelResponded(id="r"), ev.Interrupted(), ev.TurnEnded()], "interrupted"),
        ([ev.ModelResponded(id="r"), ev.ToolCalled(id="c", name="Bash")], "unfinished"),
        ([ev.Interrupted(), ev.TurnStarted(id="2"), ev.ModelResponded(id="r")], "completed"),
    ],
)
def test_a_root_says_how_the_session_came_out(ending, outcome):
    root = exported(ending, "none", Redactor())[-1]
    assert root.attributes["otelbridge.session.outcome"] == outcome
    assert root.name.endswith(f"({outcome})") == (outcome in ("failed", "limit", "interrupted"))


def test_the_flag_beats_the_variable_which_beats_the_file(session, tmp_path):
    def root_name(*flags, **env):
        sent = run(tmp_path, "replay", session, "-o", "-", "--config", tmp_path / "c.toml", *flags, env=env)
        return json.loads(sent.stdout)["resourceSpans"][0]["scopeSpans"][0]["spans"][-1]["name"]

    (tmp_path / "c.toml").write_text('span_names = "plain"')
    assert root_name() == "session claude-code"
    assert root_name(OTELBRIDGE_SPAN_NAMES="descriptive").endswith("6c1d52be")
    assert root_name("--span-names", "plain", OTELBRIDGE_SPAN_NAMES="descriptive") == "session claude-code"
