"""Parses PowerShell with tree-sitter-pwsh."""

from __future__ import annotations

import re

import tree_sitter
import tree_sitter_pwsh
from tree_sitter import Node as Tree

from otelbridge.effects.shell import syntax
from otelbridge.effects.shell.heredocs import without_nested_bodies
from otelbridge.effects.shell.programs.cmdlets import LIST
from otelbridge.effects.shell.syntax import PATTERN, UNKNOWN, Command, Node, UnreadableError
from otelbridge.effects.shell.windows.names import command_name, environment_variable, quoted

# As for Bash: error recovery takes quadratic time.
_LONGEST_CODE, _MOST_BRACKETS, _DEEPEST = 16384, 1000, 60

_POWERSHELL = tree_sitter.Language(tree_sitter_pwsh.language())
# Letters stand in for what the grammar refuses: our own marks, and the lone dashes of `git log -- a`.
_MARKS, _LETTERS = "\0\ue001\ue002", "\u01c1\u01c2\u01c3"
_DASH = "\u01c0"
_TO_LETTERS, _FROM_LETTERS = str.maketrans(_MARKS, _LETTERS), str.maketrans(_LETTERS + _DASH, _MARKS + "-")
_LAST_DASH = re.compile(r"(?<=[ \t])(?:--(?=\s)|-(?=[ \t]*+[\r\n;|)}]))")
_ANY_DASH = re.compile(r"(?<=[ \t])--?(?=[\s;|)}])")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "", "\n": ""}
_CONSTANTS = {"home": '"${HOME}"', "pwd": '"${PWD}"', "null": "/dev/null", "true": "true", "false": "false"}
_JOINED = frozenset({"expandable_bareword", "concatenated_command_argument", "redirected_file_name"})
_LISTS = frozenset({"array_literal_expression", "bareword_argument_list", "argument_expression_list"})
_NESTING = frozenset({"parenthesized_expression", "sub_expression", "array_expression"})
_REMOTE = re.compile(r"(?i) -(?:comp|hostname|session)")
_CODE = frozenset({"pipeline", "statement_list", "assignment_expression", "script_block"})
_MAY_NOT_RUN = frozenset(
    {"if_statement", "switch_statement", "while_statement", "for_statement", "do_statement"}
)
_WEB_OPTIONS = re.compile(r"(?i) -(?:uri|outfile|method|usebasicparsing|useb|headers)\b")
# Methods of .NET, as the cmdlets that do the same. A number stands for an argument.
_METHODS = (
    (r"file\]::(?:read|openread|opentext)\w*", "Get-Content -LiteralPath 0"),
    (r"file\]::(?:write|append|create)\w*", "Set-Content -LiteralPath 0"),
    (r"file\]::delete", "Remove-Item -LiteralPath 0"),
    (r"directory\]::delete", "Remove-Item -Recurse -LiteralPath 0"),
    (r"file\]::copy", "Copy-Item 0 1"),
    (r"(?:file|directory)\]::move", "Move-Item 0 1"),
    (r"\.download(?:string|data)", "Invoke-WebRequest 0"),
    (r"\.downloadfile", "Invoke-WebRequest 0 -OutFile 1"),
    (r"\.uploadfile", "Invoke-WebRequest 0 -InFile 1"),
    (
        r"[.:](?:save|delete|kill|start|invoke|moveto|copyto|extract\w+|createfrom\w+|execute\w+)",
        "Invoke-Method",
    ),
)


def parse_powershell(code: str) -> Node:
    """The command's syntax. Raises UnreadableError if it has none."""
    bare = without_nested_bodies(code)
    if len(bare) > _LONGEST_CODE or sum(map(bare.count, "([{")) > _MOST_BRACKETS:
        raise UnreadableError
    code = code.translate(_TO_LETTERS)
    for dashes in (_LAST_DASH, _ANY_DASH):
        source = dashes.sub(lambda found: _DASH * len(found[0]), code + "\n").encode(errors="replace")
        root = tree_sitter.Parser(_POWERSHELL).parse(source).root_node
        if not root.has_error:
            return _Converter(source).statement(root)
    raise UnreadableError


def _inner(tree: Tree) -> Tree:
    """Past the grammar's many levels of precedence."""
    while tree.child_count == 1 and tree.named_child_count == 1 and tree.type != "command":
        tree = tree.children[0]
    return tree


def _parts(tree: Tree) -> list[Tree]:
    return [
        it
        for it in tree.named_children
        if it.type not in ("command_argument_sep", "comment", "empty_statement")
    ]


