"""The report's page in Chromium and Firefox. Every test also requires no script error and no request."""

import subprocess
import uuid
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.claude import START, Transcript, usage
from tests.cli.test_show import edit
from tests.real.firefox import firefox
from tests.real.servers import tool, wait_for
from tests.receivers import receiver
from tests.report.reports import fail, hostile, troubled
from tests.support import SAMPLE, replay, run

ROOT = Path(__file__).parents[2]
ROWS = ".waterfall .row"
SELECTED = f"{ROWS}[aria-selected=true]"


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with sync_playwright() as playwright:
        if request.param == "chromium":
            launched = playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-quic"])
        else:  # Mozilla's own build, driven by WebDriver BiDi
            launched = playwright.firefox.launch(channel="moz-firefox", executable_path=tool("firefox-esr"))
        yield launched
        launched.close()


@pytest.fixture
def open_report(browser, tmp_path):
    file, faults, pages = tmp_path / "report.html", [], []

    def opened(path, *flags, watched=True, **settings):
        done = run(tmp_path, "report", path, "--html", file, *flags)
        assert done.returncode == 0, done.stderr
        page = browser.new_page(
            **{"viewport": {"width": 1400, "height": 900}, "timezone_id": "UTC", **settings}
        )
        pages.append(page)
        if watched:
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda message: faults.append(message.text))
            page.on(
                "request", lambda request: request.url.startswith(file.as_uri()) or faults.append(request.url)
            )
        page.goto(file.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


def axis(page):
    return page.locator(".axis span").all_text_contents()


def three_days(folder):
    for day in range(3):
        log = troubled(
            session=str(uuid.UUID(int=day + 1)), clock=START + timedelta(days=day), cwd=f"/srv/app{day}"
        )
        log.save(folder / "logs")
    return folder / "logs"


def test_findings_ledger_rows_and_plots_lead_to_their_spans(open_report, tmp_path):
    page = open_report(troubled().save(tmp_path))
    assert page.locator("h2").first.text_content() == "Findings"
    page.locator(".failures a").click()
    expect(page.locator(SELECTED)).to_contain_text("cart.py:9: KeyError")
    expect(page.locator(SELECTED)).to_be_in_viewport()

    page.get_by_role("button", name="Files deleted").click()
    for _ in range(2):  # the second time, the address is already the link's
        page.get_by_role("button", name="Fold or unfold").click()
        page.get_by_placeholder("Search spans").fill("npm")
        page.locator("a.entry").click()
        expect(page.locator(SELECTED)).to_be_in_viewport()
        expect(page.locator(".details")).to_contain_text("deleted old.py (inferred)")
    page.reload()
    expect(page.locator(SELECTED)).to_contain_text("rm old.py")

    expect(page.locator(".plots svg")).to_have_count(3)
    plot = page.locator(".plots svg").first
    plot.click(position={"x": plot.bounding_box()["width"] - 12, "y": 50})
    expect(page.locator(".details")).to_contain_text("rebuilt by this response")


def test_a_click_on_the_cursor_line_of_a_plot_goes_to_its_span(open_report):
    page = open_report(SAMPLE)
    page.locator(".plots svg").first.hover(position={"x": 200, "y": 50})
    line = page.locator(".plots .cursor").first.bounding_box()
    page.mouse.click(line["x"] + line["width"] / 2, line["y"] + 30)
    expect(page.locator(SELECTED)).to_contain_text("claude-opus")
    expect(page.locator(SELECTED)).to_be_in_viewport()


def test_risks_lead_and_are_marked_in_the_waterfall(open_report, tmp_path):
    log = troubled()
    log.use("push", "Bash", {"command": "git push -f"})
    page = open_report(log.save(tmp_path))
    expect(page.locator(".finding").first).to_contain_text("Destructive Git: git push --force")
    page.locator(".risks a").click()
    expect(page.locator(f"{SELECTED} .flag")).to_have_text("risk")
    page.get_by_placeholder("Search spans").fill("destructive_git")
    expect(page.get_by_role("status")).to_contain_text("1 of")
    page.evaluate("history.back()")
    expect(page.locator(".risks")).to_be_in_viewport()


def test_a_session_reads_as_a_conversation(open_report, tmp_path):
    log = Transcript()
    log.user("Fix the cart")
    log.respond({"type": "thinking", "thinking": "I wonder"}, {"type": "text", "text": "Looking."})
    log.use("read", "Read", {"file_path": "cart.py"}, "line\n" * 300)
    log.use("again", "Read", {"file_path": "tax.py"}, "line\n" * 300)
    log.add(
        "attachment", attachment={"type": "queued_command", "prompt": "And the tax", "commandMode": "prompt"}
    )
    log.say("Both are fixed. " + "Truly. " * 500 + "The end.")
    page = open_report(log.save(tmp_path), "--content", "full")
    said = page.locator(".conversation .said")
    expect(said).to_contain_text(["Fix the cart", "Looking.", "And the tax", "The end."])
    expect(page.locator(".conversation")).not_to_contain_text("I wonder")
    page.locator("summary", has_text="reasoning").click()
    expect(page.locator(".reasoning")).to_have_text("I wonder")

    page.get_by_role("link", name="Turn 2").click()
    expect(page.locator(".details h4")).to_have_text(["Prompt", "Answer"])
    page.locator(ROWS, has_text="cart.py").locator(".title").click()
    assert page.locator(".details").evaluate("panel => (panel.scrollTop = 200, panel.scrollTop)") > 0
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator(SELECTED)).to_contain_text("tax.py")
    assert page.locator(".details").evaluate("panel => panel.scrollTop") == 0


