import json
import sys

import pytest

from otelbridge.config import Settings
from otelbridge.engine.projects import Projects
from otelbridge.errors import SettingError
from otelbridge.inputs.checkouts import follow_links
from otelbridge.spans.text import HomeRelative
from tests.claude import Transcript
from tests.export.batches import batch_of
from tests.receivers import Reply, receiver
from tests.support import run


def configure(home, text):
    path = home / ".config" / "otelbridge" / "config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def session(folder, cwd="/home/dev/shop", **settings):
    main = Transcript(cwd=cwd, **settings)
    main.user("Fix it")
    main.use("a", "Bash", {"command": f"cat {cwd}/ACME-1234.txt"})
    main.say()
    return main.save(folder)


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    path = configure(
        tmp_path, 'endpoint = "http://file:1"\ncontent = "none"\n[resource]\nteam.name = "a"\nb = "c"'
    )
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://variable:2",
        "OTELBRIDGE_CONTENT": "full",
        "OTEL_RESOURCE_ATTRIBUTES": "b=d",
    }
    layers = [
        Settings(path, environ={}),
        Settings(path, environ=variables),
        Settings(path, "http://flag:3", content="commands", environ=variables),
    ]
    assert [(it.destination.host, it.options.content) for it in layers] == [
        ("file", "none"),
        ("variable", "full"),
        ("flag", "commands"),
    ]
    assert [it.resource for it in layers[:2]] == [{"team.name": "a", "b": "c"}, {"team.name": "a", "b": "d"}]


def test_the_files_credentials_go_to_the_files_endpoint_only(tmp_path):
    text = 'endpoint = "https://own/v1/traces"\nheaders_command = ["x"]\nheaders = { key = "a,b=%c" }'
    path = configure(tmp_path, text)
    own, other = Settings(path, environ={}), Settings(path, "https://other", environ={})
    assert (own.destination.headers, own.destination.path) == ((("key", "a,b=%c"),), "/v1/traces")
    assert (other.destination.headers, other.headers_command()) == ((), [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('exlude = ["/a"]', "did you mean 'exclude'"),
        ('exclude = ["work"]', r"exclude\[0\]: expected a full path"),
        ('exclude = "/a"', "exclude: Expected `array`"),
        ('[resource]\nexclude = ["/a"]', r"exclude stands under \[resource\]"),
        ('content = "all"', "content: expected one of none, commands, conversation, full"),
        ('\nendpoint = "a', "end of document|line 2"),
        ('redact = ["("]', "not a regular expression"),
        ('protocol = "udp"', "protocol: expected one of"),
        ("version = 2", "version"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, text, message):
    settings = Settings(configure(tmp_path, text), environ={})
    with pytest.raises(SettingError, match=f"config.toml: .*({message})"):
        _ = settings.options, settings.destination


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "c.toml").write_bytes('content = "none"\r\n'.encode("utf-8-sig"))
    assert Settings(tmp_path / "c.toml", environ={}).options.content == "none"


@pytest.mark.parametrize(("encoding", "line"), [("utf-16", 1), ("cp1252", 2)])
def test_another_encoding_is_refused(tmp_path, encoding, line):
    (tmp_path / "c.toml").write_bytes('content = "none"\nexclude = ["/café"]\n'.encode(encoding))
    with pytest.raises(SettingError, match=f"c.toml: line {line}: not UTF-8"):
        _ = Settings(tmp_path / "c.toml", environ={}).options


def test_a_named_file_that_is_missing_stops_the_command(tmp_path):
    done = run(
        tmp_path, "replay", "--sample", "-o", "-", env={"OTELBRIDGE_CONFIG": str(tmp_path / "no.toml")}
    )
    assert (done.returncode, done.stdout) == (2, "") and "no.toml: No such file" in done.stderr


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("/work/shop", True),
        ("/work/shop/", True),
        ("/workshop", False),
        ("/work/hr", False),
        ("/work/HR/pay", False),
        ("/work/shop/../hr", False),
        ("/work/hra", True),
        ("/work/a/secret-x/b", False),
        ("/work/[old]", False),
        ("C:\\Work\\shop", True),
        ("", False),
    ],
)
def test_projects(folder, allowed):
    projects = Projects(["/work", "c:/work"], ["/work/hr/", "*/secret-*", "/work/[old]"])
    assert projects.allows_folder(folder) is allowed


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_a_link_does_not_lead_around_an_exclusion(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    real, link = str(tmp_path / "real"), str(tmp_path / "link")
    assert not Projects((), [real], follow_links).allows_folder(link)
    assert not Projects((), [link], follow_links).allows_folder(real)


def test_replay_obeys_the_file(tmp_path):
    configure(
        tmp_path,
        'exclude = ["/home/dev/hr"]\nredact = ["ACME-\\\\d+"]\n'
        "home_relative_paths = true\nidentify_user = true",
    )
    session(tmp_path / "in")
    left_out = session(tmp_path / "in", "/home/dev/hr/pay", session="7c1d52be-93f4-4a07-8d1e-2b7a40c5e913")
    done = run(tmp_path, "replay", tmp_path / "in", "-o", "-", "--content", "full", env={"USER": "dev"})
    assert "1 session left out" in done.stderr and "cat ~/shop/[REDACTED].txt" in done.stdout
    assert not [text for text in ("hr/pay", "7c1d52be", "ACME-", "/home/dev") if text in done.stdout]
    assert '"user.name"' in done.stdout
    done = run(tmp_path, "replay", left_out, "-o", "-")
    assert (done.returncode, done.stdout) == (1, "")


def test_nobody_is_named_by_default(tmp_path):
    assert Settings(configure(tmp_path, ""), environ={}).resource == {}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("cp /home/ann/a '/Users/bo/b' /srv/me/c /srv/meat", "cp ~/a '~/b' ~/c /srv/meat"),
        (r"C:\Users\Ann\a and C:\\Users\\Ann\\b", r"~\a and ~\\b"),
        ("https://example.com/home/page /var/home/x", "https://example.com/home/page /var/home/x"),
    ],
)
def test_home_relative_paths(text, shown):
    assert HomeRelative([], "/srv/me").redact(text) == shown


def with_command(tmp_path, backend, program):
    command = json.dumps([sys.executable, "-c", program, str(tmp_path / "runs")])
    text = f'endpoint = "{backend.endpoint}"\nheaders_command = {command}'
    return Settings(configure(tmp_path, text), environ={}).open_exporter()


def test_credentials_are_refreshed_when_they_are_refused(tmp_path):
    program = "import sys; f = open(sys.argv[1], 'a'); f.write('x'); print('{\"key\": \"%d\"}' % f.tell())"
    with receiver("http/protobuf", [Reply(), Reply(), Reply("unauthenticated")]) as backend:
        with with_command(tmp_path, backend, program) as exporter:
            assert [exporter.send(batch_of("a")).accepted for _ in range(3)] == [1, 1, 1]
        assert [request.headers["key"] for request in backend.requests] == ["1", "1", "1", "2"]


@pytest.mark.parametrize(
    "program", ["print('hunter2'); exit(3)", "print('hunter2')", "print('{hunter2')", ""]
)
def test_a_failing_command_is_reported_without_its_output(tmp_path, program):
    with receiver("http/protobuf") as backend, pytest.raises(Exception, match="headers_command") as raised:
        with_command(tmp_path, backend, program).send(batch_of("a"))
    assert "hunter2" not in str(raised.value) and not backend.requests
