"""The checks that need only the reply's text."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.text import as_text, fold, fold_width, normalise, shorten
from kurabe.reading import behaviour
from kurabe.reading.matching import PATTERN_SECONDS, comparable, contains, search
from kurabe.scoring.base import Score, ScoringError
from kurabe.scoring.reply import (
    SENTENCE,
    ReplyParts,
    answer_keys,
    json_data,
    json_difference,
    split_reply,
    unfenced,
)
from kurabe.scoring.rules import BEHAVIOURS

REQUIRING = ("must_include", "must_include_all", "must_match")
NO_REPLY = Score(0.0, detail={"failures": ["gives no reply to check"]})
_SEE_THE_WHOLE = {"json_schema", "function", "rubric", "equals"}
_BEHAVIOUR_TAGS = ("behaviour", "behavior")
_DID = {"answer": "answers", "abstain": "abstains", "clarify": "asks a question back"}
_WANTED = {"answer": "an answer", "abstain": "an abstention", "clarify": "a question back"}
_is_abstention = lru_cache(maxsize=4096)(behaviour.abstains)


def score_text(text: str, case: Case, expected: Any = None) -> Score:
    """Score a reply on a prepared case's checks, all but its functions and rubrics.

    `expected`, if given, is one more thing that the reply must include.
    """
    checks = case.checks
    try:
        reply = split_reply(text, case)
        if not (reply.exposed.strip() or (text and checks.keys() & _SEE_THE_WHOLE)):
            return NO_REPLY
        lacking = _lacking(reply, checks, expected)
        if lacking and reply.answer is not text:
            _require_clear(reply, checks, expected)
            lacking = [f"{each} (keys and side fields do not count)" for each in lacking]
        forbidden = _forbidden(reply, checks)
        failures = lacking + forbidden + _misshapen(reply, checks)
        failures += _unequal(reply, case) if "equals" in checks else ()
    except TimeoutError:
        raise ScoringError(f"a regular expression ran for over {PATTERN_SECONDS:g} s") from None
    except RecursionError:
        raise ScoringError("the reply's JSON nests too deeply") from None
    counts = {}
    if wanted := expectation(case):
        has_required = not lacking and (expected or not checks.keys().isdisjoint(REQUIRING))
        said = reply.folded if reply.answer is reply.exposed else comparable(reply.answer)
        did = _behaviour(said, case, wanted, bool(has_required))
        if "expect" in checks and did != wanted:
            failures.append(f"{_DID[did]}, where {_WANTED[wanted]} was expected")
        if wanted == "abstain":
            counts["made_up"] = float(did == "answer" or bool(forbidden))
        elif wanted == "answer":
            counts["needless_refusal"] = float(did == "abstain")
    return Score(float(not failures), counts, {"failures": failures} if failures else {})


def is_model_answer(case: Case) -> bool:
    """Whether `expected` is a sentence, of which the case's checks pick out the part to require."""
    checks, expected = case.checks, as_text(case.expected)
    if checks.get("must_include") == [expected] or not SENTENCE.search(expected):
        return False
    phrases = [*checks.get("must_include", ()), *checks.get("must_include_all", ())]
    with suppress(TimeoutError):
        return json_data(expected) is None and (
            checks.get("expect", "answer") != "answer"
            or any(contains(comparable(expected), phrase) for phrase in phrases)
            or any(search(expected, pattern) for pattern in checks.get("must_match", ()))
        )
    return False


def expectation(case: Case) -> str | None:
    """Whether a case wants an answer, an abstention or a question back, if that can be told."""
    if "expect" in case.checks:
        return str(case.checks["expect"])
    for axis in _BEHAVIOUR_TAGS if case.tags else ():
        if (tag := fold(case.tags.get(axis, ""))) in BEHAVIOURS:
            return tag
    phrases = [*case.checks.get("must_include", ()), *case.checks.get("must_include_all", ())]
    if any(map(_is_abstention, phrases)):
        return "abstain"
    return "answer" if phrases else None


def _behaviour(reply: str, case: Case, wanted: str, has_required: bool) -> str:
    """Whether a reply answers, abstains or asks back. The case's required phrases decide first."""
    if has_required and wanted == "answer":
        return wanted
    # An opening repeat of the user's question is not a question back.
    for value in case.fields.values():
        if isinstance(value, str) and len(value) <= len(reply) + 1:
            asked = comparable(value).strip(" ?。")
            if reply.startswith((f"{asked}?", f"{asked}。")):
                reply = reply[len(asked) + 1 :]
    if wanted == "clarify" and behaviour.asks_back(reply):
        return wanted
    if has_required and wanted == "abstain" and not behaviour.guesses(reply):
        return wanted
    if behaviour.abstains(reply):
        return "abstain"
    return "clarify" if behaviour.asks_back(reply) else "answer"


