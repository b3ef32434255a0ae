"""Python objects wherever names are taken, and rows wherever files are."""

import asyncio
import inspect
import json
import os
import re
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from support.cli import kurabe as command_line
from support.cli import label_of, start, truthful, write_jsonl
from support.server import ScriptedServer, error

import kurabe
from kurabe.config.experiment import OPTIONS

ROWS = [{"text": f"review #{n}", "label": label_of(n)} for n in range(12)]
pytestmark = pytest.mark.usefixtures("here")


def right(text):
    return label_of(int(re.findall(r"#(\d+)", text)[-1]))


async def right_later(text):
    await asyncio.sleep(0)
    return right(text)


def constant(label):
    return lambda text: label


class Always(kurabe.Model):
    def __init__(self, label):
        self.label, self.seen = label, []

    async def complete(self, request):
        self.seen.append(request.messages)
        return kurabe.Completion(self.label)


class Twice(kurabe.Strategy, frozen=True):
    async def solve(self, problem, context):
        style = problem.prompt.style(kurabe.Style())
        request = kurabe.Request(problem.prompt.messages(problem.fields, problem.extra, style))
        await context.sample(0, 0.5).ask(request)
        return problem.read(await context.sample(1, 0.5).ask(request), style)


def scores(result, metric="accuracy"):
    return [arm.metrics[metric].value for arm in result.summary.arms]


@pytest.mark.parametrize("shape", [list, iter, pd.DataFrame, pl.DataFrame])
def test_functions_on_rows_leave_only_the_store(shape):
    models = [right, right_later, lambda text: "positive", partial(lambda text, x: x, x="no")]
    result = kurabe.run(shape(ROWS), models=models, train=shape(ROWS[:2]))
    assert scores(result) == [1, 1, 0.5, 0]
    assert [arm.model for arm in result.summary.arms] == [
        *("right", "right_later", "lambda", "lambda#2")
    ]
    assert [str(path) for path in Path().rglob("*.*")] == [".kurabe", ".kurabe/store.sqlite"]
    assert kurabe.load().to_dict() == result.to_dict()


@pytest.mark.parametrize("make", [constant, Always])
def test_objects_with_the_same_code_never_share_replies(make):
    def answers(*labels):
        result = kurabe.run(ROWS, models=list(map(make, labels)))
        return [{row["answer"] for row in result.rows(arm=i)} for i in range(len(labels))]

    assert answers("positive", "negative") == [{"positive"}, {"negative"}]
    assert answers("negative", "positive") == [{"negative"}, {"positive"}]


def test_an_instance_with_an_identity_is_paid_for_once():
    class Known(Always):
        identity = property(lambda self: f"always {self.label}")

    first, second = Known("positive"), Known("positive")
    for model in (first, second):
        kurabe.run(ROWS, model=model, strategy="zero")
    assert (len(first.seen), len(second.seen)) == (12, 0)


def test_an_object_resumes_only_while_what_it_holds_is_unchanged():
    settings, seen = {"reply": "positive"}, []

    def app(text):
        seen.append(text)
        if text.endswith("#3"):
            raise RuntimeError("down")
        return settings["reply"]

    for _ in range(2):
        kurabe.run(ROWS, model=app)
    assert len(seen) == 13
    settings["reply"] = "negative"
    assert {row["answer"] for row in kurabe.run(ROWS, model=app).rows()} == {"negative", None}


