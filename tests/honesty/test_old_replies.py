"""A reply from code or a model that may have changed never passes for a new one."""

import importlib
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.cli import kurabe, number_of, reviews, start, truthful, write_jsonl
from support.server import ScriptedServer, Status, chat

import kurabe as library

APP = """
import os, signal
import shop_logic

def answer(question):
    with open("calls.log", "a") as log:
        log.write(question + "\\n")
    if question == "q7" and os.path.exists("raises"):
        raise RuntimeError("down")
    if question == "q7" and os.path.exists("dies"):
        os.kill(os.getpid(), signal.SIGKILL)
    return shop_logic.reply()
"""
LOGIC = 'from pathlib import Path\nTEXT = Path("reply.txt").read_text()\ndef reply(): return TEXT\n'
BROKEN_LOGIC = 'def reply(): return "no idea"\n'
CHECK = "from shop_rules import LONGEST\ndef short(reply): return len(reply) <= LONGEST\n"
COMMAND = ("run", "cases.jsonl", "-m", "python:app.py:answer", "--concurrency", 1)
BREAKS = {
    "shop_logic.py": BROKEN_LOGIC,
    "reply.txt": "no idea",
    "check.py": "def short(reply): return False\n",
    "shop_rules.py": "LONGEST = 1\n",
}


@pytest.fixture
def app(here):
    checks = {"must_include": "refund", "function": "check.py:short"}
    write_jsonl("cases.jsonl", [{"id": f"c{n}", "question": f"q{n}", **checks} for n in range(10)])
    files = {"app.py": APP, "shop_logic.py": LOGIC, "reply.txt": "a refund", "check.py": CHECK}
    for name, text in (files | {"shop_rules.py": "LONGEST = 99\n", "raises": ""}).items():
        Path(name).write_text(text)


def calls():
    """How often the application has been called since this was last asked."""
    log = Path("calls.log")
    count = len(log.read_text().split()) if log.exists() else 0
    log.unlink(missing_ok=True)
    return count


def in_new_process(*flags, **options):
    process = start(*COMMAND, *flags, **options)
    _, err = process.communicate(timeout=120)
    return process.returncode, err


def accuracy(ran):
    return ran.json["arms"][0]["metrics"]["accuracy"]["value"]


@pytest.mark.parametrize("file", BREAKS)
def test_a_gate_sees_a_break_that_follows_an_error(app, file):
    assert kurabe(*COMMAND, "--min-score", 0.9).code == 3
    Path("raises").unlink()
    Path(file).write_text(BREAKS[file])
    ran = kurabe(*COMMAND, "--min-score", 0.9, "--json")
    assert (ran.code, accuracy(ran), calls()) == (1, 0, 20)


def test_a_gate_does_not_finish_an_ungated_run(app):
    kurabe(*COMMAND)
    Path("raises").unlink()
    ran = kurabe(*COMMAND, "--junit", "out.xml")
    assert (ran.code, calls()) == (0, 20)
    assert "is not resumed" in ran.err


def test_an_ungated_run_resumes_unchanged_code_and_says_so(app):
    assert in_new_process()[0] == 3
    Path("raises").unlink()
    assert (in_new_process()[0], calls()) == (0, 11)
    assert "keeping what your code gave" in repr(library.load())


@pytest.mark.parametrize("file", ["shop_logic.py", "check.py", "shop_rules.py"])
def test_an_ungated_run_starts_again_once_a_module_has_changed(app, file):
    kurabe(*COMMAND)
    Path("raises").unlink()
    Path(file).write_text(BREAKS[file])
    ran = kurabe(*COMMAND, "--json")
    assert accuracy(ran) == 0
    assert f"{file} has changed" in ran.err


def test_a_module_imported_during_a_call_counts_even_after_a_kill(app):
    late = APP.replace("import shop_logic\n", "").replace(
        "    return", "    import shop_logic\n    return"
    )
    Path("app.py").write_text(late)
    Path("raises").rename("dies")
    assert in_new_process()[0] == -9
    Path("dies").unlink()
    Path("shop_logic.py").write_text(BROKEN_LOGIC)
    assert in_new_process()[0] == 0
    assert {row["score"] for row in library.load().rows()} == {0}


