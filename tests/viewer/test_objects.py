"""Runs and gates made from Python objects, which another process cannot import."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import kurabe
from kurabe.store.store import Store
from kurabe.viewer.pages import Pages

pytestmark = pytest.mark.usefixtures("here")
NOTEBOOK = """
import kurabe

class Shout(kurabe.Task, frozen=True):
    name = "shout"
    def instruction(self): return "Shout it."
    def read(self, reply): return kurabe.Reading(reply.text.split())

def is_loud(answer): return str(answer).isupper()

rows = [{"id": word, "text": word, "answer": [word.upper()]} for word in ("one", "two", "three")]
for change in (str.upper, str.title):
    app = lambda text: change(text)
    kurabe.run(rows, task=Shout(), model=app, strategy="zero", checks=[is_loud])
"""


@pytest.mark.parametrize("finished", [True, False])
def test_the_viewer_shows_a_run_whose_code_it_cannot_import(finished):
    subprocess.run([sys.executable, "-c", NOTEBOOK], check=True)
    if not finished:
        with Store() as store:
            store.save_run(store.run("last"), "")
    pages = Pages(None, [Path("set.yaml")])
    assert "shout" in pages.runs()
    assert "shout" in pages.run("last")
    assert pages.rows("last", ["wrong"], "two", 0, 10)["total"] == 1
    assert "One" in repr(pages.case("last", 0))
    assert "3 cases broke" in pages.comparison("previous", "last", 0)
    assert "as the draft one" in pages.add_case("last", 0, 0)
    assert yaml.safe_load(Path("set.yaml").read_text())[0]["note"] == "once replied: One"


def test_a_data_frame_of_rows_is_a_baseline():
    cases = [{"id": word, "question": word, "must_include": [word]} for word in ("ab", "cd")]
    before = kurabe.run(cases, model=lambda question: question).to_frame()
    after = kurabe.run(cases, model=lambda question: "ab", baseline=before)
    assert (after.passed, after.gate.diff.broken) == (False, ["cd"])
    assert kurabe.diff(before, list(after.rows())).broken == ["cd"]
    assert kurabe.load().gate == after.gate


def test_case_tests_takes_objects():
    Path("test_set.py").write_text(
        "from kurabe.pytest_cases import case_tests\n"
        "rows = ({'id': w, 'question': w, 'must_include': [w]} for w in ('ab', 'cd', 'ef'))\n"
        "async def app(question): return 'ab ef'\n"
        "def short(reply, question): return question != 'ef'\n"
        "test_case = case_tests(rows, model=app, checks=[short])\n"
    )
    out = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    assert "2 failed, 1 passed" in out, out
