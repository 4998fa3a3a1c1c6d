"""Follows a command line step by step, as far as it can be known without running it."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Sequence
from itertools import islice

from otelbridge.effects.attempts import Attempt
from otelbridge.effects.paths import base_name
from otelbridge.effects.shell import syntax
from otelbridge.effects.shell.call import Call, Line
from otelbridge.effects.shell.heredocs import HEREDOC, Heredoc, Source, lift_heredocs
from otelbridge.effects.shell.kinds import Kind
from otelbridge.effects.shell.operations import OPERATORS, note_operation
from otelbridge.effects.shell.plain import parse_plain
from otelbridge.effects.shell.program import OPAQUE
from otelbridge.effects.shell.programs import PROGRAMS, apply_program, find_program
from otelbridge.effects.shell.scope import Scope
from otelbridge.effects.shell.status import (
    NOT_STARTED,
    SKIPPED,
    believable_actions,
    last_step_run,
    share_failure,
)
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN, Command, Node, UnreadableError
from otelbridge.effects.shell.words import expand, expand_heredoc, expand_value
from otelbridge.events import Effect, Shell

_LONGEST_CODE = 65536  # here-documents apart
_MOST_WORK = 20_000  # about one for each step or word, however often loops and functions repeat it
_DEEPEST = 60
_MOST_PIECES, _LONGEST_PIECE = 5000, 4096

_CHANGES = ("written", "deleted")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\[[^\]]*+\]|\+)?=")
_PROCESS_NAME = re.compile(r"\w[\w.+-]{0,63}")
# A name like an installed program's. Scripts, paths and pasted keys would multiply span names.
_PUBLIC_NAME = re.compile(r"(?:(?:\S*/)?\.?s?bin/)?[a-z][a-z_+-]{0,23}[0-9]{0,3}")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]+)/([^/]+)")
_SUBSTITUTION = re.compile(r"(?<!\\)\$\(([^()]++)\)")
_PIECE = re.compile(r"""(?:[^'"\\;&()`\n]++|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.|(?<=[<>])&)++""", re.DOTALL)
_LEADING_SYNTAX = re.compile(r"^(?:\s*+(?:[{!|]|(?:if|then|elif|else|while|until|do)\b))++")
_VARIABLE = re.compile(r"\$\{?(\w+)")


def _parse(code: str, shell: Shell) -> Node:
    """The grammars take time to load, and many sessions need none."""
    if shell == "powershell":
        from otelbridge.effects.shell.windows.powershell import parse_powershell

        return parse_powershell(code)
    if len(code) > _LONGEST_CODE:
        raise UnreadableError
    if shell == "cmd":
        from otelbridge.effects.shell.windows.cmd import parse_cmd

        return parse_cmd(code)
    if (node := parse_plain(code)) is not None:
        return node
    from otelbridge.effects.shell.grammar import parse_bash

    return parse_bash(code)


class Walker(Line):
    """Gathers what one command line shows."""

    def __init__(self, culprit: str = "") -> None:
        """`culprit` is the program that is known to have failed, if any."""
        super().__init__()
        self._culprit = culprit
        self._heredocs: list[Heredoc] = []
        self._program_rank = -1
        self._is_aside = False  # in a substitution or a filter, which do not name the command
        self._work = self._depth = 0
        self.is_unreadable = False

    def follow(self, source: Source, cwd: str, status: int) -> None:
        """Read a whole command line."""
        try:
            self._run_source(source, Scope(cwd), status)
        except UnreadableError:
            self.is_unreadable, self.incomplete, self.only_reads = True, True, False
            first = "".join(source.code[:64].split()[:1])
            if not self.program and first.isalnum() and find_program(first) is not OPAQUE:
                self.program = first
            self._salvage_attempts(source, cwd)

    def _salvage_attempts(self, source: Source, cwd: str) -> None:
        """A risk must not hide behind syntax that we cannot read, so each piece is tried alone."""
        walker, scope = Walker(), Scope(cwd)
        for piece in islice(_PIECE.finditer(source.code), _MOST_PIECES):
            with contextlib.suppress(UnreadableError):
                walker._work = walker._depth = 0
                code = _LEADING_SYNTAX.sub("", piece[0][:_LONGEST_PIECE])
                if node := parse_plain(code) if source.shell == "posix" else _parse(code, source.shell):
                    walker._run(node, scope, SKIPPED)
                self._work += walker._work
            if walker._work > _MOST_WORK or self._work > 3 * _MOST_WORK:
                break
        self.attempts += walker.attempts

    def run_script(self, code: str, scope: Scope, status: int, shell: Shell = "posix") -> None:
        self._run_source(lift_heredocs(code, shell), scope, status)

    def attempts_of(self, code: str, stdin: str) -> list[Attempt]:
        walker, source = Walker(), lift_heredocs(code)
        walker._work, walker._depth = self._work, self._depth
        try:
            walker._run_source(source, Scope(""), SKIPPED, stdin)
        except UnreadableError:
            self._work = _MOST_WORK + 1 if walker._depth > _DEEPEST else walker._work
            self.spend(0)  # past a limit, the whole command is given up
            walker._salvage_attempts(source, "")
        self._work = walker._work
        return walker.attempts

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK or self._depth > _DEEPEST:
            raise UnreadableError

    def start(self, call: Call, arguments: list[str]) -> str:
        self._depth += 1
        self.spend(len(arguments) + (len(call.stdin) + sum(map(len, arguments))) // 256)
        word = arguments[0]
        call.name = base_name(word) if "/" in word or "." in word else word
        if call.name[-4:].lower() in (".exe", ".cmd"):
            call.name = call.name[:-4].lower()
        program = find_program(call.name)
        if "/" in word or "\\" in word:
            call.execute(word)
        call.execute_text(word)
        answers = apply_program(program, call, arguments[1:])
        if (name := call.name.lower()) in OPERATORS:
            note_operation(call, name, arguments[1:])
        self._depth -= 1

        kind = call.kind
        is_process = program.kind != Kind.BUILTIN and not program.in_shell
        is_named = program is not OPAQUE or _PUBLIC_NAME.fullmatch(word)
        rank = min(kind, Kind.SETUP) if self._is_aside and kind < Kind.CHECKS else kind
        if not is_process and kind < Kind.LOOKS:
            rank = Kind.BUILTIN
        if rank > self._program_rank and (is_process or rank or call.name in ("echo", "printf", "test")):
            self._program_rank = rank
            self.program = (call.label or call.name) if is_named else ""
        self.only_reads &= kind < Kind.CHANGES
        self.incomplete |= kind == Kind.OPAQUE
        if is_process and call.status not in NOT_STARTED and _PROCESS_NAME.fullmatch(call.name):
            self.effects[Effect("process", call.name)] = None
        self._keep(call, answers)
        return call.output

    def start_inside(self, call: Call, name: str, arguments: list[str]) -> bool:
        if name in PROGRAMS:
            self.spend(_MOST_WORK // _DEEPEST)
            apply_program(PROGRAMS[name], call, arguments)
        if name in OPERATORS:
            note_operation(call, name, arguments)
        return name in PROGRAMS

    def _keep(self, call: Call, answers: bool = False) -> None:
        believable = believable_actions(call.status, answers)
        for effect in call.effects:
            if effect.action in believable:
                self.effects[effect] = None
            elif effect.action in _CHANGES and call.status not in NOT_STARTED:
                self.incomplete = True  # it may have done a part of its work
        for pattern in call.patterns:
            if pattern.action in believable:
                self.patterns[pattern] = None
            else:
                self.incomplete = True
        self.attempts += call.attempts

    def _run_source(self, source: Source, scope: Scope, status: int, stdin: str = UNKNOWN) -> None:
        self.spend(len(source.code) // 16)
        node = _parse(source.code, source.shell)
        outer, self._heredocs = self._heredocs, source.heredocs
        self._run(node, scope, status, stdin)
        self._heredocs = outer

    def _run(self, node: Node, scope: Scope, status: int, stdin: str = UNKNOWN) -> str:
        """Follow a node that ended with this status. Returns its output."""
        self._depth += 1
        self.spend(1)
        output = UNKNOWN
        settled = SKIPPED if status == SKIPPED else 0  # for a part whose own status is not known
        match node:
            case Command():
                output = self._command(node, scope, status, stdin)
            case syntax.Pipeline(stages):
                output = self._pipeline(stages, scope, status, stdin)
            case syntax.Chain(alternatives):
                self._chain(alternatives, scope, status)
            case syntax.Sequence(steps):
                self._sequence(steps, scope, status)
            case syntax.Subshell(body, background):
                self.background |= background and status != SKIPPED
                self._run(body, scope.fork(), settled if background else status, stdin)
            case syntax.Redirected(body, setup):
                self._substitute(setup, scope, settled)
                outer, (stdin, scope.piped) = scope.piped, self._redirect(setup, scope, settled, stdin)
                self._run(body, scope, status, stdin)
                scope.piped = outer
            case syntax.Branches(bodies):
                branches = [scope.fork() for _ in bodies]
                for body, branch in zip(bodies, branches, strict=True):
                    self._run(body, branch, status)
                for branch in branches:
                    scope.forget_changes(branch)
            case syntax.Loop(variable, items, body):
                values = self._arguments(items, scope, settled)
                for count, value in enumerate(values, 1):
                    scope.variables[variable] = (value,)
                    self._run(body, scope, status if count == len(values) else settled)
            case syntax.Array(variable, items):
                scope.variables[variable] = tuple(self._arguments(items, scope, settled))
            case syntax.Function(name, body):
                scope.functions[name] = body
        self._depth -= 1
        return output

    def _pipeline(self, stages: list[Node], scope: Scope, status: int, stdin: str) -> str:
        was_aside, first = self._is_aside, len(self.attempts)
        for stage in stages:
            inner = scope.fork()
            if stage is not stages[0]:
                inner.piped = self.attempts[first:]
                inner.listed = stdin.rstrip() if stdin.endswith(f"{PATTERN}\n") else UNKNOWN
                self.spend(len(inner.piped) // 16)
            stdin = self._run(stage, inner, status if stage is stages[-1] or status == SKIPPED else 0, stdin)
            self._is_aside = was_aside or self._program_rank >= Kind.LOOKS
        self._is_aside = was_aside
        return stdin

    def _sequence(self, steps: list[Node], scope: Scope, status: int) -> None:
        last = last_step_run(steps, status)
        for index, step in enumerate(steps):
            if scope.stops_on_error and status and index <= last:
                self._all_of(steps[index:], scope, status)
                return
            self._run(step, scope, 0 if index < last else status if index == last else SKIPPED)
            if scope.has_exited:
                return

    def _chain(self, alternatives: list[list[Node]], scope: Scope, status: int) -> None:
        self._all_of(alternatives[0], scope, status)
        if alternatives[0] != [Command(["true"])]:
            for steps in alternatives[1:]:
                branch = scope.fork()
                self._all_of(steps, branch, status)
                scope.forget_changes(branch)
        scope.has_exited = False  # an `exit` in a chain depends on what went before it

    def _all_of(self, steps: list[Node], scope: Scope, status: int) -> None:
        for step, own_status in zip(steps, share_failure(steps, status, self._culprit), strict=True):
            self._run(step, scope, own_status)
            if isinstance(step, Command) and step.words == ["false"]:
                break

    def _command(self, command: Command, scope: Scope, status: int, stdin: str) -> str:
        settled = SKIPPED if status == SKIPPED else 0
        words = command.words
        environment: dict[str, str] = {}
        count = 0
        while count < len(words) and _ASSIGNMENT.match(words[count]):
            count += 1
        substituted: list[Attempt] = []
        if command.substitutions:
            words, substituted = self._substitute(command, scope, status if count == len(words) else settled)
        if scope.origins:
            for name in set(_VARIABLE.findall(" ".join(words))):
                substituted += scope.origins.get(name, ())
            substituted = list(dict.fromkeys(substituted))
        is_declaration = count < len(words) and words[count] in ("export", "local", "declare", "readonly")
        for word in words if is_declaration else words[:count]:
            if assignment := _ASSIGNMENT.match(word):
                value = UNKNOWN if assignment[2] else expand_value(word[assignment.end() :], scope)
                environment[assignment[1]] = value
                if is_declaration or count == len(words):
                    scope.variables[assignment[1]] = (value,)
                    if substituted:
                        scope.origins = scope.origins | {assignment[1]: substituted}
        piped = scope.piped
        if command.redirects:
            stdin, piped = self._redirect(command, scope, status, stdin, substituted)
        arguments = expand(words[count:], scope)
        if not arguments:
            self.spend(count)
            return UNKNOWN
        if arguments[0] in scope.functions:
            inner = scope.fork()
            inner.variables["@"] = tuple(arguments[1:])
            self._run(scope.functions[arguments[0]], inner, status, stdin)
            inner.variables["@"] = scope.values("@")
            scope.forget_changes(inner)
            return UNKNOWN
        if substituted and arguments[0] in ("echo", "printf", "Write-Output"):  # which pass it on
            self.attempts += substituted
        call = Call(self, scope, status, stdin, environment, piped, substituted)
        output = self.start(call, arguments)
        if command.redirects:
            self._save_download(command, call)
        return output

    def _save_download(self, command: Command, call: Call) -> None:
        """As in `curl URL > file`."""
        for source in (*(call.piped or ()), *call.attempts):
            if source.aim == "downloaded" and not source.target:
                for path in expand([word for sign, word in command.redirects if sign == ">"], call.scope):
                    self.attempts.append(Attempt("downloaded", call.scope.sketch(path), source.host))

    def _arguments(self, command: Command, scope: Scope, status: int) -> list[str]:
        arguments = expand(self._substitute(command, scope, status)[0], scope)
        self.spend(len(arguments))
        return arguments

    def _substitute(self, command: Command, scope: Scope, status: int) -> tuple[list[str], list[Attempt]]:
        """Returns the words, with the files that `$(find ...)` stands for, and what went into the output."""
        was_aside, self._is_aside, first = self._is_aside, True, len(self.attempts)
        outputs = [self._run(substitution, scope.fork(), status) for substitution in command.substitutions]
        self._is_aside, words = was_aside, command.words
        if len(outputs) == 1 and outputs[0].endswith(f"{PATTERN}\n"):
            found = shlex.quote(outputs[0].rstrip())
            words = [found if word.strip('"') == UNKNOWN else word for word in words]
        return words, self.attempts[first:]

    def _redirect(
        self, command: Command, scope: Scope, status: int, stdin: str, substituted: Sequence[Attempt] = ()
    ) -> tuple[str, list[Attempt] | None]:
        """The shell opens these files before the program starts, or fails to.

        Returns the input, and what went into it.
        """
        call = Call(self, scope, SKIPPED if status == SKIPPED else 0, kind=Kind.BUILTIN)
        piped = scope.piped
        for operator, word in command.redirects:
            if word[:1] == HEREDOC:
                first = len(self.attempts)
                stdin = self._heredoc(word[1:], scope, call.status)
                piped = self.attempts[first:] or None
                continue
            if operator.endswith("<<<"):
                stdin, piped = expand_value(word, scope) + "\n", list(substituted) or None
                continue
            target = (expand([word], scope) or [UNKNOWN])[0]
            if operator[-1] == "&" and (target.rstrip("-").isdigit() or target == "-"):
                continue
            if socket := _SOCKET.fullmatch(target):
                call.connect(socket[1], socket[2])
                if operator == ">" and (piped is not None or command.words[:1] not in (["echo"], [":"], [])):
                    call.upload(socket[1])
            elif ">" in operator:
                call.write(target)
            else:
                call.read(target)
                stdin = UNKNOWN
                piped = list(substituted) if target.startswith("/dev/fd/") else call.attempts[-1:] or None
        self._keep(call)
        return stdin, piped

    def _heredoc(self, number: str, scope: Scope, status: int) -> str:
        if not number.isdecimal() or len(number) > 9 or int(number) >= len(self._heredocs):
            return UNKNOWN
        heredoc = self._heredocs[int(number)]
        if not heredoc.expands:
            return heredoc.body
        self.spend(heredoc.body.count("$") + len(heredoc.body) // 256)
        was_aside, self._is_aside = self._is_aside, True
        for code in _SUBSTITUTION.findall(heredoc.body):
            self.run_script(code, scope.fork(), status)
        self._is_aside = was_aside
        return expand_heredoc(heredoc.body, scope)
