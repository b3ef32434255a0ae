"""The checks that need only the reply's text."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from kurabe.core.case import Case
from kurabe.core.text import as_text, fold, fold_width, shorten
from kurabe.data.columns import column_key
from kurabe.reading import behaviour
from kurabe.reading.matching import PATTERN_SECONDS, comparable, contains, search
from kurabe.scoring.base import Score, ScoringError
from kurabe.scoring.rules import BEHAVIOURS

REQUIRING = ("must_include", "must_include_all", "must_match")
NO_REPLY = Score(0.0, detail={"failures": ["gives no reply to check"]})
_SEE_THE_WHOLE = {"json_schema", "function", "rubric"}
_BEHAVIOUR_TAGS = ("behaviour", "behavior")
_DID = {"answer": "answers", "abstain": "abstains", "clarify": "asks a question back"}
_WANTED = {"answer": "an answer", "abstain": "an abstention", "clarify": "a question back"}
_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_ANSWER_KEYS = (
    {"answer", "final_answer", "finalanswer", "回答", "答え"},
    {"reply", "response", "output", "output_text", "返答"},
)
_CONTEXT_KEY = re.compile(
    r"(\w+_)?(contexts?|sources|docs|documents|citations|passages|chunks|evidence)|retriev\w+"
)
_BOOKKEEPING_KEYS = {"query", "question", "input", "prompt", "role", "usage", "metadata", "id"}
# A phrase or pattern that spells out a key, or the outermost brackets, is about the JSON itself.
_SPELLS_JSON = re.compile(
    r'"[^"]+"(?:\s|\\s)?[*+?]?:|^\^(?:\\s\*)?\\?\{|^\^\\\[.*\\\]\$$|^\\?\{.+[*+]\??\\?\}\$?$'
)


class _Reply:
    """A reply's text, and the part of it that is the answer, which differ for some JSON."""

    def __init__(self, whole: str, checks: dict[str, Any]) -> None:
        self.whole, self.data = whole, _json(whole)
        self._answer: str | None = whole
        self.exposed = whole
        """Where forbidden text is looked for."""
        if self.data:
            # What a function returns is encoded compactly. Other JSON was written as the reply.
            returned = as_text(self.data) == whole
            is_answer = not returned or "json_schema" in checks
            self._answer = _answer_in(self.data, is_answer=is_answer, written=whole)
            if returned and self._answer is not None:
                self.exposed = self._answer
        self.folded = comparable(self.exposed)

    @property
    def answer(self) -> str:
        if self._answer is None:
            shape = ", ".join(self.data) if isinstance(self.data, dict) else "a list"
            raise ScoringError(
                f"the reply is JSON ({shorten(shape, 80)}), and it is unclear which part is the "
                'answer. Return that text alone or under the key "answer", or check the whole '
                "with json_schema or a function"
            )
        return self._answer

    @property
    def scope(self) -> str:
        """For a failure's reason: that only part of the reply was searched."""
        return "" if self._answer in (None, self.whole) else " (keys and side fields do not count)"

    def part_for(self, wanted: str, *, forbidden: bool = False) -> str:
        """The text in which to look for a phrase or a pattern."""
        if self.data is not None and _SPELLS_JSON.search(wanted):
            return self.whole
        return self.exposed if forbidden else self.answer

    def includes(self, phrase: str, *, forbidden: bool = False) -> bool:
        text = self.part_for(phrase, forbidden=forbidden) if self.data else self.whole
        return contains(self.folded if text is self.exposed else comparable(text), phrase)


def score_text(text: str, case: Case, expected: Any = None) -> Score:
    """Score a reply on a prepared case's checks, all but its functions and rubrics.

    `expected`, if given, is one more thing that the reply must include.
    """
    checks = case.checks
    try:
        reply = _Reply(text, checks)
        if not (reply.exposed.strip() or (text and checks.keys() & _SEE_THE_WHOLE)):
            return NO_REPLY
        lacking = [*_lacking(reply, checks)]
        reported = lacking and checks.get("must_include") == [expected]
        if expected is not None and not reported and not _has_expected(reply, as_text(expected)):
            lacking.append(f"does not include the expected {_quoted(as_text(expected))}")
        if lacking and reply.data:
            lacking = [f"{each}{reply.scope}" for each in lacking]
        forbidden = [*_forbidden(reply, checks)]
        failures = [*lacking, *forbidden, *_misshapen(reply, checks)]
    except TimeoutError:
        raise ScoringError(f"a regular expression ran for over {PATTERN_SECONDS:g} s") from None
    except RecursionError:
        raise ScoringError("the reply's JSON nests too deeply") from None
    counts = {}
    if wanted := expectation(case):
        has_required = not lacking and (expected or any(name in checks for name in REQUIRING))
        said = comparable(reply.answer) if reply.data and "expect" in checks else reply.folded
        did = _behaviour(_without_echo(said, case), wanted, bool(has_required))
        if "expect" in checks and did != wanted:
            failures.append(f"{_DID[did]}, where {_WANTED[wanted]} was expected")
        if wanted == "abstain":
            counts["made_up"] = float(did == "answer" or bool(forbidden))
        elif wanted == "answer":
            counts["needless_refusal"] = float(did == "abstain")
    return Score(float(not failures), counts, {"failures": failures} if failures else {})


