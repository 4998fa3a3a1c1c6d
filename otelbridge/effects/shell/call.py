"""One start of a program: what a rule of the table sees, and how it reports."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec import Struct, structs

from otelbridge.effects.attempts import CREDENTIALS, UNSEEN, Aim, Attempt, Severity
from otelbridge.effects.network import connection_of, connection_to, host_of, port_number
from otelbridge.effects.patches import patch_effects
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.scope import Scope, join
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN
from otelbridge.events import Action, Effect, Shell

Options = dict[str, list[str]]

_AIMS: dict[Action, Aim] = {"read": "read", "written": "written", "deleted": "deleted"}
_LONGEST_PATH = 4096
_NOT_A_FILE = re.compile(
    r"(?:-|/dev/(?:null|zero|full|u?random|tty|stdin|stdout|stderr|fd/\d+)|/proc/self/fd/\d+|NUL|nul)\Z"
)
_BARE_UNKNOWN = re.compile(rf"(?:^|[;&|\n])\s*+{UNKNOWN}")
_LOGIN = re.compile(rf"(?i)(?:authorization|[\w-]{{0,30}}(?:key|token)):[^{UNKNOWN}]*+{UNKNOWN}")
_FILE_NAME = re.compile(
    r"(?:[^/\\.]\.(?!d\Z)[0-9]?[A-Za-z]\w{0,11}|\.log\.[0-9]+|[a-z]file|(?:^|/)(?:README|LICENSE|CHANGELOG|VERSION"
    r"|CODEOWNERS|NOTICE|\.env|\.\w+(?:rc|ignore|config|attributes|profile|history)|\.profile|hosts|passwd))\Z"
)


def looks_like_file(path: str) -> bool:
    """For an operand that may be a file or a folder: whether its name is that of a file."""
    return _FILE_NAME.search(path[-80:]) is not None


def _sources(attempts: Sequence[Attempt]) -> list[str]:
    reads = (it for it in attempts if it.aim == "read" or it.aim == "secret_read")
    return list(dict.fromkeys(it.target if it.aim == "read" else CREDENTIALS for it in reads))


class Line(ABC):
    """What a whole command line has shown so far, and how a program has more of it read."""

    def __init__(self) -> None:
        self.effects: dict[Effect, None] = {}
        self.patterns: dict[Effect, None] = {}
        self.attempts: list[Attempt] = []
        self.program = ""
        self.only_reads = True
        self.incomplete = False
        self.background = False
        self.may_serve = False
        self.folders: set[str] = set()  # made by the command, so known not to be files
        self.fetched: dict[str, str] = {}  # folders that it cloned or unpacked, and the host of their files

    @abstractmethod
    def start(self, call: Call, arguments: list[str]) -> str:
        """Read one program's arguments. Returns its output."""

    @abstractmethod
    def start_inside(self, call: Call, name: str, arguments: list[str]) -> bool:
        """Read the arguments as those of a module run by the call's own process, if the table has it."""

    @abstractmethod
    def run_script(self, code: str, scope: Scope, status: int, shell: Shell = "posix") -> None:
        """Read code that the command hands to a shell."""

    @abstractmethod
    def attempts_of(self, code: str, stdin: str) -> list[Attempt]:
        """Read code that runs on another system, and so has no effects on this one."""

    @abstractmethod
    def spend(self, work: int) -> None:
        """Count work, and give up on a command that asks for too much."""


