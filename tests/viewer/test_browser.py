"""The pages in real Chromium: as files, and as the viewer serves them."""

import asyncio
import os
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import yaml
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from support import reports
from support.browser import chromium
from support.cli import kurabe, number_of, start, truthful
from support.reports import HOSTILE, HOSTILE_AS_SHOWN
from support.server import ScriptedServer

import kurabe as library

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("chromium is not on PATH: run scripts/install-browser.sh")
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")

    def build():
        runs = {make.__name__: make(folder) for make in (reports.classified, reports.acted)}
        runs |= {"tagged": reports.tagged(folder), "judged": reports.judged(folder)}
        runs["old"] = reports.checked(folder, "yes, today", "no", "yes")
        runs["new"] = reports.checked(folder, "no, today", f"yes {HOSTILE}", "yes")
        for name, run in runs.items():
            kurabe("report", run, "--store", folder / "store", "-o", folder / f"{name}.html")
        return runs

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop.
        runs = pool.submit(build).result()
    with reports.viewer(folder, "--cases", folder / "kept.yaml") as address:
        yield SimpleNamespace(folder=folder, runs=runs, address=address)


@pytest.fixture
def page(browser):
    """A page that must log no error, run no injected script, and ask nothing of another host."""
    page, errors, requests = browser.new_page(), [], []
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    page.on("pageerror", errors.append)
    page.on("request", lambda request: requests.append(request.url))
    yield page
    home = "/".join(requests[0].split("/")[:3]) + "/"
    assert page.evaluate("window.broken") is None
    assert errors == []
    assert all(url.startswith(home if "http" in home else requests[0]) for url in requests)
    page.close()


@pytest.fixture(params=["file", "viewer"])
def visit(request, site, page):
    def go(name):
        served = f"{site.address}/runs/{site.runs[name]}"
        page.goto(served if request.param == "viewer" else (site.folder / f"{name}.html").as_uri())
        expect(page.locator("#count")).to_contain_text("case")

    return go


def expect_cases(page, *numbers):
    expect(page.locator("#grid th b")).to_have_text([f"c{number}" for number in numbers])


def test_the_grid_is_filtered_searched_and_paged(page, visit):
    visit("classified")
    page.get_by_role("button", name="Next", exact=True).click()
    expect_cases(page, *range(25, 30))
    for kind, cases in {"Unreadable": [0], "Error": [5], "Arms disagree": range(5)}.items():
        page.get_by_label(kind, exact=True).check()
        expect_cases(page, *cases)
    page.get_by_label("Wrong", exact=True).check()
    page.locator("#arm").select_option("1")
    expect(page.locator("#count")).to_have_text("No case matches.")
    page.get_by_label("All", exact=True).check()
    page.locator("#tag").select_option(label="part: early")
    expect_cases(page, *range(10))
    page.locator("#search").fill("良いpc")
    expect_cases(page, 7)


def test_a_confusion_cell_leads_to_its_cases(page, visit):
    visit("classified")
    page.get_by_title("zero: expected positive, answered negative").click()
    expect_cases(page, 1, 3)
    expect(page.locator("#grid")).to_be_in_viewport()
    page.get_by_title("zero: expected negative, answered no answer").click()
    expect_cases(page, 0)
    page.locator("#chosen").click()
    expect(page.locator("#count")).to_have_text("1–25 of 30 cases")


def test_a_case_opens_by_keyboard_and_its_hostile_text_is_only_text(page, visit):
    visit("classified")
    page.keyboard.press("/")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#sheet .reply")).to_have_text(HOSTILE_AS_SHOWN)
    expect(page.locator("#sheet dd").first).to_contain_text(HOSTILE_AS_SHOWN)
    assert page.locator("img, #sheet script").count() == 0
    page.keyboard.press("j")
    expect(page.locator("#sheet-title")).to_have_text("Case c1")
    page.keyboard.press("Escape")
    expect(page.locator("#grid th button").first).to_be_focused()


def test_a_vote_opens_to_its_samples_and_their_prompts(page, visit):
    visit("classified")
    page.locator("#grid tbody tr").nth(1).locator("td button").last.click()
    samples = page.locator(".attempt[open] .step.strategy")
    expect(samples.locator(".state.right")).to_have_text(["positive"] * 3)
    samples.last.locator("summary").click()
    expect(samples.last).to_contain_text("review #1")
    expect(samples.last.locator(".reply")).to_contain_text('"label": "positive"')


