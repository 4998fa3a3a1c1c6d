import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelbridge.effects.failures import diagnose, looks_failed


def error_line(output):
    return diagnose(output).line


def fingerprint(output):
    return diagnose(output).fingerprint


# Output, with its telling line between » and «
FAILURES = [
    'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n»shop.errors.OutOfStock: pens«\nbye',
    'Traceback (most recent call last):\n  File "a", line 1\nKeyError: 1\n\nDuring handling\n\n'
    'Traceback (most recent call last):\n  File "a", line 3\n    g()\n»ValueError: bad«',
    "F.\n___ test_sum ___\n> assert f() == 4\n»E   assert 3 == 4«\na.py:3: AssertionError\n1 failed in 0.1s",
    "»FAILED tests/a.py::test_sum - assert 3 == 4«\n==== 1 failed, 2 passed in 0.12s ====",
    "   Compiling a\n»error[E0425]: cannot find value `x` in this scope«\nerror: could not compile `a`",
    "--- FAIL: TestSum (0.00s)\n    »a_test.go:9: got 3, want 4«\nFAIL\nFAIL\texample/a\t0.01s",
    "»a.c:3:5: error: expected ';' before 'return'«\nmake: *** [Makefile:2: a] Error 1",
    "»src/a.ts(4,1): error TS2304: Cannot find name 'x'.«",
    "»a.py:3: error: Incompatible types  [assignment]«\nFound 1 error in 1 file (checked 2 source files)",
    "/a/b.js:1\n    throw err;\n»Error: Cannot find module 'left-pad'«\n    at load (node:1:1)\nNode.js v22",
    "npm error code E404\n»npm error 404 Not Found - GET https://r.test/x«",
    '»Exception in thread "main" java.lang.IllegalStateException: closed«\n\tat A.main(A.java:3)',
    "»bash: line 1: pytset: command not found«",
    "»sh: 1: vite: not found«",
    "»bash: -c: line 2: syntax error: unexpected end of file«",
    "»python: can't open file '/a/b.py': [Errno 2] No such file or directory«",
    "»E       assert 1 == 0«\n\ntest_a.py:2: AssertionError\n1 failed in 0.01s",
    "»fatal: not a git repository (or any of the parent directories): .git«",
    "»curl: (7) Failed to connect to localhost port 80«",
    "»/usr/bin/python3: No module named pytest«",
    "»panic: runtime error: index out of range [3] with length 2«\n\ngoroutine 1 [running]:",
    "»ERROR: No matching distribution found for nosuch«",
]


@pytest.mark.parametrize("marked", FAILURES)
def test_failures_and_their_lines(marked):
    output = re.sub("[»«]", "", marked)
    line = marked[marked.index("»") + 1 : marked.index("«")]
    coloured = "".join(f"\x1b[1;31m{row}\x1b[0m\r\n" for row in output.split("\n"))
    for form in (output, f"Exit code 1\n{output}", coloured, "fine\n" * 100_000 + output):
        assert looks_failed(form)
        assert error_line(form) == line


def test_a_generic_line_of_testifys_gets_its_place():
    notes = "Error Trace:\t/a/cart_test.go:85", "Error:      \tShould be true", "Test:       \tTestSum"
    output = "--- FAIL: TestSum (0.00s)\n    cart_test.go:85: \n" + "".join(f"    \t{it}\n" for it in notes)
    assert error_line(output) == "cart_test.go:85: Should be true"