def test_failed_requests_can_be_read_and_found_and_times_keep_their_seconds(open_report, tmp_path):
    log = Transcript(clock=START.replace(hour=23, minute=59, second=40))
    log.user("Go")
    for attempt in 1, 2:
        error = {"status": 529, "error": {"error": {"type": "overloaded_error", "message": "Overloaded now"}}}
        log.add("system", after=16, subtype="api_error", error=error, retryAttempt=attempt, retryInMs=15_000)
    log.say(after=20)
    page = open_report(log.save(tmp_path), "--content", "full")
    page.locator(".failures a").click()
    expect(page.locator(SELECTED)).to_contain_text("Model requestfailed: ")
    for text in "Overloaded now", "Attempt2", "after 15.0s", "2026-03-10 00:00:13":
        expect(page.locator(".details")).to_contain_text(text)
    page.get_by_placeholder("Search spans").fill("overloaded now")
    expect(page.locator(f"{ROWS}.request")).to_have_count(2)


def test_search_fold_and_zoom_by_keyboard(open_report):
    page = open_report(SAMPLE)
    keys, whole = page.keyboard, axis(page)
    keys.press("/")
    keys.type("ASSERT 1798")
    expect(page.get_by_role("status")).to_have_text("2 of 29 spans")
    expect(page.locator(ROWS)).to_have_count(4)
    keys.press("Enter")
    expect(page.locator(".details")).to_contain_text("pytest -q tests/test_cart.py")
    page.get_by_placeholder("Search spans").fill("")

    page.get_by_role("tree").focus()
    keys.press("Enter")
    assert axis(page)[0].startswith("10:00:04.")
    keys.press("0")
    assert axis(page) == whole
    for key in ("ArrowLeft", "ArrowLeft", "ArrowDown"):
        keys.press(key)
    expect(page.locator(SELECTED)).to_contain_text("Turn 2")
    expect(page.locator(ROWS, has_text="Turn 1")).to_have_attribute("aria-expanded", "false")


def test_the_mouse_zooms(open_report, browser):
    page = open_report(SAMPLE)
    page.get_by_role("button", name="Waterfall").click()
    whole, box = axis(page), page.locator(".lane").nth(3).bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.255, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 9, steps=3)
    page.mouse.up()
    assert whole[1] <= axis(page)[0] < axis(page)[3] < whole[2]
    page.get_by_role("button", name="Show the whole session").click()
    page.locator(ROWS, has_text="Explore").locator(".title").dblclick()
    if browser.browser_type.name == "firefox":  # its driver sends two single clicks
        page.keyboard.press("Enter")
    bar = page.locator(f"{SELECTED} .bar").bounding_box()
    assert bar["width"] > 0.9 * box["width"]
    page.mouse.move(bar["x"] + 50, bar["y"])
    before = axis(page)
    page.keyboard.down("Control")
    page.mouse.wheel(0, 100)
    expect(page.locator(".axis span").last).not_to_have_text(before[-1])


