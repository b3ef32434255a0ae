"""Telling a finished reply from one that the service abandoned."""

import re
from typing import Literal

from msgspec import UNSET, UnsetType

from kurabe.core.request import Completion
from kurabe.core.secrets import scrub
from kurabe.core.text import inert, shorten
from kurabe.models.base import TransientError
from kurabe.models.remote.transport import decode

Finish = Literal["stop", "length", "refusal"]
Reason = str | UnsetType | None
"""Why generation ended, as the server wrote it. UNSET when the reply has no such field."""

_REASONS: dict[Finish, str] = {
    "stop": "stop|stopped|stop_sequence|end|end_turn|eos|eos_token|completed?|finished|done"
    "|tool_calls?|tool_use|function_call(_filter)?|malformed_function_call",
    "length": "(model_|max_)?length|max_(output_)?tokens|token_limit|repetition|pause_turn"
    "|model_context_window_exceeded",
    "refusal": "refusal|content_filter(ed)?|safety|recitation|sensitive|blocklist"
    "|prohibited_content|spii|guardrail_intervened",
}
_FAILURES = re.compile(r"error|abort|cancel|fail|insufficient|time_?out|load")
_SHORT_ANSWER = re.compile(r"[!-~]+|\S{1,12}|[^:：]{1,30}[:：].{1,40}")
"""One word, or a last line such as "Answer: New York"."""
_SENTENCE_END = re.compile(r"([.!?。！？」]|```)[\"'”*)）]*$")


def finish_of(reason: Reason) -> Finish | None:
    """What a server's finish reason means; None if it is missing, a failure or unknown."""
    word = (reason or "").partition(":")[0].strip().lower()
    return next((end for end, words in _REASONS.items() if re.fullmatch(words, word)), None)


class FinishCheck:
    """Judges one model's replies by their finish reasons.

    A missing reason marks an abandoned reply on most servers, but some never give one. So such a
    reply is judged by its text, and by what the server's other replies have had.
    """

    def __init__(self, name: str, *, lenient: bool) -> None:
        self._name = name
        self._lenient = lenient
        self._gives_reasons: bool | None = None

    def __call__(self, completion: Completion, reason: Reason, limit: int | None) -> Finish:
        """How the reply ended. Raises `TransientError` if the service abandoned it."""
        self._gives_reasons = bool(reason) or self._gives_reasons
        if completion.finish != "stop":
            return completion.finish
        if finish := finish_of(reason):
            return finish
        if not reason and limit and completion.usage and completion.usage.output >= limit:
            return "length"
        failed = _FAILURES.search((reason or "").lower())
        if not failed and (self._lenient or (not reason and self._is_whole(completion, reason))):
            return "stop"
        said = repr(inert(shorten(scrub(reason), 60))) if reason else "missing"
        advice = " If such replies are whole, add --model-option unknown_finish=stop."
        raise TransientError(
            f"{self._name} did not finish its reply: the finish reason is {said}."
            + ("" if failed else advice)
        )

    def _is_whole(self, completion: Completion, reason: Reason) -> bool:
        if reason is UNSET and not self._gives_reasons:
            return True
        text = completion.tool_calls[-1].arguments if completion.tool_calls else completion.text
        text = text.strip().removeprefix("```json").removesuffix("```").strip()
        if not text or re.match(r'\[?\s*\{|\[\s*"', text):
            return decode(text.encode()) is not None
        if self._gives_reasons is None:
            if _SENTENCE_END.search(text):
                self._gives_reasons = False
            elif _SHORT_ANSWER.fullmatch(text.splitlines()[-1]):
                return True
        return self._gives_reasons is False