@pytest.mark.parametrize(
    "output",
    [
        "",
        "12 passed, 0 failed in 0.3s",
        "test result: ok. 3 passed; 0 failed",
        "Found 0 errors. Watching for file changes.",
        "tests/test_errors.py::test_failure PASSED",
        "src/a.py:12:    raise ValueError('no')",
        "    except KeyError:\n        pass",
        "+    error: string;",
        "  error: null,",
        "a1b2c3d Fix error: handle the empty cart",
        "warning: unused variable\nnpm warn deprecated",
        "✖ 2 problems (0 errors, 2 warnings)",
        "3 tests, 0 failures",
        '{"error": null, "failed": 0}',
        " create mode 100644 src/errors.py",
    ],
)
def test_talk_of_errors_is_no_failure(output):
    assert not looks_failed(output)


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("error: drawer stuck\n 9 pass\n 0 fail", False),
        ("FAILED a.py::test_flaky - retrying\n3 passed, 1 rerun in 1s", False),
        ("error: logged by a hook\n[main 1a2b3c4] tidy\n 1 file changed", False),
        ("Found 2 errors (2 fixed, 0 remaining).", False),
        (" 9 pass\n 0 fail\nerror: no such script", True),
        ("1 failed in 0.1s\n3 passed in 0.2s", True),
        ("a.ts(1,2): error TS2304: no\nbun test v1.2.0\n 9 pass\n 0 fail", True),
        ("a/b.go:3:1: undefined: x\nok  \texample/c\t0.1s", True),
        ("[lint:go] a/b.go:3:1: not checked (errcheck)", True),
        ("CONFLICT (content): Merge conflict in a.py", True),
    ],
)
def test_a_verdict_beats_what_its_own_run_logged_and_no_more(output, failed):
    assert looks_failed(output) == failed


def test_what_passing_tests_logged_is_not_the_error_of_a_later_step():
    assert error_line("error: drawer stuck\n 9 pass\n 0 fail\na.ts(1,2): error TS2304: no").startswith("a.ts")


SAME = [
    ('a.go:3:2: "encoding/json" imported and not used', 'b/c.go:9:2: "encoding/json" imported and not used'),
    ('a.go:3:2: "net/http" imported and not used',),
    ("a.go:1:2: could not import shop/b (-: # shop/b\nb/b.go:4:1: undefined: x", "b/b.go:7:1: undefined: x"),
    ("^\n1 issues:\n* errcheck: 1",),
    ("^\n1 issues:\n* revive: 1",),
    (" 8 pass\n 2 fail\nRan 10 tests. [3.00ms]", " 8 pass\n 2 fail\nRan 10 tests. [41.00ms]"),
    (" 7 pass\n 3 fail\nRan 10 tests. [3.00ms]",),
    ("    a_test.go:9: got 3, want 4\n--- FAIL: TestSum (0.00s)",),
    ("    a_test.go:9: got 3, want 4\n--- FAIL: TestTax (0.00s)",),
    (
        "/a/b.c:3:5: error: expected ';'",
        "x.c:120:11: error: expected ';'",
        "C:\\a\\y.c:1:1: error: expected ';'",
    ),
    ("a.c:3:5: error: expected ')'",),
    (
        "OSError: [Errno 2] No such file or directory: '/a b/c'",
        "OSError: [Errno 2] No such file or directory: 'd'",
    ),
    ("OSError: [Errno 13] Permission denied: '/a'",),
    ("cat: a: No such file or directory", "cat: /x/y.txt: No such file or directory"),
    ("bash: jq: command not found", "bash: line 12: jq: command not found"),
    ("bash: yq: command not found",),
    (
        "2026-01-02T03:04:05Z ERROR timed out after 1.5s",
        "2027-11-12 13:14:15,123 ERROR timed out after 300ms",
    ),
    ("Mon Jan 5 10:00:01 job failed", "Tue Feb 17 23:10:00 job failed"),
    (
        "Error: no order 0b1e6f0a-3c55-4e21-9d7a-52c1f08e9b34",
        "Error: no order 7C9E6679-7425-40DE-944B-E07FC1F90AE7",
    ),
    ("Error: req_8Hq2LmZx01 was refused", "Error: req_AbCdEfGhIj was refused"),
    ("fatal: bad object 9fceb02", "fatal: bad object 1234567", "fatal: bad object d0ae598e95dc970b74767f1"),
    ("TypeError: <Cart at 0x7f3a10> is odd", "TypeError: <Cart at 0x55ee> is odd"),
    ("Error: connect ECONNREFUSED 127.0.0.1:5432", "Error: connect ECONNREFUSED 10.0.0.7:40112"),
    ("Error: connect ETIMEDOUT 127.0.0.1:5432",),
    ("KeyError: 'price'",),
    ("KeyError: 'name'",),
    ("ModuleNotFoundError: No module named 'a.b'",),
    ("ModuleNotFoundError: No module named 'a.c2'",),
    ("Error: Cannot find module '@a/one'",),
    ("Error: Cannot find module '@a/two'",),
    ("a.ts(1,2): error TS2304: no", "lib/b.ts(31,20): error TS2304: no"),
    ("a.ts(1,2): error TS2305: no",),
    ("curl: (22) The requested URL returned error: 404",),
    ("curl: (22) The requested URL returned error: 500",),
    ("FAILED a.py::test_sum - assert 3 == 4", "FAILED t/b.py::test_sum - assert 5 == 40"),
    ("___ test_tax ___\nE   assert 3 == 4",),
    ("___ test_fee ___\nE   assert 3 == 4",),
    ("AssertionError: 1 != 0", "AssertionError: 27 != 0"),
    ("tar: a.tar: Cannot open: No such file or directory", "tar: b: Cannot open: No such file or directory"),
    ("Exit code 1",),
    ("Exit code 137",),
]