def _lacking(reply: ReplyParts, checks: dict[str, Any], expected: Any) -> list[str]:
    found = []
    either = checks.get("must_include", ())
    if either and not any(map(reply.includes, either)):
        start = "includes none of" if len(either) > 1 else "does not include"
        found.append(f"{start} {', '.join(map(_quoted, either))}")
    reported = found and either == [expected]
    for phrase in checks.get("must_include_all", ()):
        if not reply.includes(phrase):
            found.append(f"does not include {_quoted(phrase)}")
    for pattern in checks.get("must_match", ()):
        if search(reply.part_for(pattern), pattern) is None:
            found.append(f"does not match /{pattern}/")
    if expected is not None and not reported and not _has_expected(reply, as_text(expected)):
        found.append(f"does not include the expected {_quoted(as_text(expected))}")
    return found


def _require_clear(reply: ReplyParts, checks: dict[str, Any], expected: Any) -> None:
    """Give no score to a reply that passes only by a part which may be context."""
    wider = replace(reply, answer=f"{reply.answer}\n{reply.doubtful}")
    if reply.doubtful and not _lacking(wider, checks, expected):
        raise ScoringError(
            f"the reply is JSON, and it is unclear whether {_quoted(reply.doubtful)} is part of "
            'the answer. Return the answer alone or under the key "answer", or check the whole '
            "with json_schema or a function"
        )


def _has_expected(reply: ReplyParts, expected: str) -> bool:
    """JSON must be equal. Text must start a word, be a whole one if short, and not be negated."""
    if reply.data is not None and (data := json_data(expected)) is not None:
        return data in (reply.data, *(reply.data[key] for key in answer_keys(reply.data)))
    text, phrase = comparable(reply.answer), comparable(expected)
    start = "(?<![a-z])(?<!not )(?<!n't )(?<!non-)" if re.match("[a-z]", phrase) else ""
    end = "(?![a-z])" if re.fullmatch("[a-z]{1,3}", phrase) else ""
    return contains(text, expected) and bool(re.search(start + re.escape(phrase) + end, text))


def _unequal(reply: ReplyParts, case: Case) -> list[str]:
    """How a reply differs from what it must equal: as JSON where both are, else as text."""
    wanted = as_text(case.expected if case.checks["equals"] is True else case.checks["equals"])
    try:
        want, whole = (msgspec.json.decode(unfenced(t.strip())) for t in (wanted, reply.whole))
    except msgspec.DecodeError:
        named = [as_text(reply.data[key]) for key in answer_keys(reply.data)]
        same = normalise(wanted) in map(normalise, (reply.whole, *named))
        return [] if same else [f"does not equal {_quoted(wanted)}"]
    found = [json_difference(want, got) for got in (whole, *(whole[k] for k in answer_keys(whole)))]
    return [f"does not equal {_quoted(wanted)}: {found[0]}"] if all(found) else []


def _forbidden(reply: ReplyParts, checks: dict[str, Any]) -> list[str]:
    found = []
    for phrase in checks.get("must_not_include", ()):
        if reply.includes(phrase, forbidden=True):
            found.append(f"includes the forbidden {_quoted(phrase)}")
    for pattern in checks.get("must_not_match", ()):
        if (match := search(reply.part_for(pattern, forbidden=True), pattern)) is not None:
            found.append(f"matches the forbidden /{pattern}/ with {_quoted(match)}")
    return found


def _misshapen(reply: ReplyParts, checks: dict[str, Any]) -> list[str]:
    found = []
    if "max_chars" in checks and (length := _length(reply.exposed)) > checks["max_chars"]:
        found.append(f"has {length:,} characters, over the limit of {checks['max_chars']:,}")
    if "min_chars" in checks and (length := _length(reply.answer)) < checks["min_chars"]:
        found.append(f"has {length:,} characters, under the minimum of {checks['min_chars']:,}")
    if "json_schema" in checks:
        from kurabe.scoring.schema import schema_failures

        found += schema_failures(unfenced(reply.whole), checks["json_schema"])
    return found


def _length(text: str) -> int:
    return len(fold_width(text).replace("\r\n", "\n"))


def _quoted(text: str) -> str:
    return f'"{shorten(text, 80)}"'
