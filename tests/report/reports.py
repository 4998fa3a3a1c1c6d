"""Reports made in this process, and a session in which much goes wrong."""

from pathlib import Path

from otelbridge.inputs.sessions import Finder
from otelbridge.report.building import Outcome, Reporter, gather
from otelbridge.report.page import Page
from otelbridge.spans.options import Options
from tests.claude import Transcript, usage

HOSTILE = (
    "</script><!--<script><img src=x onerror=document.title='owned'>[bold red]\x1b]0;t\x07\x1b[2J\u202e$data"
)


def outcomes(path, **options):
    finder = Finder()
    finder.add(Path(path))
    reporter = Reporter(Options(**options), with_ledger=True, with_page=True)
    results = [result for session in finder.sessions() for result in reporter(session)]
    return [result for result in results if isinstance(result, Outcome) and result.report]


def report_of(path, **options):
    reports = (outcome.report for outcome in outcomes(path, **options))
    return gather(reports, options.get("content", "commands"), keep_findings=True)


def page_of(path):
    page, found = Page(), outcomes(path)
    for outcome in found:
        page.add(outcome.page)
    report = gather((outcome.report for outcome in found), "commands", keep_findings=False)
    return b"".join(page.render(report)).decode()


def fail(log, call_id, command, line, after=1):
    log.use(call_id, "Bash", {"command": command}, f"Exit code 1\n{line}", error=True, after=after)


def troubled(**settings):
    """Fails alike three times, deletes a file, and comes back after an hour to a cold cache."""
    log = Transcript(**settings)
    log.user("Fix the cart")
    for attempt, seconds in enumerate((20, 30, 40)):
        log.use(f"read{attempt}", "Read", {"file_path": "/home/dev/shop/cart.py"}, "x" * 400 * (attempt + 1))
        fail(
            log,
            f"test{attempt}",
            "pytest -q",
            f"/tmp/{attempt}/cart.py:{attempt + 7}: KeyError: 'price'",
            seconds,
        )
    fail(log, "other", "npm test", "TypeError: total is not a function")
    log.use("remove", "Bash", {"command": "rm old.py && curl https://example.com/rates"})
    log.say(tokens=usage(read=60_000))
    log.user("Go on", after=3600)
    log.say(tokens=usage(written=61_000))
    return log


def hostile():
    log = Transcript(model=f"m{HOSTILE}", cwd=f"/home/dev/{HOSTILE}")
    log.user(HOSTILE)
    for attempt in range(3):
        quoted = HOSTILE.replace("'", "")
        fail(log, f"fail{attempt}", f"make '{quoted}'", f"error: {HOSTILE}", after=20)
        log.use(f"read{attempt}", "Read", {"file_path": f"/srv/{HOSTILE}"}, HOSTILE)
    log.use("remove", "Bash", {"command": f"rm '/srv/{quoted}'"})
    log.use("tool", HOSTILE, {HOSTILE: HOSTILE}, HOSTILE)
    log.say(HOSTILE)
    return log
