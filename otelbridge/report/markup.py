"""A reply's Markdown, parsed. What looks like HTML stays text."""

from __future__ import annotations

from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token

Node = str | list["Node"]  # a text, or a tag and then its children

_PARSER = MarkdownIt("js-default", {"html": False})  # CommonMark with tables and strikethrough


def parse(text: str) -> list[Token]:
    return _PARSER.parse(text)


def tree_of(text: str) -> list[Node]:
    """For the page. It has no attributes, so a link or an image is its text and then its address."""
    return _nodes(parse(text))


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