def test_an_object_from_an_edited_module_is_said_to_be_old(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("edited_app.py").write_text("def answer(text): return 'positive'\n")
    answer = __import__("edited_app").answer
    assert "edited" not in repr(kurabe.run(ROWS, model=answer))
    Path("edited_app.py").write_text("def answer(text): return 'negative'  # Changed.\n")
    assert "edited_app.py has been edited" in repr(kurabe.run(ROWS, model=answer))


def test_strategies_prompts_and_checks_as_objects():
    model = Always("positive")
    prompts = [
        kurabe.Prompt(template="Label this: {{ text }}", name="short"),
        kurabe.Prompt(instruction="Say how the writer felt."),
    ]

    def brief(reply):
        return len(reply) < 20

    result = kurabe.run(
        ROWS, models=[model], strategies=["zero", Twice()], prompts=prompts, checks=[brief]
    )
    assert [arm.name for arm in result.summary.arms][:2] == ["short zero", "short Twice"]
    assert (scores(result), scores(result, "brief")) == ([0.5] * 4, [1] * 4)
    assert len(model.seen) == 12 * 6
    firsts = {messages[0].content.partition("\n")[0] for messages in model.seen}
    assert {"Label this: review #3", "Say how the writer felt."} < firsts


def test_checks_alone_are_enough_and_a_gate_counts_them():
    rows = [{"query": "a"}, {"query": "bb"}]
    result = kurabe.run(rows, model=lambda query: query, checks=[lambda r: r == "a"], min_score=0.9)
    assert (result.summary.task, result.passed) == ("checks", False)


def test_tools_and_a_judge_as_objects():
    def double(number: int):
        """Twice a number."""
        return 2 * number

    def agent(prompt):
        return "Action: finish[42]" if "Observation: 42" in prompt else "Action: double[21]"

    assert kurabe.ask("Twice 21?", model=agent, tools=[double]).answer == "42"
    rows = [{"question": "Hello?", "rubric": "It is polite."}]
    result = kurabe.run(rows, model=lambda question: "No.", judge=lambda prompt: "fail")
    assert scores(result) == [0]


def test_replies_and_baselines_in_memory():
    good, bad = (
        [{"output": f(row["text"])} for row in ROWS] for f in (right, constant("positive"))
    )
    assert scores(kurabe.score(ROWS, pred=good)) == [1]
    assert scores(kurabe.score(pd.DataFrame(ROWS), pred=[pd.DataFrame(bad), good])) == [0.5, 1]
    before = kurabe.run(ROWS, model=right, store="elsewhere")
    assert scores(kurabe.score(before, store="elsewhere")) == [1]
    for baseline in (before, before.to_frame()):
        after = kurabe.run(ROWS, model=constant("positive"), baseline=baseline)
        assert len(after.gate.diff.broken) == 6


@pytest.mark.parametrize(
    ("options", "fits"),
    [
        ({"models": [42.5j]}, "a function, or an instance of kurabe.Model"),
        ({"models": [Always]}, "but got the class Always"),
        ({"models": [Twice()]}, "but got Twice"),
        ({"models": [lambda question: ""]}, r"input fields \(text\)"),
        ({"strategies": [right]}, "Strategy"),
        ({"prompts": [right]}, "kurabe.Prompt"),
        ({"prompts": ["Label {{ text }}"]}, r"kurabe.Prompt\(template="),
        ({"prompts": [kurabe.Prompt(template=3)]}, "template"),
        ({"prompts": [kurabe.Prompt("{{text}}", name="a"), kurabe.Prompt(name="a")]}, "both"),
        ({"task": right}, "kurabe.Task"),
        ({"checks": [3.5j]}, "A check is a function"),
        ({"checks": [lambda reply, nothing: True]}, "nothing"),
        ({"tools": [3.5j]}, "function"),
        ({"train": 3.5j}, "train"),
        ({"plugins": [right]}, "defines no Strategy"),
    ],
)
def test_a_wrong_object_is_refused_before_any_call(options, fits):
    witness = Always("positive")
    with pytest.raises(kurabe.KurabeError, match=fits):
        kurabe.run(ROWS, **options | {"models": [witness, *options.get("models", ())]})
    assert witness.seen == []


@pytest.mark.parametrize(
    ("model", "why"),
    [(constant("positive"), "top level"), (Always("positive"), "state exists only")],
)
def test_save_refuses_what_cannot_be_imported(model, why):
    with pytest.raises(kurabe.KurabeError, match=f"could not be imported again.*{why}"):
        kurabe.run(ROWS, model=model).save("arm.json")
    assert not Path("arm.json").exists()


@pytest.mark.parametrize("module", ["saved_app", "saved_package.app"])
def test_save_keeps_what_can_be_imported(monkeypatch, module):
    monkeypatch.syspath_prepend(Path.cwd())
    file = Path(*module.split(".")).with_suffix(".py")
    file.parent.mkdir(exist_ok=True)
    file.write_text(
        "import kurabe\nclass Twice(kurabe.Strategy, frozen=True):\n"
        f"{inspect.getsource(Twice.solve)}\n"
        "def answer(prompt): return 'positive' if 'Be kind.' in prompt else 'negative'\n"
    )
    app = __import__(module, fromlist=["answer"])
    prompt = kurabe.Prompt(instruction="Be kind.")
    kurabe.run(ROWS, model=app.answer, strategy=app.Twice(), prompt=prompt).save("arm.json")
    write_jsonl("new.jsonl", [{"text": "So so."}])
    out, err = start("predict", "new.jsonl", "--using", "arm.json").communicate(timeout=60)
    assert json.loads(out)["answer"] == "positive", err
    assert "was measured on" not in err


def test_save_refuses_a_function_of_an_unguarded_script():
    Path("script.py").write_text(
        f"import kurabe\ndef f(text): return 'positive'\nkurabe.run({ROWS}, model=f).save('a')\n"
    )
    with pytest.raises(kurabe.KurabeError, match="would run the whole script"):
        runpy.run_path("script.py", run_name="__main__")


def test_an_unfinished_run_of_objects_can_be_shown():
    def app(text):
        if text.endswith("#9"):
            raise KeyboardInterrupt
        return right(text)

    with pytest.raises(KeyboardInterrupt):
        kurabe.run(ROWS, model=app, checks=[lambda reply: True], concurrency=1)
    assert kurabe.load().summary.arms[0].metrics["score"].value == 1
    assert command_line("report", "last", "-o", "report.html").code == 0


async def test_arun_shares_the_callers_loop():
    loops = set()

    async def app(text):
        loops.add(asyncio.get_running_loop())
        return right(text)

    results = await asyncio.gather(*(kurabe.arun(ROWS, model=app, seed=n % 2) for n in range(3)))
    assert [scores(result) for result in results] == [[1]] * 3
    assert loops == {asyncio.get_running_loop()}


async def test_a_cancelled_arun_is_stored_as_interrupted():
    reached = asyncio.Event()

    async def app(text):
        if text.endswith("#9"):
            reached.set()
            await asyncio.Future()
        return right(text)

    running = asyncio.create_task(kurabe.arun(ROWS, model=app, concurrency=1))
    await reached.wait()
    running.cancel()
    await asyncio.wait([running])
    assert kurabe.load().info.state == "interrupted"
    assert [path.name for path in Path(".kurabe").iterdir()] == ["store.sqlite"]


def test_run_keeps_one_loop_for_a_module_level_client():
    loops = set()

    async def app(text):
        loops.add(asyncio.get_running_loop())
        return right(text)

    async def in_a_notebook():
        kurabe.run(ROWS, model=app)

    kurabe.run(ROWS, model=app)
    asyncio.run(in_a_notebook())
    (loop,) = loops
    assert not loop.is_closed()


def test_an_application_may_itself_call_kurabe():
    def app(text):
        return kurabe.ask(text, model=right, labels="negative,positive", strategy="zero").answer

    assert scores(kurabe.run(ROWS[:4], model=app)) == [1]


@pytest.fixture
def served():
    with ScriptedServer(truthful) as server:
        result = kurabe.run(ROWS, model=f"openai:x@{server.url}", strategy="zero")
        result.save("arm.json", threshold=0.5)
        server.received.clear()
        yield server


def answered_together(count):
    """A script that answers no request until this many are waiting."""
    waiting, all_here = [], asyncio.Event()

    async def script(body):
        waiting.append(body)
        if len(waiting) == count:
            all_here.set()
        await asyncio.wait_for(all_here.wait(), 30)
        return truthful(body)

    return script


async def test_a_predictors_calls_overlap(served):
    served.script = answered_together(40)
    async with kurabe.Predictor("arm.json") as predict:
        outcomes = await asyncio.gather(*(predict(text=f"new #{n}") for n in range(40)))
        assert (await predict(text="review #3")).answer == "positive"
    assert [(o.answer, o.review) for o in outcomes] == [(label_of(n), False) for n in range(40)]
    assert len(served.requests) == 40


def test_a_predictor_serves_threads(served):
    served.script, threads = answered_together(20), threading.active_count()
    with kurabe.Predictor("arm.json") as predict, ThreadPoolExecutor(20) as pool:
        outcomes = list(pool.map(lambda n: predict(text=f"new #{n}"), range(20)))
    assert [outcome.answer for outcome in outcomes] == [label_of(n) for n in range(20)]
    assert threading.active_count() == threads


def test_a_predictor_marks_doubt_and_outlives_a_failure(served):
    predict = kurabe.Predictor("arm.json")
    with pytest.raises(kurabe.KurabeError, match="Open the Predictor"):
        predict(text="#1")
    with predict:
        served.script = error(401, "Incorrect API key", code="invalid_api_key")
        assert (predict(text="#21").status, predict(text="").review) == ("error", True)
        served.script = json.dumps({"label": "positive", "confidence": 0.2, "reason": ""})
        assert (predict(text="#21").answer, predict(text="#21").review) == ("positive", True)
        with pytest.raises(kurabe.KurabeError, match="the arm reads text"):
            predict(body="#21")


@pytest.mark.parametrize("command", ["run", "score", "ask", "predict"])
def test_a_signature_names_each_option_of_its_command(command):
    function = getattr(kurabe, command)
    declared = {name for name, option in OPTIONS.items() if command in option.commands}
    named = inspect.signature(function).parameters.keys() & OPTIONS.keys()
    assert named == declared - {"json", "dry_run"}
    assert all(f"\n    {name}: " in function.__doc__ for name in named)
    assert "Example:" in function.__doc__


def test_help_groups_the_flags_with_few_on_top():
    sections = re.split(r"\n\n(\w[\w ]*):\n", command_line("run", "--help").out)[1:]
    assert sections[::2] == ["To start", "Data", "Arms", "Calls", "Verdict", "Output"]
    assert len(re.findall("^  -", sections[1], re.MULTILINE)) < 10


def test_keys_come_from_the_env_file_unless_they_are_set(monkeypatch):
    with ScriptedServer(truthful) as server:
        for key in ("sk-from-the-file-1", "sk-from-the-file-2"):
            Path(".env").write_text(f'\ufeffexport OPENAI_API_KEY="{key}"\r\n', "utf-8")
            kurabe.run(ROWS[:2], model=f"openai:x@{server.url}", strategy="zero", fresh=True)
            assert server.received[-1].headers["Authorization"] == f"Bearer {key}"
        monkeypatch.setitem(os.environ, "OPENAI_API_KEY", "sk-really-set-3")
        command_line("ask", "#1", "-m", f"openai:x@{server.url}")
        assert server.received[-1].headers["Authorization"] == "Bearer sk-really-set-3"
    assert b"sk-" not in Path(".kurabe/store.sqlite").read_bytes()