def test_a_folder_lists_its_sessions(open_report, tmp_path):
    page = open_report(three_days(tmp_path))
    expect(page.locator(".sessions tbody tr")).to_have_count(3)
    page.get_by_placeholder("Search sessions").fill("app1")
    page.locator(".sessions tbody a").click()
    expect(page.locator("h1")).to_contain_text(str(uuid.UUID(int=2)))
    page.evaluate("history.back()")
    expect(page.locator("h1")).to_have_text("3 sessions")
    page.locator(".recurring a").first.click()
    expect(page.locator("h1")).to_contain_text(str(uuid.UUID(int=3)))
    expect(page.locator(SELECTED)).to_contain_text("KeyError")
    expect(page.locator(SELECTED)).to_be_in_viewport()


def test_a_folders_sessions_sort_its_ledger_is_searched_and_back_keeps_the_place(open_report, tmp_path):
    for day in range(3):
        log = troubled(
            session=str(uuid.UUID(int=day + 1)), clock=START + timedelta(days=day), cwd=f"/srv/app{day}"
        )
        log.say(tokens=usage(output=(9_000, 1_000_000, 0)[day]))
        log.save(tmp_path / "logs")
    page = open_report(tmp_path / "logs")
    projects = page.locator(".sessions td.name")
    for expected in ["app1", "app0", "app2"], ["app2", "app0", "app1"]:
        page.get_by_role("button", name="Sort by Cost").click()
        expect(projects).to_have_text(expected)

    page.get_by_role("button", name="Ledger", exact=True).click()
    page.get_by_placeholder("Search the ledger").fill("deleted app1/old")
    expect(page.locator("a.entry")).to_have_count(1)
    place = page.evaluate("scrollY")
    page.locator("a.entry").dispatch_event("click")  # Playwright's own click would scroll first
    expect(page.locator("h1")).to_contain_text(str(uuid.UUID(int=2)))
    expect(page.locator(SELECTED)).to_contain_text("rm old.py")
    page.evaluate("history.back()")
    expect(projects).to_have_text(expected)
    expect(page.get_by_placeholder("Search the ledger")).to_have_value("deleted app1/old")
    assert page.evaluate("scrollY") == place > 0
    expect(page.locator("a.entry")).to_be_focused()

    page.get_by_role("button", name="Light or dark").click()
    theme = page.locator("html").get_attribute("data-theme")
    page.reload()
    expect(projects).to_have_text(expected)
    expect(page.locator("html")).to_have_attribute("data-theme", theme)


def test_totals_and_costs_by_day_and_project_follow_the_search_and_the_days(open_report, tmp_path):
    late = Transcript(clock=START.replace(day=11, hour=23, minute=59), cwd="/srv/app2")
    late.user("Go")
    late.say(tokens=usage(0, output=100_000))
    late.user("Go on", after=120)
    late.say(tokens=usage(0, output=200_000))
    late.save(folder := three_days(tmp_path))
    page = open_report(folder)
    days, cost = page.locator(".days tbody tr"), page.locator(".figure", has_text="Cost").locator("b")
    whole = cost.text_content()
    expect(days.locator("td.name")).to_have_text([f"2026-03-{day:02}" for day in (12, 11, 10, 9)])
    expect(page.locator(".projects tbody tr").first).to_contain_text("app22")
    assert len(set(page.locator(".turns td.session").all_text_contents())) == 2  # three ids begin alike

    page.get_by_placeholder("Search sessions").fill(late.session)
    expect(cost).to_have_text("$4.50")
    page.get_by_placeholder("Search sessions").fill("")
    expect(cost).to_have_text(whole)
    page.get_by_label("From", exact=True).fill("2026-03-12")
    expect(cost).to_have_text("$3.00")
    expect(page.locator(".sessions tbody tr")).to_have_count(1)
    page.get_by_label("From", exact=True).fill("2026-03-10")
    page.get_by_label("To", exact=True).fill("2026-03-10")
    expect(page.locator(".projects td.name")).to_have_text(["app1"])


