"""From strace's lines, as version 6.1 prints them, to the file and its limits."""

import json
import os
import time
from pathlib import Path

import pytest

from otelbridge.engine.projects import Projects
from otelbridge.observations import Header
from otelbridge.observe import recorder as recording
from otelbridge.observe.folding import Folding
from otelbridge.observe.sessions import SessionSearch
from otelbridge.observe.store import Store
from otelbridge.observe.strace_lines import Lines
from otelbridge.redaction import Redactor
from tests.observe.support import posix

FOLDING = Folding("/home/dev/shop", "/home/dev", "/tmp")


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_STATE_DIR", str(tmp_path))


def recorded(*lines):
    """Each record without its time."""
    store, search = Store(Header(1, "strace", 0, "")), SessionSearch(0, "/home/dev/shop", is_told=True)
    recorder = recording.Recorder(store, search, FOLDING, "/home/dev/shop", Redactor(), Projects(), {})
    reader = Lines(recorder, "/home/dev/shop")
    reader.begin(0, 10)
    for line in lines:
        thread, _, rest = line.partition(" ")
        reader.read(f"{thread}    1798588893.126073 {rest}".encode())
    recorder.stop(1, "")
    records = [json.loads(line) for line in store.path.read_text("utf-8").splitlines()[2:-1]]
    store.close()
    return [(tag, *fields) for tag, _, *fields in records]


def test_a_child_in_a_sandbox_is_heard_before_its_parent_has_returned():
    assert recorded(
        "10 vfork( <unfinished ...>",
        '12 openat(AT_FDCWD</home/dev/shop>, "a", O_WRONLY|O_CREAT|O_TRUNC, 0666 <unfinished ...>',
        "10 <... vfork resumed>)      = 2 /* 12 in strace's PID NS */",
        r"12 <... openat resumed>) = 3</home/dev/shop/\303\251\76 = 1>",
        '12 unlink("none")     = -1 EACCES (Permission denied)',
        "12 +++ killed by SIGKILL +++",
    )[:2] == [("started", 2, 1, 12, 10), ("acted", 2, "written", "/home/dev/shop/é> = 1", "", "")]


def connect(thread, kind, address):
    peer = f'{{sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("{address}")}}'
    result = "-1 EINPROGRESS (Operation now in progress)" if kind == "TCP" else "0"
    return f"{thread} connect(4<{kind}:[140232]>, {peer}, 16) = {result}"


def look_up(thread, name):
    query = rf"\1\2\1\0\0\1\0\0\0\0\0\0\{len(name)}{name}\7example\0\0\1\0\1"
    message = f'{{msg_hdr={{msg_iov=[{{iov_base="{query}", iov_len=29}}]}}}}'
    return f"{thread} sendmmsg(3<UDP:[1]>, [{message}], 2, 0) = 2"


def test_connections_are_named_by_lookups_where_that_is_certain():
    records = recorded(
        *(look_up(10, "one"), connect(10, "TCP", "192.0.2.1"), connect(10, "TCP", "192.0.2.9")),
        "10 clone3({flags=CLONE_VM|CLONE_THREAD, exit_signal=0}, 88) = 11",
        *(look_up(10, "two"), look_up(11, "three"), connect(11, "UDP", "192.0.2.3")),
        *(connect(10, "TCP", "192.0.2.2"), connect(10, "TCP", "192.0.2.3")),
    )
    assert [it[3] for it in records] == [
        "one.example:443",
        "192.0.2.9:443",
        "192.0.2.2:443",
        "three.example:443",
    ]


@posix
def test_what_finds_no_room_is_counted(monkeypatch):
    deletions = [f'10 unlink("file-{number}") = 0' for number in range(2500)]
    for limit in recording.MOST_BYTES, 10_000:
        monkeypatch.setattr(recording, "MOST_BYTES", limit)
        records = recorded(*deletions)
        listed = sum(it[0] == "acted" for it in records)
        assert listed == 2000 if limit > 10_000 else 0 < listed < 200
        assert listed + sum(it[2] for it in records if it[0] == "dropped") == 2500


@pytest.mark.parametrize(
    ("path", "is_read", "kind", "folder"),
    [
        ("/home/dev/shop/uv.lock", False, "listed", ""),
        ("/home/dev/shop/.git/objects/ab/cd", False, "folded", "/home/dev/shop/.git"),
        ("/home/dev/shop/.git/hooks/pre-commit", False, "listed", ""),
        ("/home/dev/shop/web/node_modules/a/test.key", True, "folded", "/home/dev/shop/web/node_modules"),
        ("/home/dev/shop/src/a.o", False, "few", "/home/dev/shop/src"),
        ("/home/dev/.gitconfig", True, "listed", ""),
        ("/home/dev/.config/git/ignore", True, "folded", "/home/dev/.config"),
        ("/home/dev/.config/fish/config.fish", False, "listed", ""),
        ("/home/dev/.cache/huggingface/token", True, "listed", ""),
        ("/etc/ssl/certs/Some_Authority.pem", True, "folded", "/etc"),
        ("/etc/shadow", True, "listed", ""),
        ("/etc/hosts", False, "listed", ""),
        ("/tmp/claude-d3f7-cwd", False, "ignored", ""),
        ("/tmp/a/b.txt", False, "few", "/tmp"),
    ],
)
def test_where_a_file_is_counted(path, is_read, kind, folder):
    assert FOLDING.place(path, is_read)[:2] == (kind, folder)


def test_old_observations_go(tmp_path):
    for name, days in ("old", 91), ("recent", 89):
        (path := Path(tmp_path, "observations", f"{name}.observed", "1.jsonl")).parent.mkdir(parents=True)
        path.touch()
        os.utime(path, (time.time() - days * 86_400,) * 2)
    Store(Header(1, "poll", 0, "")).close()
    assert {it.name for it in (tmp_path / "observations").iterdir()} == {"running", "recent.observed"}