def test_the_words_that_were_read_are_marked(page, visit):
    visit("classified")
    page.locator("#grid tbody tr").nth(1).locator("td button").first.click()
    expect(page.locator(".attempt[open] mark")).to_have_text(re.compile("^(posi|nega)tive$"))


def test_an_application_opens_to_its_turns_context_calls_and_judge(page, tmp_path):
    def app(messages):
        return library.Output("Done.", context=[HOSTILE], tool_calls=[{"name": "refund"}])

    def judge(prompt):
        return '{"reason": "It is curt.", "pass": false}'

    def build():
        case = {"turns": ["Hello", "Refund me"], "must_not_call": ["refund"], "rubric": "Kind"}
        library.run([case], model=app, judge=judge, store=tmp_path)
        kurabe("report", "last", "--store", tmp_path, "-o", tmp_path / "app.html")

    with ThreadPoolExecutor() as pool:
        pool.submit(build).result()
    page.goto((tmp_path / "app.html").as_uri())
    page.locator("#grid th button").first.click()
    expect(page.locator(".attempt .failures")).to_contain_text("calls the forbidden refund")
    shown = ["Hello", "Done.", "Refund me", HOSTILE_AS_SHOWN, "refund", "It is curt."]
    expect(page.locator(".attempt .text.prose")).to_contain_text(shown)


def test_an_agent_opens_to_its_steps(page, visit):
    visit("acted")
    page.locator("#grid th button").first.click()
    expect(page.locator(".step > summary b")).to_have_text(["model", "tool search", "model"])
    expect(page.locator(".step.tool")).to_contain_text("Tomas Reve")
    page.locator(".earlier summary").last.click()
    expect(page.locator(".earlier .text").last).to_contain_text("Observation")


def test_a_tagged_sentence_opens_to_its_aligned_words(page, visit):
    visit("tagged")
    page.get_by_title("gold VERB, given NOUN").click()
    expect(page.locator("#count")).to_have_text("1 case")
    page.locator("#grid th button").click()
    expect(page.locator(".stretch.differs > div")).to_have_text(
        ["東京PROPN駅NOUN", "東京駅PROPN", "行くVERB", "行くNOUN"]
    )


def test_charts_follow_the_theme_and_the_page_fits_a_phone(page, visit):
    page.set_viewport_size({"width": 360, "height": 700})
    visit("classified")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    label = page.locator("#chart-votes text").first
    expect(label).to_have_css("fill", "rgb(98, 104, 111)")
    page.emulate_media(color_scheme="dark")
    expect(label).to_have_css("fill", "rgb(155, 161, 169)")
    page.locator("#theme").click()
    expect(label).to_have_css("fill", "rgb(98, 104, 111)")


def test_one_click_adds_a_failed_case(page, site):
    page.goto(f"{site.address}/runs/{site.runs['classified']}#case-2")
    page.get_by_role("button", name="Add to").click()
    expect(page.locator(".adding")).to_contain_text("kept.yaml as c2.")
    (case,) = yaml.safe_load((site.folder / "kept.yaml").read_text())
    assert case["must_include"] == ["negative"]


def test_the_latest_two_runs_are_compared_from_the_list(page, site):
    page.goto(site.address)
    expect(page.locator(".runs li")).to_have_count(len(site.runs))
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_have_text("1 case broke, and 1 was fixed.")
    page.get_by_label("Fixed 1").check()
    expect(page.locator(".change:visible .text")).to_have_text(["no", f"yes {HOSTILE_AS_SHOWN}"])


def test_a_run_in_progress_is_followed_to_its_end(page, tmp_path):
    halfway, carry_on = threading.Event(), threading.Event()

    async def reply(body):
        if number_of(body) >= 10:
            halfway.set()
            await asyncio.to_thread(carry_on.wait, 60)
        return truthful(body)

    options = ("-s", "zero", "--concurrency", 1, "--store", tmp_path / "store")
    with (
        ScriptedServer(reply) as server,
        start("run", reports.review_file(tmp_path), *options, *reports.asking(server)),
    ):
        assert halfway.wait(60)
        with reports.viewer(tmp_path, "last") as address:
            page.goto(address)
            expect(page.locator(".progress")).to_contain_text("Unfinished: 10 of 30 records")
            expect(page.locator("main")).not_to_contain_text("no new call")
            page.locator("#search").fill("review #1")
            expect_cases(page, 1)
            page.locator("#grid th button").click()
            carry_on.set()
            expect(page.locator(".progress")).to_have_count(0)
            expect_cases(page, 1, *range(10, 20))
            expect(page.locator("#sheet-title")).to_be_visible()
            expect(page.locator("main")).to_contain_text("really sent 30 calls")
            expect(page.locator("h1")).to_contain_text("on 30 cases")