def test_an_edit_is_a_diff_and_a_reply_is_rendered(open_report, tmp_path):
    log = Transcript()
    log.user("Go")
    edit(log, "edit", "cart.py", 7, [" same", "-<b>old</b>", *(f"+new line {n}" for n in range(4000))])
    log.say(
        "## Done\n\n| Name | Cost |\n|---|---|\n| **tea** | 3 |\n\n```py\nx = 1\n```\n\n3. third\n\n"
        "[link](https://example.com/a) ![picture](https://example.com/b.png) "
        "[run](javascript:alert(1)) <i>x</i>"
    )
    page = open_report(log.save(tmp_path), "--content", "full")
    reply = page.locator(".conversation .markdown")
    expect(reply.locator("td strong")).to_have_text("tea")
    expect(reply.locator("pre")).to_have_text("x = 1")
    expect(reply.locator("ol")).to_have_attribute("start", "3")
    expect(reply).to_contain_text("link (https://example.com/a) [image: picture] (https://example.com/b.png)")
    expect(reply).to_contain_text("<i>x</i>")
    assert reply.locator("a, img, i").count() == 0

    page.locator("summary", has_text="1 edit").click()
    page.locator(".conversation .call a").click()
    for place in ".conversation", ".details":
        expect(page.locator(f"{place} .diff del")).to_have_text("-<b>old</b>")
        expect(page.locator(f"{place} .diff ins").last).to_have_text("+new line 3999")
    assert page.locator(".details").bounding_box()["width"] > 500


def test_a_search_marks_its_matches_and_goes_to_them(open_report, tmp_path):
    log = Transcript()
    log.user("Go")
    log.say("Filler.\n\n" * 200 + "A Needle (one).", stop=None)
    log.say("Filler.\n\n" * 200, stop=None)
    log.use("grep", "Bash", {"command": "grep needle a"}, "filler\n" * 200 + "haystack")
    for name in ".env", ".env.example":
        log.use(name, "Read", {"file_path": name})
    log.use("remove", "Bash", {"command": "rm -rf build"})
    page = open_report(log.save(tmp_path), "--content", "full")
    page.get_by_role("button", name="Conversation").click()
    page.get_by_placeholder("Search the conversation").fill("needle")
    for text, place in ("Needle", ".markdown"), ("needle", ".call"):
        expect(page.locator(f"{place} mark.current")).to_have_text(text)
        expect(page.locator("mark.current")).to_be_in_viewport()
        page.keyboard.press("Enter")

    page.get_by_role("button", name="Waterfall").click()
    page.get_by_placeholder("Search spans").fill("haystack")
    page.keyboard.press("Enter")
    expect(page.locator(".details mark")).to_be_in_viewport()

    for query, targets in ("read .env -example -tool", [".env"]), ("rm -rf", ["Bash rm -rf build"]):
        page.get_by_placeholder("Search the ledger").fill(query)
        expect(page.locator("a.entry .target")).to_have_text(targets)


def test_a_link_may_be_short_and_a_wrong_one_says_so(open_report, tmp_path):
    folder = three_days(tmp_path)
    troubled().save(folder)
    span = replay(folder / f"{Transcript().session}.jsonl").tool("remove").span_id.hex()
    page = open_report(folder)
    for address, fault in (
        ("session=nothing", "This page has no session nothing."),
        (f"session=6c1d52be-93f4&span={span[:8]}", None),
        ("session=6c1d52be&span=0123456789", "This page has no span 0123456789."),
        ("session=0000", "Several sessions' ids start with 0000."),
        (f"span={span}", None),
    ):
        page.evaluate("address => { location.hash = address }", address)
        if fault:
            expect(page.get_by_role("alert")).to_contain_text(fault)
            expect(page.get_by_role("alert")).to_be_in_viewport()
        else:
            expect(page.get_by_role("alert")).to_be_hidden()
            expect(page.locator(SELECTED)).to_contain_text("rm old.py")


