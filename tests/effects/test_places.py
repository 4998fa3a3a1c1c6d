"""Paths, hosts, repositories and patches."""

import pytest

from otelbridge.effects.network import connection_of
from otelbridge.effects.patches import patch_effects
from otelbridge.effects.paths import home_of, is_within, path_key, resolve
from otelbridge.effects.repository import repository_key


@pytest.mark.parametrize(
    ("cwd", "path", "resolved"),
    [
        ("/a/b/", "./c//d/", "/a/b/c/d"),
        ("/a/b", "../../../c", "/c"),
        ("/", "c", "/c"),
        ("/a", "b\\c", "/a/b\\c"),
        ("", "./a/b", "a/b"),
        ("-x/y", "-x/y/a", "-x/y/a"),
        ("-x/y", "a", "-x/y/a"),
        ("c:\\a", "b/../c", "C:\\a\\c"),
        ("C:/a", "d:/b", "D:\\b"),
        ("C:\\a", "/c/b", "C:\\b"),
        ("C:\\a", "/tmp/b", "/tmp/b"),
        ("\\\\host\\share\\a", "b", "\\\\host\\share\\a\\b"),
        ("/a", "", ""),
    ],
)
def test_resolve(cwd, path, resolved):
    assert resolve(cwd, path) == resolved


@pytest.mark.parametrize(
    ("one", "other", "cwd", "is_same"),
    [
        ("\\\\?\\C:\\Work\\a", "c:/work/A/", "", True),
        ("//?/C:/Work", "C:\\work", "", True),
        ("\\\\?\\UNC\\host\\share\\a", "\\\\HOST\\share\\a", "", True),
        ("/mnt/d/Work", "/mnt/d/work", "", True),
        ("/mnt/d/Work", "D:\\work", "", True),
        ("/d/Work", "D:\\work", "C:\\a", True),
        ("\\\\wsl.localhost\\Ubuntu\\home\\dev\\A", "/home/dev/A", "", True),
        ("/Users/Ann/Cafe\u0301", "/Users/ann/caf\u00e9", "", True),
        ("/private/tmp/A", "/tmp/a", "/Users/ann/app", True),
        ("/System/Volumes/Data/Users/ann", "/Users/ann", "", True),
        ("/home/dev/Work", "/home/dev/work", "/home/dev", False),
        ("/mnt/data/Work", "/mnt/data/work", "", False),
        ("C:\\a", "D:\\a", "", False),
    ],
)
def test_two_spellings_are_one_path_if_their_system_says_so(one, other, cwd, is_same):
    assert (path_key(one, cwd) == path_key(other, cwd)) is is_same
    assert is_within(f"{one}/below", other, cwd) is is_same
    assert not is_within(f"{one.rstrip('/')}2", other, cwd)


def test_home_of():
    homes = ["/home/dev", "/Users/ann", "/root", "C:\\Users\\ann"]
    assert [home_of(resolve(home, "app")) for home in homes] == [home_of(home) for home in homes] == homes
    assert {home_of(cwd) for cwd in ("", "/home", "/rootfs/a", "/srv/home/a")} == {""}


@pytest.mark.parametrize(
    ("url", "connection"),
    [
        ("https://API.example.test/a?b=c@d", "api.example.test:443"),
        ("http://me:p@ss@h:81#x", "h:81"),
        ("postgresql+asyncpg://h/db", "h:5432"),
        ("git+ssh://git@h/a", "h:22"),
        ("ws://[::1]/", "[::1]:80"),
        ("odd://h:9", "h:9"),
        ("odd://h", None),
        ("https://me:pa/ss@h", None),
        ("http://h:99999", None),
        ("file:///a", None),
        ("example.test", None),
    ],
)
def test_connection_of(url, connection):
    assert connection_of(url) == connection


@pytest.mark.parametrize(
    ("cwd", "git_root", "key"),
    [
        ("/r/app/src", "/r/app", "/r/app"),
        ("/r/app/src", None, "/r/app/src"),
        ("/r/app/.claude/worktrees/w/src", None, "/r/app"),
        ("/r/app/.claude/worktrees/w/src", "/r/app/.claude/worktrees/w", "/r/app"),
        (
            "/r/app/.claude/worktrees/w/t/own/src",
            "/r/app/.claude/worktrees/w/t/own",
            "/r/app/.claude/worktrees/w/t/own",
        ),
        ("/r/app-worktrees/w", None, "/r/app"),
        ("/r/app__worktrees/w", None, "/r/app"),
        ("/r/app/.worktrees/w", "/r/app/.worktrees/w", "/r/app"),
        ("/r/app-worktrees/w/.claude/worktrees/v", None, "/r/app"),
        ("/r/app-worktrees/w/.claude/worktrees/v", "/r/app-worktrees/w/.claude/worktrees/v", "/r/app"),
        ("C:\\r\\app\\.claude\\worktrees\\w", None, "C:\\r\\app"),
        ("/h/.codex/worktrees/4f2a/app/src", None, "/h/.codex/worktrees/app"),
        (
            "/h/.codex/worktrees/4f2a/app/own",
            "/h/.codex/worktrees/4f2a/app/own",
            "/h/.codex/worktrees/4f2a/app/own",
        ),
        ("", None, ""),
    ],
)
def test_repository_key(cwd, git_root, key):
    assert repository_key(cwd, git_root) == key


def changes(text):
    return [f"{effect.action} {effect.target}" for effect in patch_effects(text)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_codex_patch(newline):
    lines = ["*** Begin Patch", "*** Add File: a b.md", "+*** Delete File: quoted", "*** Update File: c"]
    lines += ["*** Move to: d", "@@", "-x", "*** Delete File: e", "*** End Patch"]
    assert changes(newline.join(lines)) == ["written a b.md", "deleted c", "written d", "deleted e"]


def test_unified_diff():
    diff = r"""diff --git a/q.sql b/q.sql
--- a/q.sql
+++ b/q.sql
@@ -1,2 +1,2 @@
--- a comment
+++ not a header
 select 1
diff --git a/old b/new
rename from old
rename to new
diff --git a/empty b/empty
new file mode 100644
--- "a/caf\303\251"
+++ /dev/null
@@ -1 +0,0 @@
-x
"""
    assert changes(diff) == ["written q.sql", "deleted old", "written new", "written empty", "deleted café"]
    assert changes("no patch\n+++ here") == []
