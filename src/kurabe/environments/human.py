"""A world that a person runs: the model proposes an action, and the person says what happened."""

import re
import sys
from contextlib import AsyncExitStack

from kurabe.core.case import Case, Language
from kurabe.core.text import as_text, fold, inert
from kurabe.core.usercode import call
from kurabe.environments.base import Environment, PerLoopSemaphore, StepResult, wording
from kurabe.models.base import CallError
from kurabe.reading.steps import Action

_FENCE = '"""'
_ENDING = re.compile(r"/(?:(?P<won>won)|lost|score +(?P<score>0?\.\d+|0|1(?:\.0*)?))")


class Human(Environment):
    """Talks on stderr and stdin. Episodes take turns, so that the person follows one at a time."""

    timeout = None
    _turn = PerLoopSemaphore(1)

    def __init__(self, case: Case, language: Language = "en") -> None:
        super().__init__(case, language)
        self._words = wording("human", language)
        self._held = AsyncExitStack()
        self.instruction = self._words["rules"]

    async def reset(self) -> str:
        await self._held.enter_async_context(self._turn.current())
        scene = "\n".join(map(as_text, self.case.fields.values()))
        _say(f"\n{scene}\n\n{self._words['help']}\n")
        return ""

    async def step(self, action: Action) -> StepResult:
        _say(f"\n{self._words['action']}{action.text}\n")
        while True:
            _say(self._words["ask"])
            typed: str = await call(_read_entry)
            if ending := _ENDING.fullmatch(fold(typed)):
                reward = float(ending["score"] or bool(ending["won"]))
                return StepResult(self._words["over"], True, reward)
            if typed and not re.fullmatch(r"/\w+( +\S+)?", fold(typed)):
                return StepResult(typed)
            _say(self._words["help"] + "\n")

    async def close(self) -> None:
        await self._held.aclose()


def _say(text: str) -> None:
    print(inert(text), end="", file=sys.stderr, flush=True)


def _read_entry() -> str:
    try:
        if (first := input().strip()) != _FENCE:
            return first
        return "\n".join(iter(lambda: input().rstrip(), _FENCE)).strip()
    except UnicodeDecodeError as error:
        raise CallError(f"What was typed is not {error.encoding} text.") from None
    except (EOFError, OSError, RuntimeError):
        raise CallError("The input ended before /won, /lost or /score ended the episode.") from None
