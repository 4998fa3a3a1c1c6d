"""Parses any command line with tree-sitter-bash."""

from __future__ import annotations

import re

import tree_sitter
import tree_sitter_bash
from tree_sitter import Node as Tree

from otelbridge.effects.shell import syntax
from otelbridge.effects.shell.syntax import UNKNOWN, Command, Node, UnreadableError

# The grammar's error recovery takes quadratic time, above all in brackets left open.
_LONGEST_CODE = 16384
_MOST_BRACKETS = 1000
_DEEPEST = 40

_BASH = tree_sitter.Language(tree_sitter_bash.language())
_OPERATORS = frozenset({"&&", "||", "|", "|&", "&"})
# The grammar groups these wrongly (a redirection takes in the whole list), so they are regrouped.
_FLATTENED = frozenset({"list", "pipeline", "redirected_statement", "negated_command"})
_REDIRECTS = frozenset({"file_redirect", "herestring_redirect"})
_SIMPLE = frozenset({"command", "declaration_command", "unset_command", "variable_assignments"})
_GROUPS = frozenset({"program", "compound_statement", "do_group", "else_clause", "elif_clause", "case_item"})
_SUBSTITUTIONS = frozenset({"command_substitution", "process_substitution", "arithmetic_expansion"})
_MAY_SUBSTITUTE = re.compile(rb"[$<>]\(|`|\$\[")
_NAME = re.compile(r"[A-Za-z_]\w*")


def parse_bash(code: str) -> Node:
    """The command's syntax. Raises UnreadableError if it has none."""
    if len(code) > _LONGEST_CODE or sum(map(code.count, "([{`")) > _MOST_BRACKETS:
        raise UnreadableError
    source = code.encode(errors="replace") + b"\n"
    root = tree_sitter.Parser(_BASH).parse(source).root_node
    if root.has_error:
        raise UnreadableError
    return _Converter(source).block(root.children)


