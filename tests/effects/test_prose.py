import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.effects.shell import read_command
from otelbridge.effects.shell.prose import without_prose

# Commands, with their prose between » and «
MARKED = [
    "title=$(head -1 notes.md); echo $title",
    'git commit -am "»wip«" && git push',
    "git commit -m »wip« -m '»and why«'",
    'git -C api tag -a v1 -m"»first«"',
    'git stash push --message="»half done«"',
    'gh pr create -t "»Fix it«" --body "»It\'s \\"done\\"; see `a`.«" --base main',
    "gh api repos/a/b/issues/1/comments -f body='»Thanks«' --jq .id",
    'claude -p "»fix tests«" --model opus',
    "codex exec '»make the page load before the weekend«'",
    "tmux send-keys -t 1 '»stop and wait for me«' Enter",
    'echo "»the supplier doubled our rate«" >> notes.md',
    "echo »we drop them in the spring« > notes.md",
    'notify "»Der Lieferant hat den Preis verdoppelt«"',
    'notify "»供应商把价格提高了一倍«"',
    "# »see whether the refund is late«\nls",
    """curl -d '{"text": "»stop work on the merger page«", "channel": "C1"}' https://x.test""",
    'curl -d "{\\"text\\": \\"»stop work on the merger page«\\"}" https://x.test',
    "python3 -c \"print('»the winter range is not out«')\"",
    "psql -c \"insert into notes values ('»she is leaving in May«')\"",
    "bash -lc 'git commit -m \"»tidy«\" && make'",
    "ssh web \"cd app && git commit -m '»tidy«'\"",
    "sed -i 's/TODO/»we drop this supplier in the spring«/' plan.md",
    "x=$(gh issue comment 3 -b '»no«')",
    'MSG="»drop the supplier in May«"; git commit -m "$MSG"',
]


@pytest.mark.parametrize("marked", MARKED)
def test_prose_goes_and_the_rest_stays(marked):
    shown = without_prose(re.sub("[»«]", "", marked)).command
    assert shown == re.sub("».*?«", "…", marked) or (
        marked.startswith("sed") and shown == "sed -i '…' plan.md"
    )


@pytest.mark.parametrize(
    "command",
    [
        shlex.join(["bash", "-c", "git commit -m 'private words here'"]),
        'bash -c "git commit -m \\"private\\""',
        "git commit -m 'private words, and no closing quote",
        "git commit -m 'it'\"'\"'s private'",
        "git commit -m $'one\\n\\nprivate'",
        "git commit -m \"$(printf '%s' private)\"",
        "git commit -m private\\ words",
        'git commit -m "say $(date) "private" twice"',
    ],
)
def test_however_it_is_quoted(command):
    assert "private" not in without_prose(command).command
    assert "git commit -m" in without_prose(command).command


@pytest.mark.parametrize(
    "command",
    [
        "git branch -m old new && git log -m -1 && python -m pytest -k 'cart and not slow or tax'",
        "git commit -m \"$(cat <<'EOF'\nEOF\n)\"",
        "git commit -F msg.txt && gh pr create --body-file pr.md -B main",
        'grep -rn "could not find the file" src',
        "jq '.[] | select(.a and .b or not) | {id}' a.json",
        "psql -c 'select name from users where id in (1) and active'",
        "docker exec web sh -c 'cd app && npm run build'",
        "python -c 'for x in y if x is not None else z'",
        "apt-get install git curl make gcc jq tar zip",
        "for name in a the of to is it; do echo $name; done",
        'cat "My Documents/a b.txt" ${#list} a#b',
        "hyperfine 'cargo run --release fast mode'",
        'echo "--- done ---"',
    ],
)
def test_code_is_no_prose(command):
    assert without_prose(command) == (command, ())


@pytest.mark.parametrize("unit", ['"$(', "'", '\\"', "sh -c '", "# a b c ", "-m ", '"a b c d" ', "a the "])
def test_repetition_does_not_stall(unit):
    assert "private" not in without_prose("git commit -m private; bash " + unit * 20_000).command


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"\"'`$()\\#\n;= é", "git commit", " -m", "bash -c ", "a b c d", "--body"])))
def test_no_text_crashes(pieces):
    assert without_prose("ls; " + "".join(pieces)).command.startswith("ls; ")


@pytest.mark.parametrize(
    "command",
    [
        "@'\nRobin,182450\n'@ | Set-Content staff.csv",
        '$text = @"\r\n"Robin",182450\r\n"@\r\nSet-Content a $text',
        "git commit -m @'\nIt didn't add 182450\n'@",
        "powershell -Command \"@'\n182450\n'@ | Out-File a\"",
        "pwsh -c '@'\"'\"'\n182450\n'\"'\"'@ | Out-File a'",
        "if (( { @'\n182450",
    ],
)
def test_a_here_string_loses_its_body_in_any_shell(command):
    assert "182450" not in read_command(command, "C:\\app").display


def test_text_that_does_not_parse_keeps_only_its_first_line():
    assert read_command("write a.csv (\nRobin,182450", "/app").display == "write a.csv (\n…"
    whole = "echo a | cut -d '@'\nls"
    assert read_command(whole, "/app").display == whole
