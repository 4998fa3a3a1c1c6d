"""Programs that run another command."""

from __future__ import annotations

from collections.abc import Callable
from itertools import takewhile

from otelbridge.effects.shell.call import Call
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.program import LOOKS, Program, table
from otelbridge.effects.shell.programs.clouds import PYPI
from otelbridge.effects.shell.programs.servers import listen_if_serving
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN
from otelbridge.effects.shell.words import unescape

_OTHER_TESTS = frozenset({
    "-o", "-or", "-not", "!", "-path", "-ipath", "-regex", "-prune", "-maxdepth", "-mtime", "-mmin", "-atime",
    "-ctime", "-newer", "-size", "-empty", "-user", "-perm",
})  # fmt: skip


def run_operands(call: Call) -> None:
    """Run what follows any `NAME=value` operands."""
    operands = call.operands
    count = next((n for n, operand in enumerate(operands) if "=" not in operand), len(operands))
    if count:
        call.environment = call.environment | dict(operand.split("=", 1) for operand in operands[:count])
    call.run(operands[count:])


def _env(call: Call) -> None:
    run_operands(call) if call.operands else call.prints_environment()


def _as_another_user(call: Call) -> None:
    only_asks = call.has("-l", "--list", "-V") or (call.has("-k", "-K") and not call.operands)
    if call.name == "sudo" and only_asks:
        return
    call.risk("privilege", call.name)
    if call.name == "sudoedit" or call.has("-e"):
        call.write(*call.operands)
    elif call.name == "su" or call.has("-c", "--command"):
        _script_option(call)
    elif call.operands:
        run_operands(call)
    else:
        call.execute("-")


def _apple_script(call: Call) -> None:
    if any("with administrator privileges" in argument for argument in call.arguments):
        call.risk("privilege", call.name)


def wrapper(values: str = "", rule: Callable[[Call], None] = run_operands, enters: str = "") -> Program:
    """A row for a program whose operands are a command."""
    return Program(Kind.WRAPS, rule, values, enters=enters, options_first=True)


def run_package(call: Call) -> None:
    """As `npx name@version`."""
    if call.has("-c", "--call"):
        call.run_script(call.value("-c", "--call"))
    elif call.operands:
        package, *arguments = call.operands
        call.run([package[:1] + package[1:].partition("@")[0].partition("==")[0], *arguments])


def _after_one_operand(call: Call) -> None:
    rest = call.operands[1:]
    if rest[:1] == ["-c"]:
        call.run_script(" ".join(rest[1:]))
    else:
        call.run(rest[1:] if rest[:1] == ["--"] else rest)


def _as_named_user(call: Call) -> None:
    call.risk("privilege", call.name)
    _after_one_operand(call)


def _rtk(call: Call) -> None:
    """It shortens another command's output."""
    name, *arguments = call.operands or [""]
    if name:
        call.run(
            arguments if name in ("proxy", "err", "test") else ["cat" if name == "read" else name, *arguments]
        )


def _after_dashes(call: Call) -> None:
    if "--" in call.arguments:
        call.run(call.arguments[call.arguments.index("--") + 1 :])
    else:
        call.kind = Kind.OPAQUE
        listen_if_serving(call)


def _shell(call: Call) -> None:
    if call.has("-c") and call.operands:
        call.run_script(call.operands[0], call.operands[2:])
    elif call.has("-n"):
        call.kind = Kind.CHANGES  # a syntax check, whose complaints are failures
        call.read(*call.operands[:1])
    elif (call.has("-s") or not call.operands) and call.stdin != UNKNOWN:
        call.execute("-")
        call.run_script(call.stdin, call.operands)
    else:
        call.kind = Kind.OPAQUE
        call.execute("-" if call.has("-s") or not call.operands else call.operands[0])


def _script_option(call: Call) -> None:
    if script := call.value("-c", "--command", "--run"):
        call.run_script(script)
    else:
        call.kind = Kind.OPAQUE


def _watch(call: Call) -> None:
    call.run_script(" ".join(call.operands))


def _xargs(call: Call) -> None:
    text = call.stdin.replace(PATTERN, "")
    is_known = not any(mark in text for mark in ("'", '"', "\\")) and not call.has("-d", "-a")
    placeholder = call.value("-I", "--replace", "-J") or ("{}" if call.has("-i", "--replace") else "")
    items = (call.stdin.splitlines() if placeholder else call.stdin.split()) if is_known else [UNKNOWN]
    command, call.stdin, call.piped = call.operands or ["echo"], UNKNOWN, None
    if placeholder:
        for item in items:
            call.run([word.replace(placeholder, item) for word in command])
    else:
        call.run([*command, *(items if not call.has("-n", "-L") else [UNKNOWN])])


def _found(arguments: list[str]) -> str:
    """A pattern for what `find` finds. Where more than a name narrows that, only its ends are known."""
    folders = list(takewhile(lambda word: word[:1] not in "-(!", arguments)) or ["."]
    tests = [word for word in arguments if word in _OTHER_TESTS or word in ("-name", "-iname")]
    is_named = "-name" in arguments[:-1] and not {"-o", "-or", "-not", "!"}.intersection(tests)
    name = arguments[arguments.index("-name") + 1] if is_named else "*"
    between = "**" if tests in ([], ["-name"]) and len(folders) == 1 else UNKNOWN
    return f"{folders[0]}/{between}/{name}{PATTERN}"


def _find(call: Call) -> None:
    words, found = iter(call.arguments), _found(call.arguments)
    for word in words:
        if word == "-delete":
            call.kind = Kind.CHANGES
            call.delete_trees(found) if found.endswith(f"/**/*{PATTERN}") else call.delete(found)
        elif word in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            call.write(next(words, ""))
        elif word in ("-exec", "-execdir", "-ok", "-okdir"):
            call.folder = UNKNOWN if word.endswith("dir") else call.folder
            command = iter(lambda: next(words, ";").replace("{}", found), ";")
            call.run([argument for argument in command if argument != "+"])
    call.output = found + "\n"