def test_fresh_refreshes_although_one_case_always_errs(here):
    reviews("cases.jsonl", 10)
    with ScriptedServer(lambda b: Status(400) if number_of(b) == 3 else truthful(b)) as server:
        flags = ("run", "cases.jsonl", "-m", f"openai:x@{server.url}", "-s", "zero", "--fresh")
        assert [kurabe(*flags).code for _ in range(3)] == [3, 3, 3]
        assert len(server.requests) == 30
        assert [kurabe(*flags, "--max-calls", 6).code for _ in range(2)] == [3, 3]
        assert len({number_of(body) for body in server.requests[30:]}) == 10


def test_predict_does_not_keep_the_answers_of_edited_code(app):
    Path("raises").unlink()
    library.run("cases.jsonl", model="python:app.py:answer").save("arm.json")
    Path("raises").touch()
    rows = [{"question": f"q{n}"} for n in range(10)]
    assert next(library.predict(rows, using="arm.json"))["answer"] == "a refund"
    Path("shop_logic.py").write_text(BROKEN_LOGIC)
    assert next(library.predict(rows, using="arm.json"))["answer"] == "no idea"


@pytest.mark.parametrize("file", BREAKS)
def test_an_edit_takes_effect_within_one_process(app, file):
    Path("raises").unlink()
    options = {"model": "python:app.py:answer", "min_score": 0.9}
    assert library.run("cases.jsonl", **options).passed
    Path(file).write_text(BREAKS[file])
    assert not library.run("cases.jsonl", **options).passed


@pytest.fixture(params=["", "src"])
def versions(request, app):
    """A sound and a broken application, with their modules beside them or in a subfolder."""
    Path("raises").unlink()
    module = f"versioned{request.param}"
    for folder, logic in (("old", LOGIC), ("new", BROKEN_LOGIC)):
        Path(folder, request.param).mkdir(parents=True)
        Path(folder, request.param, f"{module}.py").write_text(logic)
        Path(folder, "app.py").write_text(
            f"import sys\nsys.path.append({str(Path(folder, request.param).resolve())!r})\n"
            f"import {module}\ndef top(question): return {module}.reply()\n"
            f"def late(question): return __import__({module!r}).reply()\n"
        )


def test_two_versions_side_by_side_never_get_each_others_modules(versions):
    top, late = ([f"python:{v}/app.py:{name}" for v in ("old", "new")] for name in ("top", "late"))
    arms = library.run("cases.jsonl", models=top).summary.arms
    assert [arm.metrics["accuracy"].value for arm in arms] == [1, 0]
    rows = list(library.run("cases.jsonl", models=late).rows())
    assert all("each application has its own versioned" in row["cause"] for row in rows)


def test_two_versions_in_turn_never_get_each_others_modules(versions):
    models = [f"python:{version}/app.py:late" for version in ("new", "old", "new", "old")]
    passed = [library.run("cases.jsonl", model=model, min_score=1).passed for model in models]
    assert passed == [False, True, False, True]


def test_a_module_that_a_notebook_imported_first_is_reloaded_in_place(app, monkeypatch):
    Path("raises").unlink()
    Path("app.py").write_text("from early import reply\ndef answer(question): return reply()\n")
    Path("early.py").write_text("def reply(): return 'a refund'\n")
    monkeypatch.syspath_prepend(Path.cwd())
    early = importlib.import_module("early")
    Path("early.py").write_text("def reply(): return 'no idea'\n")
    assert not library.run("cases.jsonl", model="python:app.py:answer", min_score=1).passed
    assert importlib.reload(early).reply() == "no idea"


def test_a_prompt_that_cannot_reach_a_function_is_said_not_to(app):
    Path("prompt.txt").write_text("Never answer.")
    assert "gets the case's fields alone" in kurabe(*COMMAND, "--prompt", "prompt.txt").err


