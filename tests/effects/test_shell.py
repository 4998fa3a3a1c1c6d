import posixpath
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.effects.shell import read_command
from otelbridge.effects.shell.grammar import parse_bash
from otelbridge.effects.shell.heredocs import lift_heredocs
from otelbridge.effects.shell.plain import parse_plain
from otelbridge.effects.shell.programs import PROGRAMS

CWD = "/home/dev/app"
ACTIONS = {"r": "read", "w": "written", "d": "deleted", "p": "port", "c": "connection"}
LINES = Path(__file__).with_name("commands.txt").read_text(encoding="utf-8").splitlines()
LABELLED = [line.replace("␤", "\n").rpartition(" =>")[::2] for line in LINES if line and line[0] != "#"]


def labelled(labels):
    pairs = (label.split(":", 1) for label in shlex.split(labels))
    return {
        (ACTIONS[letter], posixpath.normpath(posixpath.join(CWD, target)) if letter in "rwd" else target)
        for letter, target in pairs
    }


def effects(command, exit_code=0, cwd=CWD):
    reading = read_command(command, cwd, exit_code)
    return {(effect.action, effect.target) for effect in reading.effects if effect.action != "process"}


def processes(command, exit_code=0):
    return [
        effect.target
        for effect in read_command(command, CWD, exit_code).effects
        if effect.action == "process"
    ]


@pytest.mark.parametrize(("command", "labels"), LABELLED)
def test_effects(command, labels):
    assert effects(command) == labelled(labels)


def test_both_parsers_agree():
    codes = [lift_heredocs(command).code for command, _ in LABELLED]
    flat = {code: syntax for code in codes if (syntax := parse_plain(code))}
    assert len(flat) > 150
    assert {code: parse_bash(code) for code in flat} == flat


@pytest.mark.parametrize(
    ("command", "exit_code", "labels"),
    [
        ("cat missing", 1, ""),
        ("rm locked", 1, ""),
        ("rm locked", None, ""),
        ("grep x a", 1, "r:a"),
        ("grep x a", 2, ""),
        ("diff a b", 1, "r:a r:b"),
        ("pytest > log", 1, "w:log"),
        ("cd sub && pytest > log", 1, "w:sub/log"),
        ("pytest && rm a", 1, ""),
        ("pytest && echo ok > done", 1, ""),
        ("cat missing && rm a", 1, ""),
        ("cd missing && echo x > a", 1, ""),
        ("test -f a && echo x > b", 1, ""),
        ("grep -q x a && rm a", 1, "r:a"),
        ("sed -i s/a/b/ a && pytest && git rm b", 1, "w:a"),
        ("cat > a <<E && python a\nx\nE", 1, "w:a"),
        ("rm a; cat missing", 1, "d:a"),
        ("set -e; touch a; make; rm b", 2, "w:a"),
        ("bash -c 'make && rm a'", 2, ""),
        ("cat a || cat b", 1, ""),
        ("cat a | python b.py", 1, "r:a"),
        ("make || exit 1; echo > a", 1, ""),
        ("cd b || exit 1; make > a", 1, "w:b/a"),
        ("exit 3; rm a", 3, ""),
        ("python -m http.server 81", 1, ""),
        ("timeout 2 python -m http.server 81", 124, "p:81/tcp"),
        ("curl -fo a https://x.test", 22, "c:x.test:443"),
        ("curl https://x.test", 127, ""),
    ],
)
def test_the_exit_code_rules_steps_out(command, exit_code, labels):
    assert effects(command, exit_code) == labelled(labels)


