"""A report's size and how soon it is usable, and how soon the viewer opens a large run.

Replies are scripted: random words of the review, which compress worse than real ones.
Needs Playwright and scripts/install-browser.sh.
"""

import json
import os
import random
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page

from benchmarks.measure import KURABE, judge, measure, read_rows, say, scratch, write_rows
from benchmarks.workload import LABELS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium
from support.cli import start
from support.server import ScriptedServer, last_prompt

STRATEGIES = ("zero", "few(5)", "few(12)", "cot", "vote(cot, n=5)")
COPIES = 10


def run(options: Namespace) -> None:
    test, train = (options.data / "imdb" / f"{split}.jsonl" for split in ("test", "train"))
    with scratch() as folder:
        run_arms(test, train, folder / "small")
        score_copies(test, folder / "large")
        say(f"{'':48} {'wall':>7} {'CPU':>7}")
        with chromium() as browser:
            for name in ("small", "large"):
                measure_file(browser, folder / name)
            measure_viewer(browser, folder / "large")
            score_arms(folder / "longest", options.cases or 100_000, 1)
            measure_viewer(browser, folder / "longest")
        measure_growth(folder)


def score_arms(store: Path, cases: int, arms: int) -> None:
    draw = random.Random(0)
    rows = (
        {"text": f"wonderful {n}"[n % 2 :], "label": LABELS[n % 2]}
        | {f"a{arm}": draw.choice(LABELS) for arm in range(arms)}
        for n in range(cases)
    )
    file = write_rows(store.with_suffix(".jsonl"), rows)
    replies = (f"--pred={file}:a{arm}" for arm in range(arms))
    measure(*KURABE, "score", file, *replies, "--store", store)


def measure_growth(folder: Path) -> None:
    pages, stores = [], []
    for arms in (50, 500):
        score_arms(store := folder / f"arms{arms}", 30, arms)
        taken = measure(*KURABE, "report", "--store", store, "-o", store.with_suffix(".html"))
        pages.append(store.with_suffix(".html").stat().st_size / 1e6)
        say(f"{arms} arms: a page of {pages[-1]:.1f} MB, made in {taken.peak_megabytes:.0f} MB")
    judge(f"{pages[1] / pages[0]:.1f} times the page", "at most 11", pages[1] <= 11 * pages[0])
    data = write_rows(folder / "sum.jsonl", [{"question": "3 + 4?", "answer": 7}])
    for steps in (20, 200):
        step = "Thought: {}" + " Once more." * 100 + "\nAction: calculator[1 + 1]"
        with ScriptedServer(lambda body, step=step: step.format(len(body["messages"]))) as server:
            agent = ("-s", f"react(steps={steps})", "--tool", "calculator")
            store = folder / f"steps{steps}"
            measure(*KURABE, "run", data, *agent, "-m", f"openai:m@{server.url}", "--store", store)
        stores.append(sum(file.stat().st_size for file in store.iterdir()) / 1e6)
        say(f"{steps} steps: a store of {stores[-1]:.2f} MB")
    judge(f"{stores[1] / stores[0]:.1f} times the store", "at most 12", stores[1] <= 12 * stores[0])


def scripted_reply(text: str, seed: object) -> str:
    draw = random.Random(f"{seed} {text}")
    reason = " ".join(draw.choices(text.split(), k=60))
    confidence = draw.randrange(50, 100) / 100
    return json.dumps({"label": draw.choice(LABELS), "confidence": confidence, "reason": reason})


def run_arms(test: Path, train: Path, store: Path) -> None:
    def reply(body: dict[str, Any]) -> str:
        return scripted_reply(last_prompt(body), (body.get("seed"), len(body["messages"])))

    arms = [word for strategy in STRATEGIES for word in ("-s", strategy)]
    with ScriptedServer(reply) as server:
        data = (test, "--train", train, "--labels", ",".join(LABELS))
        measure(*KURABE, "run", *data, *arms, "-m", f"openai:m@{server.url}", "--store", store)


def score_copies(test: Path, store: Path) -> None:
    rows = [
        {"text": f"{row['text']} ({copy})", "label": row["label"]}
        for copy in range(COPIES)
        for row in read_rows(test)
    ]
    options = ["--labels", ",".join(LABELS), "--store", store]
    for arm in range(len(STRATEGIES)):
        replies = ({"output": scripted_reply(row["text"], arm)} for row in rows)
        options += ["--pred", write_rows(store.with_name(f"arm{arm}.jsonl"), replies)]
    measure(*KURABE, "score", write_rows(store.with_name("copies.jsonl"), rows), *options)


@contextmanager
def timed(what: str, cpu: Callable[[], float]) -> Iterator[None]:
    began, used = time.perf_counter(), cpu()
    yield
    say(f"{what:48} {time.perf_counter() - began:6.2f}s {cpu() - used:6.2f}s")


def browser_cpu(browser: Browser) -> Callable[[], float]:
    session = browser.new_browser_cdp_session()
    return lambda: sum(
        each["cpuTime"] for each in session.send("SystemInfo.getProcessInfo")["processInfo"]
    )


def process_cpu(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def use(page: Page, address: str, cpu: Callable[[], float]) -> None:
    def until_changed(act: Callable[[], object]) -> None:
        before = page.inner_text("#count")
        act()
        changed = "before => document.querySelector('#count').textContent !== before"
        page.wait_for_function(changed, arg=before, timeout=120_000)

    with timed("open it, until the grid is drawn", cpu):
        page.goto(address)
        page.wait_for_selector("#grid tbody tr")
    with timed("open a case", cpu):
        page.locator("#grid th button").first.dispatch_event("click")
        page.wait_for_selector("#sheet .attempt")
    page.keyboard.press("Escape")
    with timed("first filter", cpu):
        until_changed(page.locator("[value=disagree], [value=wrong]").last.check)
    with timed("first search", cpu):
        until_changed(lambda: page.fill("#search", "wonderful"))


def measure_file(browser: Browser, store: Path) -> None:
    file = store.with_suffix(".html").resolve()
    say(f"The {store.name} run, as a file")
    with timed("write it", lambda: os.times().children_user + os.times().children_system):
        measure(*KURABE, "report", "--store", store, "-o", file)
    with browser.new_page() as page:
        use(page, file.as_uri(), browser_cpu(browser))
        said = page.locator("#cases .warnings").all_inner_texts()
    say(" ".join([f"{file.stat().st_size / 1e6:.1f} MB.", *said]))


def measure_viewer(browser: Browser, store: Path) -> None:
    say(f"The {store.name} run, in the viewer")
    in_browser = browser_cpu(browser)
    with start("view", "last", "--store", store, "--port", 0) as viewer, browser.new_page() as page:
        try:
            with timed("start it", lambda: process_cpu(viewer.pid)):
                address = viewer.stdout.readline().strip()
            use(page, address, lambda: process_cpu(viewer.pid) + in_browser())
        finally:
            viewer.terminate()
