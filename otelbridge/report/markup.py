"""A reply's Markdown, parsed. What looks like HTML stays text."""

from __future__ import annotations

from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token

Node = str | list["Node"]  # a text, or a tag and then its children

_DEEPEST, _LONGEST = 20, 100_000
# CommonMark with tables and strikethrough
_PARSER = MarkdownIt("js-default", {"html": False, "maxNesting": _DEEPEST})


def parse(text: str) -> list[Token] | None:
    """None for what has to stay plain: the parser is slow on a long text, and drops what is nested deeply."""
    if len(text) > _LONGEST:
        return None
    tokens = _PARSER.parse(text)
    return tokens if all(token.level < _DEEPEST - 1 for token in tokens) else None


def tree_of(text: str) -> list[Node]:
    """For the page. It has no attributes, so a link or an image is its text and then its address."""
    return [["pre", text]] if (tokens := parse(text)) is None else _nodes(tokens)


def _nodes(tokens: Iterable[Token]) -> list[Node]:
    stack: list[list[Node]] = [[]]
    address = ""
    for token in (token for token in tokens if not token.hidden):
        nodes = stack[-1]
        if token.nesting > 0:
            address = str(token.attrs.get("href", address))
            stack.append([f"{token.tag}{token.attrs.get('start', '')}"])  # as "ol3", for a list from 3
            nodes.append(stack[-1])
        elif token.nesting < 0:
            if stack.pop()[1:] != [address] and token.tag == "a":
                stack[-1].append(f" ({address})")
        elif token.type == "inline":
            nodes += _nodes(token.children or ())
        elif token.type == "image":
            nodes.append(f"[image: {token.content}] ({token.attrs['src']})")
        elif token.type in ("fence", "code_block"):
            nodes.append(["pre", token.content])
        elif token.tag:
            nodes.append([token.tag, token.content])
        else:
            nodes.append(token.content)
    return stack[0]
