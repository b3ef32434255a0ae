"""Serving a saved arm, one input at a time."""

import warnings
from contextlib import AsyncExitStack
from itertools import count
from typing import Any, Self, Unpack

from msgspec.structs import replace

from kurabe.api.options import CallOptions, File, documented
from kurabe.calls.limits import BudgetReached
from kurabe.config.parse import as_table
from kurabe.config.resolve import call_settings
from kurabe.config.single_arm import LoadedArm
from kurabe.core.blocking import LoopThread
from kurabe.core.errors import KurabeError
from kurabe.core.outcome import Outcome
from kurabe.core.secrets import scrub
from kurabe.data.columns import locate
from kurabe.data.source import Source
from kurabe.models.base import SourceError
from kurabe.runner.arms import Arm
from kurabe.runner.evaluator import Evaluator
from kurabe.runner.plan import new_id
from kurabe.runner.predict import predict_one
from kurabe.store.store import Store

_CONCURRENCY = 100
"""Its callers decide how many calls overlap, so it holds fewer back than a run does."""


class Predictor:
    """A saved arm, kept open for many calls, which may overlap.

    Open it with `async with` and await each call, or with a plain `with` and call it from any
    thread. A call takes the input's fields by name, and gives an `Outcome`. If the service fails,
    its status is `error`, and later calls try again.

    Example:
        async with kurabe.Predictor("winner.json") as predict:
            outcome = await predict(text="Dull from start to finish.")
            print(outcome.answer, outcome.review)
    """

    @documented(CallOptions)
    def __init__(self, using: File, /, **options: Unpack[CallOptions]) -> None:
        """Read and check the arm. Its model is loaded by the first call.

        Args:
            using: The file that `Result.save` wrote.
        """
        self._loaded = LoadedArm(using, None, options)
        self._arms: dict[frozenset[str], Arm] = {}
        self._numbers = count(1)
        self._evaluator: Evaluator | None = None
        self._opened = AsyncExitStack()
        self._own_loop: LoopThread | None = None
        if self._loaded.warning:
            warnings.warn(self._loaded.warning, stacklevel=2)

    async def __aenter__(self) -> Self:
        if self._evaluator:
            raise KurabeError("This Predictor is open already. Share it, or make another.")
        experiment = self._loaded.experiment
        calls = replace(call_settings(experiment), least_concurrency=_CONCURRENCY)
        async with AsyncExitStack() as opening:
            store = opening.enter_context(Store(experiment.store))
            evaluator = Evaluator(self._loaded.setup, store, calls, new_id())
            self._evaluator = await opening.enter_async_context(evaluator)
            self._opened = opening.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._evaluator = None
        await self._opened.aclose()

    def __enter__(self) -> Self:
        if self._evaluator:
            raise KurabeError("This Predictor is open already. Share it, or make another.")
        self._own_loop = LoopThread()
        try:
            return self._own_loop.wait_for(self.__aenter__())
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        loop, self._own_loop = self._own_loop, None
        if loop:
            loop.close(after=self.__aexit__())

    def __call__(self, /, **fields: Any) -> Any:
        """The `Outcome` for one input; under `async with`, an awaitable of it."""
        if self._evaluator is None:
            raise KurabeError("Open the Predictor first: `async with` it, or `with` it.")
        work = self._predict(self._evaluator, fields)
        return self._own_loop.wait_for(work) if self._own_loop else work

    async def _predict(self, evaluator: Evaluator, fields: dict[str, Any]) -> Outcome:
        saved = self._loaded.saved
        if missing := [name for name in saved.inputs if not locate(list(fields), name)]:
            raise KurabeError(
                f"{self._loaded.path}: the arm reads {', '.join(saved.inputs)}, and the call has"
                f" no {missing[0]}. Pass each by name."
            )
        # Read as a row of a file is, so that the prompt is the one that was measured.
        source = Source("the call", table=as_table([fields], "the call"))
        case = replace(self._loaded.cases(source).profile.sample[0], id=str(next(self._numbers)))
        if (arm := self._arms.get(columns := frozenset(case.extra))) is None:
            arm = self._arms[columns] = self._loaded.arm((case,))
        try:
            return await predict_one(evaluator, arm, case, saved.review)
        except (BudgetReached, SourceError) as error:
            return Outcome("error", cause=scrub(str(error)), review=True)