def test_fingerprints_join_the_same_errors_and_part_the_rest():
    groups = {group: {fingerprint(output) for output in group} for group in SAME}
    assert [group for group, prints in groups.items() if len(prints) > 1] == []
    assert len(set().union(*groups.values())) == len(SAME)


def test_no_output_has_no_line_and_no_fingerprint():
    assert (error_line(" \n"), fingerprint(" \n"), error_line("Exit code 1")) == ("", "", "")


def test_a_long_line_is_cut_between_words():
    assert error_line("Error: " + "word " * 57 + "x" * 5_000_000) == "Error: " + "word " * 56 + "word…"


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text() | st.sampled_from(["Error: ", "\n", "\x1b[", '\n  File "', "\udcff", "/", " "])))
def test_any_output_gives_a_clean_line(pieces):
    output = "".join(pieces)
    assert re.fullmatch(r"[^\x00-\x08\x0a-\x1f]{0,301}", error_line(output))
    assert re.fullmatch("[0-9a-f]{16}" if looks_failed(output) else "([0-9a-f]{16})?", fingerprint(output))


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (
            "No specs match\n/app/web:\n ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL  web test\nExit status 1",
            "No specs match",
        ),
        ("bad flag -q\nmake: *** [Makefile:3: all] Error 2", "bad flag -q"),
        (
            "[FAILED] lint\na.md:1:81 error MD013 Too long\nhusky - pre-commit script failed",
            "a.md:1:81 error MD013 Too long",
        ),
        ("These paths are ignored:\nout\nhint: Use -f to add them.", "These paths are ignored: out"),
        ("no queue named a\n    at open (/app/q.js:3:9)\n    at main (/app/i.js:1:1)", "no queue named a"),
        ("takes one argument\nusage: tool FILE\n  reads FILE", "takes one argument"),
        ("ok  \tshop/cart\t0.1s\n[test] ERROR task failed", "[test] ERROR task failed"),
        (
            "PreToolUse:Bash hook error: [./guard.sh --all]: No pushes on Friday",
            "PreToolUse:Bash hook error: No pushes on Friday",
        ),
        ("FAIL a.test.ts\n  ● Cart adds\n  ● Cart empties", "● Cart adds"),
    ],
)
def test_the_line_is_the_cause_and_not_what_follows_it(output, line):
    assert diagnose(output).line == line


@pytest.mark.parametrize(
    ("output", "line"),
    [
        (
            "  1) test adds (CartTest)\n   test/a.exs:9\n   match (=) failed\n2 doctests, 4 tests, 1 failure",
            "adds: match (=) failed",
        ),
        (
            "Total errors: 1, Skipped: 0, Unnecessary Skips: 0\nlib/a.ex:3:no_return\nNever returns.",
            "lib/a.ex:3:no_return Never returns.",
        ),
        ('{"status":"404"}gh: Not Found (HTTP 404)', "gh: Not Found (HTTP 404)"),
        ("Total errors: 2, Skipped: 2, Unnecessary Skips: 0", ""),
        ("[error] logged\n1 doctest, 2 properties, 4 tests, 0 failures", ""),
    ],
)
def test_elixir_and_gh_behind_a_pipe(output, line):
    assert (diagnose(output).line if looks_failed(output) else "") == line
