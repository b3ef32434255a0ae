"""Agents whose tools, corpus, world and strategy are objects, through the public functions."""

import asyncio

import pytest

import kurabe

CASES = [{"question": f"What is in box {n}?", "answer": f"item {n}"} for n in range(4)]
PAGES = [{"title": f"box {n}", "text": f"item {n}"} for n in range(4)]


class Searcher(kurabe.Model):
    """Searches for the box that it is asked about, and answers with what it finds."""

    def __init__(self):
        self.name = "searcher"

    async def complete(self, request):
        said = request.messages[-1].content
        if said.startswith("Observation: "):
            return kurabe.Completion(f"Action: finish[{said.removeprefix('Observation: ')}]")
        return kurabe.Completion(f"Action: search[{said[said.index('box') : -1]}]")


class Twice(kurabe.Strategy, frozen=True):
    inner: kurabe.Strategy
    notes: list[str] = []  # noqa: RUF012

    async def solve(self, problem, context):
        await self.inner(problem, context.sample(0, 0))
        return await self.inner(problem, context.sample(1, 0))


class Boxes(kurabe.Environment):
    def step(self, action):
        return "Opened.", True, float(action.input[-1] == self.case.expected[-1])


@pytest.fixture(autouse=True)
def _in_an_empty_folder(here):
    pass


def scores(result):
    return [next(iter(arm.metrics.values())).value for arm in result.summary.arms]


def test_a_corpus_of_rows_on_one_loop_and_then_another(here):
    def run(pages):
        options = {"task": "qa", "strategies": ["act", Twice("act", ["a"])], "corpus": pages}
        return asyncio.run(kurabe.arun(CASES, models=[Searcher()], **options))

    result = run(PAGES)
    assert [arm.strategy for arm in result.summary.arms] == ["act", 'Twice(inner=act, notes=["a"])']
    assert scores(result) == [1, 1]
    assert scores(run([page | {"text": "dust"} for page in PAGES])) == [0, 0]
    assert not (here / "cache").exists()


def test_a_tool_is_called_again_in_every_run():
    boxes = {page["title"]: page["text"] for page in PAGES}

    def search(title: str):
        return boxes[title]

    options = {"models": [Searcher()], "task": "qa", "strategies": ["act"], "tools": [search]}
    assert scores(kurabe.run(CASES, **options)) == [1]
    boxes["box 0"] = "dust"
    assert scores(kurabe.run(CASES, **options)) == [0.75]


@pytest.mark.parametrize("env", [Boxes, lambda case: Boxes(case)])
def test_a_world_as_an_object(env):
    assert scores(kurabe.run(CASES, models=[Searcher()], strategies=["act"], env=env)) == [1]
