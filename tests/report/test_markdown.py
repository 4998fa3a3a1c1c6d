import re

import pytest
from markdown_it import MarkdownIt

from otelbridge.report.markdown import markdown
from tests.claude import Transcript
from tests.report.reports import HOSTILE, fail, report_of, troubled
from tests.support import run

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
OUR_MARKUP = {"<br>", "</details>\n", "<details><summary>Details</summary>\n"}


def tokens(text):
    for token in PARSER.parse(text):
        yield token
        yield from token.children or ()


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "[Z](https://a.test) ![Z](b) <b>Z</b> &amp;",
        "`Z` ``Z`` | Z \\| Z \\",
        "**Z** _Z_ ~~Z~~ \n# Z\n- Z",
        "@Z #12 :Z: www.Z.test Z@a.test",
    ],
)
def test_a_users_text_stays_text(tmp_path, text):
    log = Transcript(model=f"m {text}", cwd=f"/srv/{text}")
    for turn in range(2):
        log.user(text, gitBranch=text)
        fail(log, f"fail{turn}", f"sudo make {text}", f"error: {text}", after=200)
        log.use(f"write{turn}", "Write", {"file_path": f"/etc/{text}", "content": ""})
        log.use(f"tool{turn}", text, {})
    found = list(tokens(markdown(report_of(log.save(tmp_path), content="full"))))
    assert not {token.type for token in found} & {
        "link_open",
        "image",
        "em_open",
        "s_open",
        "code_block",
        "fence",
    }
    assert {token.content for token in found if token.type.startswith("html")} == OUR_MARKUP
    # GitHub also reads mentions, references, emoji and bare addresses, but not in code.
    assert not re.search(
        r"[:.*_]Z|[@#<[`|]|owned", " ".join(token.content for token in found if token.type == "text")
    )
    assert any(text[:6] in token.content for token in found if token.type == "code_inline")


def test_findings_stand_open_and_the_rest_is_folded(tmp_path):
    done = run(tmp_path, "report", troubled().save(tmp_path), "--markdown")
    shown, folded = PARSER.render(done.stdout).split("<details>")
    for text in "<h3>Repeated failures", "<code>pytest -q</code>", "$0.21", "<td>Cache writes</td>":
        assert text in shown
    assert "<h3>Cost by turn" in folded