def test_a_list_is_one_stop_of_the_tab_key_and_back_restores_the_focus(open_report, tmp_path):
    log = Transcript()
    for number in range(200):
        log.user("Go")
        log.use(f"read{number}", "Read", {"file_path": f"file{number}.py"})
    page, keys = (page := open_report(log.save(tmp_path))), page.keyboard
    stops = "nodes => nodes.filter(node => node.tabIndex >= 0).length"
    assert page.locator(".entries .list, .entries .list *").evaluate_all(stops) == 1
    assert page.locator(".turns tbody *").evaluate_all(stops) == 1
    page.locator(".turns a").first.press("ArrowDown")
    expect(page.locator(".turns a").nth(1)).to_be_focused()

    page.get_by_label("Ledger rows").press("End")
    keys.press("ArrowUp")
    keys.press("Enter")
    expect(page.locator(SELECTED)).to_contain_text("file199.py")
    page.evaluate("history.back()")
    expect(page.locator("a.entry.tool", has_text="file199.py")).to_be_focused()


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # Firefox is tapped below
def test_a_phone_opens_what_is_tapped_and_shows_whole_ledger_rows(open_report, tmp_path):
    page = open_report(three_days(tmp_path), viewport={"width": 390, "height": 800}, has_touch=True)
    page.get_by_role("button", name="Ledger", exact=True).click()
    page.get_by_placeholder("Search the ledger").fill("deleted app1")
    row = page.locator("a.entry")
    expect(row).to_have_count(1)
    for part in row.locator(".target, .when, code").all():
        assert part.evaluate("part => part.clientWidth > 0 && part.scrollWidth <= part.clientWidth")
    row.scroll_into_view_if_needed()
    box = row.bounding_box()
    page.touchscreen.tap(box["x"] + 50, box["y"] + 10)
    expect(page.locator(SELECTED)).to_contain_text("rm old.py")

    opened = []
    for share in 0.15, 0.55, 0.95:
        plot = page.locator(".plots svg").first
        plot.evaluate("plot => plot.scrollIntoView({ block: 'center' })")
        box = plot.bounding_box()
        page.touchscreen.tap(box["x"] + box["width"] * share, box["y"] + 50)
        expect(page.locator(SELECTED)).to_be_in_viewport()
        opened.append(page.locator(".details dd").nth(1).text_content())
    assert opened == sorted(set(opened))


def test_firefox_opens_what_is_tapped(tmp_path):
    file = tmp_path / "report.html"
    run(tmp_path, "report", troubled().save(tmp_path), "--html", file)
    with firefox(tmp_path) as page:
        page.send("SetWindowRect", width=500, height=900)  # its narrowest
        page.send("Navigate", url=file.as_uri())

        def tapped(selector, share):
            node, details = (
                f"document.querySelector('{selector}')",
                "document.querySelector('.details').textContent",
            )
            box = page.evaluate(
                f"({node}.scrollIntoView({{ block: 'center' }}), {node}.getBoundingClientRect().toJSON())"
            )
            before = page.evaluate(details)
            page.tap(box["x"] + box["width"] * share, box["y"] + box["height"] / 2)
            return wait_for(lambda: (now := page.evaluate(details)) != before and now, "another span")

        assert "Began10:00:01" in tapped(".plots svg", 0.15)
        assert "rebuilt by this response" in tapped(".plots svg", 0.95)
        assert "read cart.py" in tapped("a.entry.read", 0.5)
        assert "KeyError" in tapped(".waterfall .row.failed .title", 0.5)


@pytest.mark.parametrize("width", [390, 1280])
def test_bars_are_whole_and_in_proportion(open_report, tmp_path, width):
    log = Transcript(model="claude-sonnet-4-5-20250929")
    log.user("Go")
    log.say(tokens=usage(0, output=1_066_667))
    log.model = "claude-haiku-4-5-20251001"
    log.user("Go on")
    log.say(tokens=usage(0, output=1_600_000))
    log.say("word " * 100, tokens=usage(0, output=1), stop=None)
    page = open_report(log.save(tmp_path), viewport={"width": width, "height": 800})
    for table in ".models", ".turns":
        first, second, *_ = (bar.bounding_box()["width"] for bar in page.locator(f"{table} .share").all())
        assert first == pytest.approx(2 * second, rel=0.02)
    clipped = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.parentNode.className)"
    assert width < 900 or page.locator(".scroller").evaluate_all(clipped) == []


