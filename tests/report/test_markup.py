"""Rendering a reply loses none of its text."""

import click
import pytest

from otelbridge.report.markup import tree_of
from otelbridge.report.printing import Printer


@pytest.mark.parametrize(
    "text",
    [
        ">" * 500 + " Z",
        "".join("  " * depth + "- x\n" for depth in range(60)) + "Z",
        f"| a | b |\n|-|-|\n| {'x' * 100}Z | b |",
        "|a" * 50 + "|\n" + "|-" * 50 + "|\n" + "|word" * 49 + "|Z|",
        f"```py\n{'y' * 200}Z\n```",
        "<div>\nZ\n</div>",
        "[" * 200_000 + "Z",
    ],
    ids=range(7),
)
def test_nothing_is_lost(text):
    assert "Z" in click.unstyle("".join(Printer(80, renders=True).markdown(text, "  ")))
    assert "Z" in str(tree_of(text))