def test_processes_leave_out_builtins_and_programs_that_never_started():
    command = "cd x && sudo /usr/bin/make -j2 | tail; echo $(date); ./run.sh; $TOOL"
    assert processes(command) == ["make", "sudo", "tail", "date", "run.sh"]
    assert processes("nosuch", 127) == []
    assert processes("make && ./app", 2) == ["make"]


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("cd x && uv run pytest -q | tail", "pytest"),
        ("A=1 timeout 5 .venv/bin/python -m pytest", "pytest"),
        ("python3 -m my.private.module", "python3"),
        ("source .venv/bin/activate && mypy .", "mypy"),
        ("bash -lc 'git status | head'", "git"),
        ("cat a | grep b | wc -l", "cat"),
        ("cat a | python3 -c pass", "python3"),
        ("echo '{}' | jq .", "jq"),
        ("sleep 2; curl localhost:80", "curl"),
        ('git commit -m "$(cat msg)"', "git"),
        ("echo hi > a", "echo"),
        ("npx -y tsc@5", "tsc"),
        ("terragrunt plan", "terragrunt"),
        ("./scripts/customer-4711.sh", ""),
        ("/tmp/build8f3a/a", ""),
        ("Zk3v9QpLm2Xw8RtY", ""),
        ("$TOOL run", ""),
        ("git commit -m 'open", "git"),
        ("", ""),
    ],
)
def test_program(command, program):
    assert {read_command(command, CWD, code).program for code in (0, 1, None)} == {program}


@pytest.mark.parametrize(
    ("command", "display"),
    [
        ("cat > a <<'EOF'\nBODY\nEOF\nls", "cat > a <<'EOF'\nEOF\nls"),
        ("cat <<A <<-\\B\nBODY\nA\n\tBODY\n\tB\n", "cat <<A <<-\\B\nA\n\tB\n"),
        ("cat <<EOF\r\nBODY\r\nEOF\r\nls", "cat <<EOF\r\nEOF\r\nls"),
        ("cat << end\nBODY\n end\nBODY never closed", "cat << end\n"),
        ('git commit -m "$(cat <<"E"\nBODY\'s )\nE\n)"', 'git commit -m "$(cat <<"E"\nE\n)"'),
        ("x=$(cat <<E\nBODY\nE)\nls", "x=$(cat <<E\nE)\nls"),
        ("ssh h 'cat > a <<END\nBODY\nEND'", "ssh h 'cat > a <<END\nEND'"),
        (shlex.join(["sh", "-c", "cat <<'PY'\nBODY\nPY"]), shlex.join(["sh", "-c", "cat <<'PY'\nPY"])),
        ("echo it's; cat <<EOF\nBODY's\nEOF", "echo it's; cat <<EOF\nEOF"),
        ("if (( cat <<EOF\nBODY\nEOF", "if (( cat <<EOF\n…"),
        (
            "apply_patch '*** Begin Patch\n+BODY\n*** End Patch'",
            "apply_patch '*** Begin Patch\n*** End Patch'",
        ),
    ],
)
def test_display_drops_bodies(command, display):
    assert read_command(command, CWD).display == display


@pytest.mark.parametrize(
    "command",
    [
        "echo $((1 << n))\nls",
        "python -c 'x = 1 << BITS\nprint(x)'",
        "cat <<< a\nls",
        "ls # <<E\nls",
        " ls  \n",
    ],
)
def test_display_is_otherwise_whole(command):
    assert read_command(command, CWD).display == command


def test_a_huge_body_costs_nothing():
    reading = read_command("cat > a <<'E'\n" + "x\n" * 2_000_000 + "E", CWD)
    assert (reading.display, reading.incomplete) == ("cat > a <<'E'\nE", False)
    assert ("written", f"{CWD}/a") in {(effect.action, effect.target) for effect in reading.effects}


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("cd a && cat b | grep c 2>/dev/null", "only_reads"),
        ("git log -3; git branch -a; ls", "only_reads"),
        ("rg x src", "only_reads"),
        ("cat $F", "only_reads"),
        ("cat a > b", ""),
        ("sed -i s/a/b/ a", ""),
        ("git branch -D old", ""),
        ("find . -delete", ""),
        ("find . -mtime +3 -delete", "incomplete"),
        ("rm $F", "incomplete"),
        ("git add -A && git commit -m x && git push && gh pr create --fill", ""),
        ("git pull", "incomplete"),
        ("gh api repos/a/b/pulls", "only_reads"),
        ("go vet ./... && go build ./... && mypy . && ruff check . && tsc --noEmit", ""),
        ("ruff format --check", ""),
        ("ruff format", "incomplete"),
        ("ruff check --fix src", "incomplete"),
        ("pytest | tail", "incomplete"),
        ("cat 'open", "incomplete"),
        ("npm start &", "incomplete background"),
        ("make & wait", "incomplete"),
        ("docker run -d redis", "incomplete background"),
    ],
)
def test_flags(command, flags):
    reading = read_command(command, CWD)
    assert [
        name for name in ("only_reads", "incomplete", "background") if getattr(reading, name)
    ] == flags.split()