class _Converter:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self._depth = 0

    def block(self, trees: list[Tree]) -> Node:
        """Statements one after another, with any keywords and brackets between them ignored."""
        self._depth += 1
        if self._depth > _DEEPEST:
            raise UnreadableError
        items: list[Node | str] = []
        for statement in trees:
            if statement.type == "&" and items:
                items[-1] = "&"
            elif statement.is_named and statement.type != "comment":
                self._flatten(statement, items)
                items.append("\n")
        self._depth -= 1
        return syntax.assemble(items)

    def _flatten(self, statement: Tree, items: list[Node | str]) -> None:
        pending = [statement]
        while pending:
            tree = pending.pop()
            kind = tree.type
            if kind in _FLATTENED:
                pending += reversed(tree.children)
            elif kind in _OPERATORS:
                items.append(kind)
            elif kind in _REDIRECTS:
                self._redirect(tree, _redirectable(items))
            elif tree.is_named and kind != "comment":
                items.append(self._statement(tree))

    def _statement(self, tree: Tree) -> Node:
        kind, parts = tree.type, tree.children
        if kind in _SIMPLE:
            return self._command(parts)
        if kind == "variable_assignment":
            if parts[-1].type == "array" and parts[1].type == "=":
                return syntax.Array(self._text(parts[0]), self._command(parts[-1].named_children))
            return self._command([tree])
        if kind == "subshell":
            return syntax.Subshell(self.block(parts))
        if kind == "for_statement":
            items = self._command(tree.children_by_field_name("value"))
            items.words = items.words or ['"$@"']
            return syntax.Loop(self._text(parts[1]), items, self.block(parts[-1:]))
        if kind == "c_style_for_statement":
            names = _NAME.findall(self._source[parts[1].end_byte : parts[-1].start_byte].decode())
            return syntax.Sequence([Command(["unset", *names]), self.block(parts[-1:])])
        if kind == "while_statement":
            return syntax.Sequence([self.block(parts[:-1]), syntax.Branches([self.block(parts[-1:])])])
        if kind == "if_statement":
            return self._conditional(parts)
        if kind == "case_statement":
            return syntax.Branches([self._case(part) for part in parts if part.type == "case_item"])
        if kind == "function_definition":
            name, body = tree.children_by_field_name("name"), tree.children_by_field_name("body")
            return syntax.Function(self._text(name[0]), self.block(body))
        if parts and parts[0].type == "((":
            return Command(["unset", *_NAME.findall(self._text(tree))])
        if kind in _GROUPS:
            return self.block(parts)
        test = Command(["test"])
        self._word(tree, test)
        return test

    def _conditional(self, parts: list[Tree]) -> Node:
        then = next(index for index, part in enumerate(parts) if part.type == "then")
        others = [part for part in parts if part.type in ("elif_clause", "else_clause")]
        first = [part for part in parts[then:] if part not in others]
        bodies = [self.block(first), *(self.block(other.children) for other in others)]
        return syntax.Sequence([self.block(parts[:then]), syntax.Branches(bodies)])

    def _case(self, item: Tree) -> Node:
        parts = item.children
        return self.block(parts[next((n for n, part in enumerate(parts) if part.type == ")"), len(parts)) :])

    def _command(self, parts: list[Tree]) -> Command:
        command = Command()
        end = -1
        for part in parts:
            if part.type in _REDIRECTS:
                self._redirect(part, command)
                end = -1
            elif part.type == "subshell":  # as in `time (a; b)`
                command.substitutions.append(self._statement(part))
            elif part.type != "comment":
                word = self._word(part, command)
                if part.start_byte == end:  # the grammar splits some words that the shell does not
                    word = command.words.pop() + word
                command.words.append(word)
                end = part.end_byte
        return command

    def _redirect(self, tree: Tree, command: Command) -> None:
        parts = tree.children
        count = 2 if parts[0].type == "file_descriptor" else 1
        operator = "".join(self._text(part) for part in parts[:count])
        rest = self._command(parts[count:])
        if operator.endswith("-"):
            command.redirects.append((operator[:-1], "-"))
        elif rest.words:
            command.redirects.append((operator, rest.words.pop(0)))
        command.words += rest.words
        command.substitutions += rest.substitutions

    def _word(self, word: Tree, command: Command) -> str:
        """The word's text, with its substitutions moved to `command`."""
        pieces: list[str] = []
        position = word.start_byte
        pending = [word]
        while pending:
            tree = pending.pop()
            if tree.type in _SUBSTITUTIONS or tree.type == "array":
                text = self._text(tree)
                start = tree.start_byte + len(text) - len(text.lstrip())  # a space before it may be taken in
                pieces += self._source[position:start].decode(), self._substitute(tree, command)
                position = tree.end_byte
            elif tree is word or _MAY_SUBSTITUTE.search(self._source, tree.start_byte, tree.end_byte):
                pending += reversed(tree.children)
        return "".join(pieces) + self._source[position : word.end_byte].decode()

    def _substitute(self, tree: Tree, command: Command) -> str:
        if self._text(tree).strip() in ("$(pwd)", "`pwd`"):
            return "${PWD}"
        if tree.type in ("command_substitution", "process_substitution"):
            command.substitutions.append(self.block(tree.children))
        return "/dev/fd/63" if tree.type == "process_substitution" else UNKNOWN

    def _text(self, tree: Tree) -> str:
        return self._source[tree.start_byte : tree.end_byte].decode()


def _redirectable(items: list[Node | str]) -> Command:
    """The command that takes a redirection written after these items."""
    if not items or isinstance(items[-1], str):
        items.append(Command())
    last = items[-1]
    if isinstance(last, Command):
        return last
    if not isinstance(last, syntax.Redirected):
        assert not isinstance(last, str)
        last = items[-1] = syntax.Redirected(last, Command())
    return last.setup