def _fd(call: Call) -> None:
    if call.has("-x", "-X", "--exec", "--exec-batch"):
        call.kind = Kind.OPAQUE


def _detach(call: Call) -> None:
    call.line.background |= call.has("-f", "--fork", "-d", "-dm")
    run_operands(call)


def _after_option(*options: str) -> Program:
    """As `nix develop -c COMMAND...`."""

    def rule(call: Call) -> None:
        index = next((n for n, argument in enumerate(call.arguments) if argument in options), None)
        if index is None:
            call.kind = Kind.OPAQUE
        else:
            call.run(call.arguments[index + 1 :])

    return Program(Kind.WRAPS, rule, options_first=True)


def _script_or_command(call: Call) -> None:
    """One operand is a line for a shell, and several are a program and its arguments."""
    call.run_script(call.operands[0]) if len(call.operands) == 1 else call.run(call.operands)


def _in_terminal(call: Call) -> None:
    call.line.background = True
    _script_or_command(call)


def _send_keys(call: Call) -> None:
    """The shell that receives them may be anywhere."""
    keys = ("\n" if key in ("Enter", "C-m") else "" if key[:2] == "C-" else key for key in call.operands)
    call.attempts += call.line.attempts_of("".join(keys), UNKNOWN)


def _screen(call: Call) -> None:
    if call.has("-X") and call.operands[:1] == ["stuff"]:
        call.attempts += call.line.attempts_of(unescape(" ".join(call.operands[1:])), UNKNOWN)
    elif not call.has("-X", "-r", "-x", "-l"):
        _in_terminal(call)


def _runner(values: str = "") -> Program:
    return Program(subcommands=table({"run exec": wrapper(values), "publish": PYPI}))


NPX = wrapper("-p --package -c --call -w --workspace", run_package)

ROWS = {
    "sudo sudoedit doas pkexec run0 gsudo runas": wrapper(
        "-u -g -h -p -C -r -t -T -U --user --group --prompt", _as_another_user, enters="-D --chdir"
    ),
    "su runuser": Program(Kind.WRAPS, _as_another_user, "-c --command -s -u -g"),
    "gosu su-exec": wrapper(rule=_as_named_user),
    "osascript": Program(rule=_apple_script),
    "rtk": wrapper(rule=_rtk),
    "env cross-env": wrapper("-u --unset -S", _env, enters="-C --chdir"),
    "nohup unbuffer chronic rlwrap torsocks proxychains4": wrapper(),
    "setsid": wrapper(rule=_detach),
    "nice ionice": wrapper("-n -c -p --adjustment"),
    "stdbuf": wrapper("-i -o -e"),
    "caffeinate": wrapper("-t -w"),
    "xvfb-run": wrapper("-s -n -e -f --server-args"),
    "time": Program(Kind.WRAPS, run_operands, "-f --format", writes="-o --output", options_first=True),
    "strace ltrace": Program(Kind.WRAPS, run_operands, "-e -p -s -P -E -u", writes="-o", options_first=True),
    "valgrind": Program(Kind.WRAPS, run_operands, writes="--log-file", options_first=True),
    "timeout gtimeout": wrapper("-s -k --signal --kill-after", _after_one_operand),
    "flock": wrapper("-w -E --timeout", _after_one_operand),
    "taskset chrt": wrapper(rule=_after_one_operand),
    "watch": wrapper("-n --interval", _watch),
    "xargs": Program(
        Kind.WRAPS,
        _xargs,
        "-I -J -n -P -L -d -s -E --max-args --max-procs --delimiter",
        reads="-a --arg-file",
        attached="-i --replace",
        options_first=True,
    ),
    "find": Program(Kind.LOOKS, _find, options_first=True, clusters=False),
    "fd fdfind": Program(Kind.LOOKS, _fd, "-e -t -E -d"),
    "bash sh zsh dash ksh ash fish": wrapper("-o -O --rcfile", _shell),
    "npx bunx pnpx": NPX,
    "uvx": wrapper("--from --with -p --python --index --index-url", run_package),
    "poetry pipenv pdm hatch rye pixi bundle rbenv pyenv asdf volta devbox railway": _runner(
        "-e --environment"
    ),
    "conda mamba micromamba": _runner("-n --name -p --prefix"),
    "pipx": Program(subcommands={"run": wrapper("--spec --python", run_package)}),
    "mise dotenv dotenvx doppler op infisical aws-vault chamber flox": Program(
        Kind.WRAPS, _after_dashes, options_first=True
    ),
    "direnv": Program(subcommands={"exec": wrapper(rule=_after_one_operand)}),
    "nix": _after_option("-c", "--command"),
    "nix-shell script": Program(Kind.WRAPS, _script_option, "-c --command --run"),
    "tmux": Program(
        values="-L -S -f",
        subcommands=table(
            {
                "new new-session new-window neww split-window splitw respawn-pane run-shell run": Program(
                    Kind.OPAQUE, _in_terminal, "-s -n -t -x -y -e -l -F", enters="-c", options_first=True
                ),
                "send-keys send": Program(rule=_send_keys, values="-t -N", options_first=True),
                "capture-pane ls list-sessions list-windows list-panes has-session": LOOKS,
            }
        ),
    ),
    "screen": Program(rule=_screen, values="-S -p -c -t", options_first=True),
    "sleep sync clear": Program(Kind.SETUP),
    "journalctl dmesg": LOOKS,
}