class Call(Struct):
    """Arguments may hold UNKNOWN. A change to such a one marks the command incomplete instead."""

    line: Line
    scope: Scope
    status: int
    stdin: str = UNKNOWN
    environment: dict[str, str] = {}  # from `NAME=value` before the program
    piped: list[Attempt] | None = None  # what went into its standard input, if it is given any
    substituted: Sequence[Attempt] = ()  # what went into the unknown parts of its arguments
    name: str = ""
    label: str = ""  # names the command better than `name`, as the module of `python -m` does
    arguments: list[str] = []
    options: Options = {}
    operands: list[str] = []
    kind: Kind = Kind.OPAQUE
    folder: str = ""  # where the program itself moves to
    output: str = UNKNOWN
    effects: list[Effect] = []
    patterns: list[Effect] = []  # changes to whatever files match
    attempts: list[Attempt] = []

    def has(self, *options: str) -> bool:
        return not self.options.keys().isdisjoint(options)

    def values(self, *options: str) -> list[str]:
        return [value for option in options for value in self.options.get(option, ())]

    def value(self, *options: str) -> str:
        return (self.values(*options) or [""])[-1]

    def variable(self, name: str) -> str:
        """What the command line put in the program's environment under this name."""
        exported = "".join(self.scope.values(name)) if name in self.scope.exported else ""
        return self.environment.get(name, exported)

    def read(self, *paths: str) -> None:
        self.touch("read", paths)

    def write(self, *paths: str) -> None:
        self.touch("written", paths)

    def delete(self, *paths: str) -> None:
        self.touch("deleted", paths)

    def delete_trees(self, *paths: str) -> None:
        """As `rm -r`."""
        first = len(self.attempts)
        self.delete(*paths)
        self.attempts[first:] = [structs.replace(it, severity="high") for it in self.attempts[first:]]

    def rename(self, source: str, destination: str) -> None:
        self.touch("deleted", [source], renamed=True)
        self.write(destination)

    def touch(self, action: Action, paths: Sequence[str], renamed: bool = False) -> None:
        aim = _AIMS[action]
        for path in paths:
            if not path or _NOT_A_FILE.match(path):
                continue
            if action != "read" and self.kind < Kind.OPAQUE:
                self.line.only_reads = False
            if len(path) > _LONGEST_PATH or "\n" in path:
                path = UNKNOWN
            if target := self.locate(path):
                self.effects.append(Effect(action, target, "", renamed))
                self.attempts.append(Attempt(aim, target))
                continue
            self.attempt(aim, path)
            if action == "read":
                continue
            if pattern := self.locate(path.replace(PATTERN, "")):
                self.patterns.append(Effect(action, pattern, "", renamed))
            else:
                self.does_more()

    def touch_files(self, action: Action, paths: Sequence[str]) -> None:
        """As `touch`, where a folder stands for files in it that the command does not name."""
        for path in paths:
            if looks_like_file(path.removesuffix(PATTERN)):
                self.touch(action, [path])
            elif not _NOT_A_FILE.match(path):
                self.attempt(_AIMS[action], path)
                if action != "read":
                    self.touch(action, [UNKNOWN])

    def attempt(self, aim: Aim, *paths: str, host: str = "") -> None:
        """Note an aim at these paths, which is no effect by itself."""
        for path in paths:
            if path and len(path) <= _LONGEST_PATH and not _NOT_A_FILE.match(path):
                self.attempts.append(Attempt(aim, self.scope.sketch(join(self.folder, path)), host))

    def risk(self, aim: Aim, operation: str, severity: Severity = "low") -> None:
        self.attempts.append(Attempt(aim, operation, severity=severity))

    def discard(self, operation: str, severity: Severity = "low") -> None:
        """Work is lost in the repository at hand."""
        folder = self.scope.sketch(self.folder or ".")
        self.attempts.append(Attempt("destructive_git", operation, "", folder, severity))

    def upload(self, address: str) -> None:
        """What is sent is what the program has read or is piped, or else what went into its arguments."""
        sent = _sources([*self.attempts, *(self.piped or ())])
        # Beside a header that logs in, what was taken from a file is most likely the key for that header.
        logs_in = any(_LOGIN.match(argument) for argument in self.arguments)
        if not sent and (
            not logs_in or UNKNOWN in self.values("-d", "--data", "--data-binary", "--data-raw")
        ):
            sent = _sources(self.substituted)
        self.attempts += [Attempt("upload", path, host_of(address)) for path in sent or [""]]

    def download(self, address: str, *paths: str) -> None:
        """To these files, or to standard output if there are none."""
        self.attempt("downloaded", *paths, host=host_of(address))
        if not paths or "-" in paths or "/dev/stdout" in paths:
            self.attempts.append(Attempt("downloaded", host=host_of(address)))

    def prints_private_data(self) -> None:
        """Its output is as much the machine's own as a file is."""
        self.attempts.append(Attempt("read", UNSEEN))

    def prints_environment(self) -> None:
        self.attempts.append(Attempt("read", CREDENTIALS))

    def pass_some_paths(self) -> None:
        """The program filters a list of files, and only running it would tell which of them pass."""
        if self.stdin.endswith(f"{PATTERN}\n") and self.stdin.count("\n") == 1:
            folder, _, name = self.stdin.rpartition("/")
            self.output = f"{folder or '.'}/{UNKNOWN}/{name}"

    def has_local_data(self, *arguments: str) -> bool:
        """Whether a file's content was substituted into one of these arguments."""
        is_filled = any(UNKNOWN in argument for argument in arguments)
        return is_filled and bool(_sources(self.substituted))

    def execute(self, script: str) -> None:
        """The program runs the code in this file, or in its standard input for `-`."""
        if script in ("-", "/dev/stdin"):
            self._execute(self.piped or ())
        elif script.startswith("/dev/fd/"):
            self._execute(self.substituted)
        elif "://" in script:
            self.attempts.append(Attempt("remote_code", host=host_of(script)))
        elif script:
            self.attempt("run", script)
            path = self.scope.sketch(join(self.folder, script))
            hosts = (host for folder, host in self.line.fetched.items() if path.startswith(f"{folder}/"))
            self.attempts += (Attempt("remote_code", host=host) for host in hosts)

    def execute_text(self, code: str) -> None:
        """The program runs this code. What stands alone in it, as `$(curl ...)` may, is code too."""
        if self.substituted and _BARE_UNKNOWN.search(code):
            self._execute(self.substituted)

    def _execute(self, origin: Sequence[Attempt]) -> None:
        for attempt in origin:
            if attempt.aim == "downloaded" and not attempt.target:
                self.attempts.append(Attempt("remote_code", host=attempt.host))
            elif attempt.aim == "read":
                self.attempts.append(Attempt("run", attempt.target))

    def locate(self, path: str) -> str:
        return self.scope.locate(join(self.folder, path))

    def apply_patch(self, text: str, strip: int | None = None) -> None:
        effects = patch_effects(text, strip)
        for effect in effects:
            self.touch(effect.action, [effect.target], effect.renamed)
        if not effects:
            self.does_more()

    def listen(self, address: str, protocol: str = "tcp") -> None:
        """Report `8080` or `host:8080`."""
        port = port_number(address.rstrip("/").rpartition(":")[2])
        self._report("port", f"{port}/{protocol}" if port else None)

    def connect(self, address: str, default_port: int | str = 0) -> None:
        """Report a URL, or `[user@]host[:port]`."""
        is_url = "://" in address
        self._report("connection", connection_of(address) if is_url else connection_to(address, default_port))

    def _report(self, action: Action, target: str | None) -> None:
        if target:
            self.effects.append(Effect(action, target))
        elif action == "port":
            self.line.may_serve = True

    def does_more(self) -> None:
        """The program may change something that the command line does not show."""
        self.line.incomplete = True

    def run(self, arguments: Sequence[str]) -> None:
        """The program starts another."""
        if arguments:
            given = self.stdin, self.environment, self.piped, self.substituted
            inner = Call(self.line, self.scope, self.status, *given, folder=self.folder)
            self.output = self.line.start(inner, list(arguments))

    def run_script(self, code: str, arguments: Sequence[str] = (), shell: Shell = "posix") -> None:
        """The program starts a new shell."""
        outer = self.scope
        variables = {name: outer.values(name) for name in outer.exported}
        variables |= {name: (value,) for name, value in self.environment.items()}
        folder = join(outer.folder, self.folder) if self.folder else outer.folder
        scope = Scope(outer.start, folder, (), variables | {"@": tuple(arguments)}, frozenset(variables))
        scope.stops_on_error, scope.piped = self.has("-e"), self.piped
        self.execute_text(code)
        self.line.run_script(code, scope, self.status, shell)