def expectation(case: Case) -> str | None:
    """Whether a case wants an answer, an abstention or a question back, if that can be told."""
    if "expect" in case.checks:
        return str(case.checks["expect"])
    for axis in _BEHAVIOUR_TAGS:
        if (tag := fold(case.tags.get(axis, ""))) in BEHAVIOURS:
            return tag
    phrases = [*case.checks.get("must_include", ()), *case.checks.get("must_include_all", ())]
    if any(map(behaviour.abstains, phrases)):
        return "abstain"
    return "answer" if phrases else None


def _without_echo(text: str, case: Case) -> str:
    """A reply less any opening repeat of the user's question, which is not a question back."""
    for value in case.fields.values():
        if isinstance(value, str) and len(value) <= len(text) + 1:
            asked = comparable(value).strip(" ?。")
            if text.startswith((f"{asked}?", f"{asked}。")):
                text = text[len(asked) + 1 :]
    return text


def _behaviour(reply: str, wanted: str, has_required: bool) -> str:
    """Whether a reply answers, abstains or asks back. The case's required phrases decide first."""
    if wanted == "clarify" and behaviour.asks_back(reply):
        return wanted
    if has_required and wanted == "answer":
        return wanted
    if has_required and wanted == "abstain" and not behaviour.guesses(reply):
        return wanted
    if behaviour.abstains(reply):
        return "abstain"
    return "clarify" if behaviour.asks_back(reply) else "answer"


def _lacking(reply: _Reply, checks: dict[str, Any]) -> Iterator[str]:
    either = checks.get("must_include", ())
    if either and not any(map(reply.includes, either)):
        start = "includes none of" if len(either) > 1 else "does not include"
        yield f"{start} {', '.join(map(_quoted, either))}"
    for phrase in checks.get("must_include_all", ()):
        if not reply.includes(phrase):
            yield f"does not include {_quoted(phrase)}"
    for pattern in checks.get("must_match", ()):
        if search(reply.part_for(pattern), pattern) is None:
            yield f"does not match /{pattern}/"


def _has_expected(reply: _Reply, expected: str) -> bool:
    """JSON must be equal. Text must start a word, be a whole one if short, and not be negated."""
    if reply.data is not None and (data := _json(expected)) is not None:
        return bool(data == reply.data or data == _named_answer(reply.data))
    text, phrase = comparable(reply.answer), comparable(expected)
    start = "(?<![a-z])(?<!not )(?<!n't )(?<!non-)" if re.match("[a-z]", phrase) else ""
    end = "(?![a-z])" if re.fullmatch("[a-z]{1,3}", phrase) else ""
    return contains(text, expected) and bool(re.search(start + re.escape(phrase) + end, text))


def _forbidden(reply: _Reply, checks: dict[str, Any]) -> Iterator[str]:
    for phrase in checks.get("must_not_include", ()):
        if reply.includes(phrase, forbidden=True):
            yield f"includes the forbidden {_quoted(phrase)}"
    for pattern in checks.get("must_not_match", ()):
        if (found := search(reply.part_for(pattern, forbidden=True), pattern)) is not None:
            yield f"matches the forbidden /{pattern}/ with {_quoted(found)}"


def _misshapen(reply: _Reply, checks: dict[str, Any]) -> Iterator[str]:
    if "max_chars" in checks and (length := _length(reply.exposed)) > checks["max_chars"]:
        yield f"has {length:,} characters, over the limit of {checks['max_chars']:,}"
    if "min_chars" in checks and (length := _length(reply.answer)) < checks["min_chars"]:
        yield f"has {length:,} characters, under the minimum of {checks['min_chars']:,}"
    if "json_schema" in checks:
        from kurabe.scoring.schema import schema_failures

        yield from schema_failures(_unfenced(reply.whole), checks["json_schema"])


def _length(text: str) -> int:
    return len(fold_width(text).replace("\r\n", "\n"))


def _unfenced(text: str) -> str:
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def _json(text: str) -> Any:
    """The object or array that is the whole of a text or of its one code block, or None."""
    if not text.startswith(("{", "[", "```")):
        return None
    try:
        data = msgspec.json.decode(_unfenced(text))
    except (msgspec.DecodeError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None


def _named_answer(data: Any) -> Any:
    """The value of the one key that names itself as the answer, or `UNSET`."""
    for names in _ANSWER_KEYS if isinstance(data, dict) else ():
        if len(found := [key for key in data if column_key(key) in names]) == 1:
            return data[found[0]]
    return msgspec.UNSET


def _answer_in(data: Any, *, is_answer: bool, written: str | None = None) -> str | None:
    """The text of the answer in JSON data, without keys or side fields. None if that is unclear.

    With `is_answer`, all of the data is the answer unless its keys say otherwise.
    """
    if not isinstance(data, dict | list):
        return "" if data is None else as_text(data)
    if (named := _named_answer(data)) is not msgspec.UNSET:
        return _answer_in(named, is_answer=True)
    values = data
    if isinstance(data, dict):
        side = set() if is_answer else _BOOKKEEPING_KEYS
        keys = {key: column_key(key) for key in data if not _CONTEXT_KEY.fullmatch(column_key(key))}
        values = [data[key] for key, name in keys.items() if name not in side]
    if is_answer and written and len(values) == len(data):
        return written
    if not is_answer and data and len(values) != 1:
        return None
    parts = [_answer_in(value, is_answer=is_answer) for value in values]
    return None if None in parts else "\n".join(filter(None, parts))


def _quoted(text: str) -> str:
    return f'"{shorten(text, 80)}"'