def test_a_plugins_model_is_called_again_for_a_gate(app):
    def plugin(reply):
        Path("plugin.py").write_text(
            "import kurabe\nclass Shop(kurabe.Model):\n    source = 'shop'\n"
            f"    async def complete(self, request): return kurabe.Completion({reply!r})\n"
        )
        return ("run", "cases.jsonl", "--plugin", "plugin.py", "-m", "shop:a")

    assert kurabe(*plugin("a refund")).code == 0
    assert kurabe(*plugin("no idea"), "--min-score", 0.9).code == 1
    assert "Stored replies of shop:a were reused" in kurabe(*plugin("no idea")).err


def test_another_model_behind_the_same_name_is_named(here):
    reviews("cases.jsonl", 6)

    def serving(name):
        return lambda body: chat(truthful(body)) | {"model": name}

    with ScriptedServer(serving("small-1")) as server:
        flags = ("run", "cases.jsonl", "-m", f"openai:x@{server.url}", "--json")
        assert "small-1" not in kurabe(*flags, "-s", "zero").err
        server.script = serving("large-2")
        for strategies in (["cot"], ["zero", "cot"], ["zero"]):
            said = " ".join(kurabe(*flags, *(f"-s{s}" for s in strategies)).json["warnings"])
            assert all(word in said for word in ("small-1", "large-2", "--fresh"))
        assert kurabe(*flags, "-s", "zero", "--min-score", 0.5).code == 3
        assert kurabe(*flags, "-s", "zero", "--min-score", 0.5, "--fresh").code == 0


def test_an_upgrade_does_not_stop_a_sound_resume(app):
    newer = shutil.copytree(Path(library.__file__).parent, Path("../newer/kurabe").resolve())
    with (newer / "tasks" / "base.py").open("a") as source:
        source.write("# A later release.\n")
    assert in_new_process()[0] == 3
    Path("raises").unlink()
    assert in_new_process(env=os.environ | {"PYTHONPATH": str(newer.parent)})[0] == 0
    assert calls() == 11
    shutil.rmtree(newer.parent)


def test_quick_functions_are_not_ranked_by_their_order(here):
    reviews("cases.jsonl", 60)
    Path("app.py").write_text("def a(text): return 'positive'\ndef b(text): return 'positive'\n")
    for order in ("ab", "ba"):
        ran = kurabe("run", "cases.jsonl", *(f"-mpython:app.py:{name}" for name in order))
        assert "fastest" not in ran.out


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]
)
def test_an_application_that_is_always_wrong_passes_no_gate(app, seed):
    rng = random.Random(seed)
    Path("raises").unlink()
    assert kurabe(*COMMAND, "-o", "good.jsonl").code == 0
    gates = [("--min-score", 0.1), ("--baseline", "good.jsonl")]
    gates.append((*gates[1], "--gate", "significant"))
    sound = {"shop_logic.py": LOGIC, "reply.txt": "a refund"}
    for step in range(5):
        flags = ("--fresh",) * rng.randrange(2)
        for name, text in sound.items():
            Path(name).write_text(text)
        # The sound application leaves an unfinished run behind, in one of three ways.
        fault = Path(
            rng.choice(["raises", "budget", "dies"] if step == 0 else ["raises", "budget"])
        )
        fault.touch()
        first = (*flags, *rng.choice([(), *gates]), *("--max-calls", 8) * (fault.name == "budget"))
        code = in_new_process(*first)[0] if fault.name == "dies" else kurabe(*COMMAND, *first).code
        assert code in (3, -9)
        fault.unlink()
        broken = rng.choice(list(sound))
        Path(broken).write_text(BREAKS[broken])
        if rng.random() < 0.3:
            kurabe(*COMMAND, *flags, "--max-calls", 1)
        assert kurabe(*COMMAND, *flags, *rng.choice(gates)).code == 1


def test_the_script_that_runs_it_may_change(app):
    script = "import kurabe\nkurabe.run('cases.jsonl', model='python:app.py:answer')\n"
    for text in (script, f"{script}print('done')\n"):
        Path("script.py").write_text(text)
        subprocess.run([sys.executable, "script.py"], check=True, capture_output=True)
    assert calls() == 11