@pytest.mark.parametrize(
    ("cwd", "command", "path"),
    [
        ("C:\\Users\\ann\\app", "cd src && cat ../a.py", "C:\\Users\\ann\\app\\a.py"),
        ("C:\\Users\\ann\\app", "cat ~/a", "C:\\Users\\ann\\a"),
        ("C:\\app", "Get-Content -TotalCount 5 src\\a.py", "C:\\app\\src\\a.py"),
        ("C:\\app", "cat /d/x/a", "D:\\x\\a"),
        ("", "cd src && cat src/a", "src/src/a"),
        ("/srv", "cat ~/a b", "/srv/b"),
    ],
)
def test_other_working_folders(cwd, command, path):
    assert effects(command, cwd=cwd) == {("read", path)}


HOSTILE = {
    "long": "cat " + "a " * 500_000,
    "substitutions": "echo " + "$(" * 900 + "x" + ")" * 900,
    "open brackets": "a=(" * 20_000,
    "wrappers": "sudo " * 5000 + "ls",
    "modules": "python -m " * 3000 + "x",
    "recursion": "f() { f; f; }; f",
    "loops": "for a in {1..200}; do " * 5 + "ls" + "; done" * 5,
    "doubling": "a=xx; " + "a=$a$a; " * 200 + "rm $a",
    "braces": "rm " + "{a,b}" * 500,
    "eval": "e='eval $e'; eval $e",
    "openers": "cat <<A " * 100_000,
    "python nesting": "python -c 'open(" + "(" * 5000 + "'",
    "python loops": "python -c 'a=[1,2,3,4,5,6,7,8,9]\n"
    + "".join(f"{' ' * n}for b in a:\n" for n in range(15))
    + " " * 15
    + "open(c)'",
}


@pytest.mark.parametrize("name", HOSTILE)
def test_past_a_limit_only_the_effects_are_lost(name):
    reading = read_command(HOSTILE[name] + "\ncat <<Z\nBODY\nZ", CWD)
    assert reading.incomplete
    assert "BODY" not in reading.display


SYNTAX = [
    *"\"'`$(){}[]<>|&;\n\\#*~=-!\0\ue000\udcff²é",
    "<<E",
    "\nE\n",
    "$(",
    "${a",
    "&&",
    "for a in",
    "do",
    "done",
]
SYNTAX += ["if", "then", "fi", "case", "esac", "a=", "f()", "0", "1..3"]
ARGUMENTS = [
    "",
    "-",
    "--",
    "a.py",
    "h:80",
    "@",
    ":",
    "²",
    "$X",
    "run",
    "cp",
    "http://",
    "-i",
    "-c",
    "-m",
    "-p",
    "-l",
]


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*SYNTAX, " ", " ", " ", "cat", "cd"])), st.sampled_from([0, 1, None]))
def test_no_syntax_crashes(pieces, exit_code):
    reading = read_command("".join(pieces), CWD, exit_code)
    assert all(effect.target and "\0" not in effect.target for effect in reading.effects)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(ARGUMENTS), max_size=5))
def test_no_arguments_crash(arguments):
    words = " ".join(argument or "''" for argument in arguments)
    for name, program in PROGRAMS.items():
        for subcommand in ["", *(program.subcommands or ())]:
            reading = read_command(f"{name} {subcommand} {words}", CWD)
            assert all(effect.target and "\0" not in effect.target for effect in reading.effects)


def test_flat_commands_do_not_load_the_grammar():
    code = (
        "import sys; from otelbridge.effects.shell import read_command as read;"
        "read('cd a && cat \"$B\" 2>&1 | tail', '/'); print('tree_sitter' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