class _Converter:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._depth = 0

    def statement(self, tree: Tree) -> Node:
        self._descend()
        node = self._statement(_inner(tree))
        self._depth -= 1
        return node

    def _descend(self) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnreadableError

    def _statement(self, tree: Tree) -> Node:
        kind, parts = tree.type, _parts(tree)
        if kind == "command" and re.match(r"[0-9]++\.\.", self._text(tree)):  # a range, misread
            return Command(["Write-Output", UNKNOWN])
        if kind == "command":
            return self._command(tree)
        if kind == "pipeline":
            is_operator = ("pipeline_chain_tail", "&")
            return syntax.assemble(
                [self._text(it) if it.type in is_operator else self.statement(it) for it in tree.children]
            )
        if kind == "pipeline_chain":
            return self._pipeline(parts)
        if kind == "assignment_expression":
            return self._assignment(parts)
        if kind == "foreach_statement":
            items = Command()
            items.words = self._words(parts[-2], items)
            return syntax.Loop(self._name(parts[-3]), items, self.statement(parts[-1]))
        if kind == "function_statement":
            return syntax.Function(command_name(self._text(parts[0])), self._sequence(parts[-1:]))
        if kind == "flow_control_statement":
            is_exit = self._text(tree)[:4].lower() in ("exit", "thro")
            return syntax.Sequence([*map(self.statement, parts), Command(["exit" if is_exit else ":"])])
        if kind in _MAY_NOT_RUN or kind == "catch_clause":
            return syntax.Branches([self.statement(part) for part in parts])
        if kind.endswith(
            ("_statement", "_block", "_list", "_clause", "_clauses", "_body", "_condition", "program")
        ):
            return self._sequence(parts)
        command = Command(["Write-Output"])
        command.words += self._words(tree, command)
        return command

    def _sequence(self, parts: list[Tree]) -> Node:
        return syntax.Sequence([self.statement(part) for part in parts])

    def _pipeline(self, parts: list[Tree]) -> Node:
        stages: list[Node] = []
        for part in parts:
            last = stages[-1] if stages else None
            if part.type in ("redirection", "redirections") and isinstance(last, Command):
                for each in _parts(part) if part.type == "redirections" else [part]:
                    self._redirect(each, last)
                continue
            match last, stage := self.statement(part):
                case Command(["Write-Output", *items], [], given), Command(["ForEach-Object", _], [], [body]):
                    stages[-1] = syntax.Loop("_", Command(items, [], given), body)
                case _:
                    stages.append(stage)
        return stages[0] if len(stages) == 1 else syntax.Pipeline(stages)

    def _assignment(self, parts: list[Tree]) -> Node:
        target, command = _inner(parts[0]), Command()
        values = self._words(parts[-1], command)
        if target.type == "cast_expression":
            target = _inner(_parts(target)[-1])
        if target.type != "variable":
            return command
        name = self._name(target)
        if self._text(parts[1]) != "=":
            values = [UNKNOWN]
        if len(values) != 1:
            return syntax.Array(name, Command(values, [], command.substitutions))
        command.words = ["export"] * name.isupper() + [f"{name}={values[0]}"]
        return command

    def _command(self, tree: Tree) -> Node:
        command, parts = Command(), _parts(tree)
        operator = self._text(parts.pop(0)) if parts[0].type == "command_invocation_operator" else ""
        first = _inner(parts[0])
        if first.type == "script_block_expression":
            return self._sequence(_parts(first))
        word = self._text(first) if first.type == "command_name" else self._word(first, command)
        if first.type == "command_name" or re.fullmatch(r"'[^']*+'", word):
            word = command_name(word.strip("'"))
            if word in ("curl", "wget") and _WEB_OPTIONS.search(
                self._text(tree)
            ):  # Windows PowerShell's aliases
                word = "Invoke-WebRequest"
            word = word if re.fullmatch(r"[\w.-]+", word) else self._bare(word)
        command.words = ["source"] * (operator == ".") + [word]
        separator = LIST if re.fullmatch(r"[A-Z]\w++-\w++", word) else ","
        end, is_remote = -1, word == "Invoke-Command" and _REMOTE.search(self._text(tree).partition("{")[0])
        for part in _parts(parts[1]) if parts[1:] else ():
            if part.type == "redirection":
                self._redirect(part, command)
            elif is_remote and _inner(part).type == "script_block_expression":
                command.words.append(quoted(self._text(part)[1:-1]))
            elif part.type == "stop_parsing":
                command.words += map(quoted, self._text(part).split()[1:])
            else:
                word = separator.join(self._words(part, command)) or "''"
                between = self._source[end : part.start_byte] if end >= 0 else b" "
                if between in (b"", b":"):  # `-Name:value`, or one word that the grammar has split
                    word = command.words.pop() + between.decode() + word
                command.words.append(word)
            end = part.end_byte
        return command

    def _redirect(self, tree: Tree, command: Command) -> None:
        parts = _parts(tree)
        if len(parts) == 2:
            command.redirects.append((self._text(parts[0]).lstrip("*"), self._word(parts[1], command)))

    def _words(self, tree: Tree, command: Command) -> list[str]:
        """An expression's items. The commands in it are moved to `command`."""
        self._descend()
        tree = _inner(tree)
        parts = _parts(tree)
        if tree.type in _LISTS or (tree.type in _NESTING and len(parts) < 2):
            words = [word for part in parts for word in self._words(part, command)]
        else:
            words = [self._value(tree, parts, command)]
        self._depth -= 1
        return words

    def _word(self, tree: Tree, command: Command) -> str:
        words = self._words(tree, command)
        return words[0].replace("[@]}", "}") if len(words) == 1 else UNKNOWN

    def _value(self, tree: Tree, parts: list[Tree], command: Command) -> str:
        kind, text = tree.type, self._text(tree)
        if kind in ("variable", "braced_variable"):
            name = self._name(tree)
            return environment_variable(name) if name.isupper() else _CONSTANTS.get(name, f'"${{{name}[@]}}"')
        if kind == "verbatim_string_characters":
            return quoted(text[1:-1].replace("''", "'")) or "''"
        if kind == "verbatim_here_string_characters":
            return quoted(text[2:-2].strip("\r\n")) or "''"
        if kind.startswith("expandable_") and kind not in _JOINED:
            return self._expandable(tree, parts, command)
        if kind in _JOINED or (kind == "additive_expression" and tree.children[1].type == "+"):
            is_sum = kind == "additive_expression"
            pieces = [self._word(part, command) for part in parts]
            return UNKNOWN if is_sum and any(it.strip("'").isdigit() for it in pieces) else "".join(pieces)
        if kind == "member_access" and self._text(parts[-1]).lower() in ("path", "fullname"):
            return self._word(parts[0], command)
        if kind == "command" or kind == "pipeline_chain" or kind in _CODE:
            return self._output_of(self.statement(tree), command)
        if not parts:
            return self._bare(text)
        if kind == "invocation_expression" and self._method(tree, parts, command):
            return UNKNOWN
        for part in parts:
            if _inner(part).type.endswith("_statement"):
                command.substitutions.append(self.statement(part))
            else:
                self._words(part, command)
        return UNKNOWN

    def _output_of(self, node: Node, command: Command) -> str:
        match node:
            case Command(["Join-Path", *pieces], [], []):
                return "/".join(it for it in pieces if it[:2] != "'-").replace("[@]}", "}")
            case Command(["Resolve-Path" | "Get-Item", path], [], []):
                return path
            case Command(["Get-Location"]):
                return '"${PWD}"'
        command.substitutions.append(node)
        return UNKNOWN

    def _method(self, tree: Tree, parts: list[Tree], command: Command) -> bool:
        called = self._source[tree.start_byte : parts[-1].start_byte][-60:].decode(errors="ignore").lower()
        form = next((form for method, form in _METHODS if re.search(f"{method}$", called)), "")
        if form:
            call = Command()
            self._words(parts[0], call)
            given = [self._word(it, call) for each in _parts(parts[-1]) for it in _parts(each)] + [
                UNKNOWN
            ] * 2
            call.words = [given[int(word)] if word.isdigit() else word for word in form.split()]
            command.substitutions.append(call)
        return bool(form)

    def _expandable(self, tree: Tree, parts: list[Tree], command: Command) -> str:
        margin = 2 if "here" in tree.type else 1
        pieces, position = [], tree.start_byte + self._source[tree.start_byte : tree.end_byte].index(b'"') + 1
        for part in (*parts, None):
            end = part.start_byte if part else tree.end_byte - margin
            text = self._source[position:end].decode().translate(_FROM_LETTERS)
            pieces.append(quoted(_unescaped(text if margin == 2 else text.replace('""', '"'))))
            if part:
                pieces.append(self._word(part, command))
                position = part.end_byte
        return "".join(pieces) or "''"

    def _bare(self, text: str) -> str:
        text = _unescaped(text)
        if re.match(r"~(?:[\\/]|$)", text):
            return '"${HOME}"' + self._bare(text[1:])
        return quoted(text + PATTERN * ("*" in text and text[0] != "-"))

    def _name(self, variable: Tree) -> str:
        """An environment variable's is in capitals, and so apart from the shell's own."""
        drive, _, name = self._text(variable).strip("$@{}").lower().rpartition(":")
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        return name.upper() if drive == "env" else name

    def _text(self, tree: Tree) -> str:
        return self._source[tree.start_byte : tree.end_byte].decode().translate(_FROM_LETTERS).strip()


def _unescaped(text: str) -> str:
    return re.sub(r"(?s)`(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text)