def test_filters_and_the_open_case_survive_a_reload_and_back_undoes_each(page, visit):
    visit("classified")
    page.get_by_title("zero: expected positive, answered negative").click()
    expect_cases(page, 1, 3)
    page.locator("#search").fill("#3")
    expect_cases(page, 3)
    page.locator("#grid th button").click()
    expect(page.locator("#sheet-title")).to_have_text("Case c3")
    page.reload()
    expect(page.locator("#sheet-title")).to_have_text("Case c3")
    expect_cases(page, 3)
    page.go_back()
    expect(page.locator("#sheet")).to_be_hidden()
    page.go_back()
    expect_cases(page, 1, 3)
    page.go_back()
    page.get_by_role("button", name="Next", exact=True).click()
    page.reload()
    expect_cases(page, *range(25, 30))


@pytest.mark.parametrize(
    ("typed", "cases"), [("良いpc", [7]), ("\\x1b[31m", [0]), ("＃２９", [29])]
)
def test_the_file_and_the_viewer_find_the_same_cases(page, visit, typed, cases):
    visit("classified")
    page.locator("#search").fill(typed)
    expect_cases(page, *cases)


def test_the_grid_keeps_its_header_and_the_theme_is_remembered(page, visit):
    visit("classified")
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator("#grid tbody tr")).to_have_count(25)
    page.locator(".frame").evaluate("frame => { frame.scrollIntoView(); frame.scrollTop = 1e4 }")
    expect(page.locator("#grid tbody tr").last).to_be_in_viewport()
    expect(page.locator("#grid thead th").first).to_be_in_viewport()


def test_a_broken_case_opens_old_beside_new(page, site):
    page.goto(f"{site.address}/compare?old={site.runs['old']}&new={site.runs['new']}")
    page.get_by_label("Broken 1").check()
    page.locator(".change:visible summary").press("Enter")
    for _ in range(2):
        replies = page.locator(".change:visible .traces .text.code")
        expect(replies).to_have_text(["yes, today", "no, today"])
        page.reload()
    page.get_by_role("link", name="Open it in its run").last.click()
    expect(page.locator("#sheet-title")).to_have_text("Case q0")


def test_the_list_of_runs_is_searched(page, site):
    page.goto(site.address)
    page.locator("#search").fill("VOTE reviews")
    page.reload()
    expect(page.locator(".runs li:visible code")).to_have_text([site.runs["classified"]])
    page.go_back()
    expect(page.locator(".runs li:visible")).to_have_count(len(site.runs))


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_every_view_fits_and_has_no_serious_fault_of_access(page, site, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    runs = site.runs
    views = {
        "": ".runs",
        f"/runs/{runs['classified']}": "#grid tbody tr",
        f"/runs/{runs['acted']}#case-0": ".attempt",
        f"/runs/{runs['tagged']}#case-0": ".attempt",
        f"/compare?old={runs['old']}&new={runs['new']}&open=0": ".attempt",
        f"/runs/{runs['judged']}": "#grid tbody tr",
        f"/runs/{runs['judged']}/label": "form",
    }
    for path, ready in views.items():
        page.goto(site.address + path)
        page.wait_for_selector(ready)
        assert page.evaluate("document.documentElement.scrollWidth") == width, path
        ends = page.locator("nav a").evaluate_all(
            "as => as.map(a => a.getBoundingClientRect().right)"
        )
        assert max(ends, default=0) <= width
        found = Axe().run(page, options={"preload": False}).response["violations"]
        serious = [each for each in found if each["impact"] in ("serious", "critical")]
        assert [
            (x["id"], x["nodes"][0]["html"], x["nodes"][0]["failureSummary"]) for x in serious
        ] == [], path
