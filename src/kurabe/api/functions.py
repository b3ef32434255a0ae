"""The functions that programs call. Options have the command line's long names."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from kurabe.api.options import (
    AskOptions,
    Data,
    File,
    OptimizeOptions,
    PredictOptions,
    RunOptions,
    ScoreOptions,
    documented,
)
from kurabe.api.result import Result, load_result
from kurabe.api.workflow import Workflow, api_experiment, ask_question, predict_rows, run_together
from kurabe.config.parse import as_table, read_suite
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.runner.progress import Progress, ProgressBar
from kurabe.store.store import store_folder

if TYPE_CHECKING:
    from kurabe.analysis.diff import Diff

T = TypeVar("T")


@documented(RunOptions)
def run(source: Data, /, *, progress: bool = False, **options: Unpack[RunOptions]) -> Result:
    """Run each model with each prompt and strategy on the same cases, and compare them.

    Wherever a name is taken, so is an object: `models`, `judge`, `tools` and `checks` take
    functions, and each option an instance of its class (`Model`, `Strategy`, `Prompt`, `Task`,
    `Scorer`, `Metric`). Wherever a file of data is taken, so are rows.

    Args:
        source: The cases (a file, an `hf:` data set, a list of rows, a data frame or a Hugging
            Face `Dataset`), or an experiment file.
        progress: Show what was inferred, and a progress bar, on standard error.

    Example:
        rows = [{"text": "Lovely.", "label": "positive"}, {"text": "Dull.", "label": "negative"}]
        result = kurabe.run(rows, models=["ollama:qwen3", my_function], strategies=["zero"])
        print(result)
    """
    return Workflow(api_experiment(source, options), _progress(progress)).result()


@documented(RunOptions)
async def arun(source: Data, /, *, progress: bool = False, **options: Unpack[RunOptions]) -> Result:
    """Do as `run` does, on the caller's event loop, which your async functions then share.

    Args:
        source: The cases, or an experiment file.
        progress: Show what was inferred, and a progress bar, on standard error.

    Example:
        result = await kurabe.arun("cases.yaml", models=[my_async_function], min_score=0.9)
        assert result.passed
    """
    experiment = await _in_thread(lambda: api_experiment(source, options))
    with Workflow(experiment, _progress(progress)) as workflow:
        await _in_thread(workflow.prepare)
        await workflow.evaluate()
        return await _in_thread(workflow.finish)


@documented(RunOptions)
def run_suite(
    suite: File | Sequence[Mapping[str, Any]],
    /,
    *,
    progress: bool = False,
    **options: Unpack[RunOptions],
) -> list[Result]:
    """Make one run for each entry of a suite, under one budget, loading each model once.

    Args:
        suite: An experiment file that has a `suite`; or its entries, each with a `name`, its
            `data` and any options of its own.
        progress: Show what was inferred, and a progress bar, on standard error.

    Example:
        suite = [{"name": "films", "data": "films.jsonl"}, {"name": "shops", "data": frame}]
        print(kurabe.table(kurabe.run_suite(suite, models=["ollama:qwen3"]), "tex"))
    """
    in_file = isinstance(suite, str | PathLike)
    experiments = (
        read_suite(suite, options) if in_file else read_suite(None, {**options, "suite": suite})
    )
    if not experiments[0].name:
        raise KurabeError(f"{suite} has no `suite`. Use kurabe.run for a single run.")
    return run_together(experiments, _progress(progress))


@documented(OptimizeOptions)
def optimize(
    data: Data,
    /,
    *,
    out: File | None = None,
    progress: bool = False,
    **options: Unpack[OptimizeOptions],
) -> Result:
    """Search for a better instruction, examples and strategy, and check them on held-out cases.

    The result has two arms, `start` and `best`, and `summary.search` says which to use. After an
    interrupt it has the best so far, unchecked. `max_calls` is 1,000 unless it is given.

    Args:
        data: The cases, or an experiment file.
        out: Save the recommended arm here, as `Result.save` would.
        progress: Show each better candidate, and a progress bar, on standard error.

    Example:
        result = kurabe.optimize(rows, model="ollama:qwen3", proposer="openai:gpt-5", max_calls=800)
        print(result.summary.search.kept, result.summary.search.instruction)
    """
    from kurabe.api.optimize import run_search

    return run_search(api_experiment(data, options), _progress(progress), out)


@documented(ScoreOptions)
def score(data: Data | Result, /, **options: Unpack[ScoreOptions]) -> Result:
    """Compare replies that were made elsewhere. Each item of `pred` is one arm.

    Args:
        data: The cases; or a stored run, to read and score its replies again.

    Example:
        result = kurabe.score("gold.jsonl", pred=["old.jsonl", new_frame])
    """
    return Workflow(api_experiment(data, options), Progress(), scoring=True).result()


def load(run: str = "last", /, *, store: File | None = None) -> Result:
    """A stored run, with the warnings and the gate's verdict that it ended with.

    Args:
        run: Its id or the start of it, `last` or `previous`.
        store: The store's folder; else $KURABE_STORE, else .kurabe.

    Example:
        frame = kurabe.load("last").to_frame()
    """
    return load_result(run, store)


def diff(
    old: Result | Data,
    new: Result | Data,
    /,
    *,
    arms: Sequence[int | str] = (),
    store: File | None = None,
) -> Diff:
    """What changed between two runs, as `kurabe diff` says.

    Args:
        old: A `Result`, a run's id, a rows file, or such rows in memory.
        new: Likewise.
        arms: The arm to compare, or one for each side; else all that match.
        store: The folder in which ids are looked up.

    Example:
        print(kurabe.diff("previous", "last").broken)
    """
    from kurabe.analysis.diff import diff as compare
    from kurabe.evalsets.gate import load_results

    before, after = (
        load_results(side.id, side.store)
        if isinstance(side, Result)
        else load_results(as_table(side, name), store_folder(store))
        for side, name in ((old, "old"), (new, "new"))
    )
    return compare(before, after, [str(arm) for arm in arms])


@documented(AskOptions)
def ask(question: str, /, **options: Unpack[AskOptions]) -> Outcome:
    """Answer one question with one model and strategy.

    Args:
        question: The input.

    Example:
        outcome = kurabe.ask("What is 17% of 240?", model="ollama:qwen3", tools=["calculator"])
        print(outcome.status, outcome.answer)
    """
    return ask_question(question, api_experiment(None, options))[0].outcome


@documented(PredictOptions)
def predict(
    data: Data, /, *, using: File, progress: bool = False, **options: Unpack[PredictOptions]
) -> Iterator[dict[str, Any]]:
    """Apply a saved arm to a batch. Each row gains `answer`, `confidence`, `status` and `review`.

    Args:
        data: A file or rows, with no expected answers.
        using: The file that `Result.save` wrote.
        progress: Show a progress bar on standard error.

    Example:
        for row in kurabe.predict([{"text": "Dull."}], using="winner.json"):
            print(row["answer"])
    """
    return predict_rows(data, using, options, _progress(progress)).rows()


async def _in_thread(step: Callable[[], T]) -> T:
    """Take a blocking step off the loop. If cancelled, let it end: it uses the open store."""
    running = asyncio.ensure_future(asyncio.to_thread(step))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        with suppress(Exception):
            await running
        raise


def _progress(shown: bool) -> Progress:
    return ProgressBar() if shown else Progress()