@pytest.mark.parametrize("width", [320, 700])
def test_a_narrow_window_cuts_nothing_off(open_report, tmp_path, width):
    log = hostile()
    log.use("long", "Read", {"file_path": "/" + "long" * 80}, after=90_000)
    page = open_report(log.save(tmp_path), "--content", "full", viewport={"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    spilling = (
        "cards => cards.filter(card => card.scrollWidth > card.clientWidth).map(card => card.className)"
    )
    assert page.locator(".card, .figure, #top").evaluate_all(spilling) == []


def test_a_long_prompt_takes_one_line_of_the_cost_by_turn(open_report, tmp_path):
    log = troubled()
    log.user("Look at the cart again. " * 20)
    log.say()
    rows = open_report(log.save(tmp_path), "--content", "full").locator(".turns tbody tr")
    heights = rows.evaluate_all("rows => rows.map(row => row.offsetHeight)")
    assert len(heights) == 3 and max(heights) < 40


def test_the_script_is_clean():
    done = subprocess.run(
        [tool("biome"), "ci", "--error-on-warnings"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_markup_stays_text(open_report, tmp_path):
    page = open_report(hostile().save(tmp_path), "--content", "full")
    page.get_by_role("tree").focus()
    for _ in range(18):
        page.keyboard.press("ArrowDown")
    for part in (
        ".intro",
        ".failures",
        ".deletions",
        ".waterfall .list",
        ".details",
        ".models",
        ".entries",
        ".transcript",
    ):
        expect(page.locator(part)).to_contain_text("<img src=x onerror=")
    assert page.locator("img").count() == 0 and page.title().endswith("Session Report")
    assert "\u202e" not in page.locator("main").text_content()


def test_the_policy_forbids_requests(open_report):
    page = open_report(SAMPLE, watched=False)
    with receiver("http/protobuf") as server:
        blocked = page.evaluate(
            """url => new Promise(resolve => {
                addEventListener("securitypolicyviolation", event => resolve(event.effectiveDirective));
                fetch(url, {method: "POST", mode: "no-cors"}).then(() => resolve("sent"), () => {});
            })""",
            server.endpoint,
        )
        assert (blocked, server.requests) == ("connect-src", [])


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # Firefox cannot be told the system's scheme
def test_themes(open_report, tmp_path, scheme):
    """With --basetemp, this also leaves the pictures that docs/images shows."""
    page = open_report(SAMPLE, color_scheme=scheme, viewport={"width": 1280, "height": 1400})
    page.locator(ROWS, has_text="Bash pytest").first.locator(".title").click()
    page.screenshot(path=tmp_path / f"report-{scheme}.png")

    def is_dark():
        return page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")

    assert is_dark() == (scheme == "dark")
    page.get_by_role("button", name="Light or dark").click()
    assert is_dark() != (scheme == "dark")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_20000_spans_put_only_a_screenful_in_the_document(open_report, tmp_path):
    log = Transcript()
    for call in range(10_000):
        if call % 100 == 0:
            log.user("Go on")
        log.call(f"c{call}", "Read", {"file_path": f"/srv/file{call}.py"}, tokens=usage(read=call * 10))
        log.result(f"c{call}")
    fail(log, "last", "make", "error: the very last")
    page = open_report(log.save(tmp_path))
    expect(page.get_by_role("status")).to_have_text("20,103 spans")

    page.get_by_role("tree").press("End")
    expect(page.locator(SELECTED)).to_contain_text("the very last")
    page.get_by_role("tree").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    expect(page.locator(ROWS, has_text="file5000.py")).to_have_count(1)
    assert page.locator("*").count() < 1_500
    assert len(page.locator(".plots").inner_html()) < 200_000

    page.get_by_placeholder("Search the ledger").fill("read file7777")
    page.locator("a.entry.read").click()
    expect(page.locator(SELECTED)).to_contain_text("file7777.py")
    expect(page.locator(SELECTED)).to_be_in_viewport()
