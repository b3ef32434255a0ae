"""The manual's commands and code, run page by page, with a stand-in for every model."""

import re
import runpy
import shlex
import shutil
import subprocess
import textwrap
from pathlib import Path

import click
import openpyxl
import pytest
from support.cli import kurabe, read_jsonl, write_jsonl

from kurabe.cli import kurabe as commands
from kurabe.core.request import Completion, Usage
from kurabe.models.base import Capabilities, Model
from kurabe.models.registry import build_model

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
# scripts/check-wheel.sh runs the guides, on real models.
NAMES = [str(page.relative_to(ROOT)) for page in (*PAGES, *ROOT.glob("docs/guides/*.md"))]
# These need a service, a download or a person, or never end; only their flags are checked.
NOT_RUN = re.compile(
    r"--env (alfworld|webshop|human)|hf:stanfordnlp|--cluster|--otlp|--langfuse|^kurabe view"
    r"|\b(CASE|RUN|OLD|NEW|DATA)\b|\bdata/"
)
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class StandIn(Model):
    capabilities = Capabilities(schema=True, pattern=True, logprobs=True)

    async def complete(self, request):
        scores = tuple(-1.0 - index for index in range(len(request.candidates)))
        # An eval set has a case that abstaining passes, and a gate needs one that could break.
        asked = str(request.messages)
        said = "positive" if "positive" in asked else "I don't know."
        said = "Action: finish[positive]" if "Action:" in asked else said
        return Completion(said, usage=Usage(10, 2), logprobs=scores)


@pytest.fixture
def folder(here, monkeypatch):
    """The files that the pages speak of."""

    def stand_in(name, settings):
        real = name.startswith(("python:", "echo:"))
        return build_model(name, settings) if real else StandIn(name, settings)

    monkeypatch.setattr("kurabe.config.resolve.build_model", stand_in)
    monkeypatch.setenv("KURABE_CACHE", str(here / "cache"))
    shutil.copytree(ROOT / "examples", "examples")
    rows = [r for r in read_jsonl("examples/sentiment/reviews.jsonl") if r["label"] != "neutral"]
    for name in ("reviews", "cases", "gold", "new_reviews"):
        write_jsonl(f"{name}.jsonl", rows[:12])
    write_jsonl("train.jsonl", rows[12:40])
    for name, part in (("test", rows[:12]), ("dev", rows[12:24])):
        write_jsonl(f"{name}.jsonl", [r | {"subject": "ab"[n % 2]} for n, r in enumerate(part)])
    for name in ("problems", "questions"):
        write_jsonl(f"{name}.jsonl", [{"question": "What is 6 times 7?", "answer": "42"}])
    write_jsonl("old.jsonl", [{"output": "positive"}] * 12)
    write_jsonl("new.jsonl", [{"output": "positive", "completion": "negative"}] * 12)
    write_jsonl("games.jsonl", [{"text": "It is from 1 to 100.", "answer": 37}])
    for name in ("phones", "phones-train"):
        Path(f"{name}.tsv").write_text("".join(f"{name} call {n}\t{n % 2}\n" for n in range(8)))
    for name in ("test", "val"):
        Path(f"{name}_text.txt").write_text("".join(f"{name} tweet {n}\n" for n in range(9)))
        Path(f"{name}_labels.txt").write_text("0\n1\n2\n" * 3)
    Path("reviews.csv").write_text("text,label\nGood,positive\nBad,negative\n")
    Path("shop.csv").write_text("comment,stars\nGood,5\nBad,1\n")
    Path("app.py").write_text("def answer(**fields):\n    return 'positive'\n")
    Path("notes").mkdir()
    Path("notes/a.md").write_text("# Six\nSix times seven is 42.")
    book = openpyxl.Workbook()
    for row in (("What did you think?", "Verdict"), ("Good", "positive"), ("Bad", "negative")):
        book.active.append(row)
    book.save("survey.xlsx")
    copies = {"tagging/test.conllu": "test.conllu", "tagging/pool.conllu": "dev.conllu"}
    for source, target in (copies | {"play/guess.py": "guess.py"}).items():
        shutil.copy(f"examples/{source}", target)


def shell_lines(page):
    """The lines of a page's shell blocks that call kurabe, or prepare for it."""
    text = page.read_text("utf-8")
    text = FENCE.sub(lambda m: textwrap.indent(m[2], "    ") * (m[1] in ("", "sh")), text)
    return re.findall(r"^    (?:\$ )?((?:kurabe|echo) .*)", text.replace("\\\n", " "), re.MULTILINE)


def check_flags(words):
    command, context = commands, click.Context(commands)
    while isinstance(command, click.Group):
        command = command.get_command(context, words.pop(0))
    command.make_context("kurabe", words)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if shell_lines(page)], ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_the_commands_run(folder, page):
    if page.parent.name == "evalset":
        shutil.copytree(page.parent, ".", dirs_exist_ok=True)
    kurabe("run", "reviews.jsonl", "-m", "any:model", "-s", "zero", "-s", "cot")
    for line in shell_lines(page):
        if line.startswith("echo "):
            subprocess.run(line, shell=True, check=True)
        elif NOT_RUN.search(line):
            check_flags(shlex.split(line, comments=True)[1:])
        else:
            ran = kurabe(*shlex.split(line, comments=True)[1:])
            assert ran.code in (0, 1), (line, ran.err)


def blocks(page, language):
    return [code for kind, code in FENCE.findall(page.read_text("utf-8")) if kind == language]


@pytest.mark.parametrize("name", [n for n in NAMES if blocks(ROOT / n, "python")])
def test_the_code_runs(folder, name):
    for code in blocks(ROOT / name, "python"):
        compile(code, name, "exec")
        if re.search(r"^\w+ = kurabe\.(run|load)\(", code, re.MULTILINE):
            kurabe("run", "reviews.jsonl", "-m", "any:model", "-s", "zero", "-s", "cot")
            Path("block.py").write_text(code, "utf-8")
            assert "result" in runpy.run_path("block.py")


@pytest.mark.parametrize(("block", "arms"), [(0, [8]), (1, [3]), (2, [4, 4, 4])])
def test_the_experiment_files_of_the_manual_run(folder, block, arms):
    Path("experiment.yaml").write_text(blocks(ROOT / "docs/running.md", "yaml")[block])
    printed = kurabe("run", "experiment.yaml", "--json").json
    assert [len(run["arms"]) for run in printed.get("runs", [printed])] == arms


@pytest.mark.parametrize("name", NAMES)
def test_links_lead_somewhere(name):
    page = ROOT / name
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
