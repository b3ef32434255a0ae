"""The checks that need only the reply's text."""

from collections.abc import Iterator
from typing import Any

from kurabe.core.case import Case
from kurabe.core.text import fold, fold_width, shorten
from kurabe.reading import behaviour
from kurabe.reading.matching import PATTERN_SECONDS, comparable, contains, search
from kurabe.scoring.base import Score, ScoringError
from kurabe.tasks.check_rules import BEHAVIOURS

REQUIRING = ("must_include", "must_include_all", "must_match")
_BEHAVIOUR_TAGS = ("behaviour", "behavior")
_DID = {"answer": "answers", "abstain": "abstains", "clarify": "asks a question back"}
_WANTED = {"answer": "an answer", "abstain": "an abstention", "clarify": "a question back"}


def score_text(reply: str, case: Case) -> Score:
    """Score a reply on a prepared case's checks, all but its functions and rubrics."""
    checks, text = case.checks, comparable(reply)
    try:
        lacking = [*_lacking(reply, text, checks)]
        forbidden = [*_forbidden(reply, text, checks)]
        failures = [*lacking, *forbidden, *_misshapen(reply, checks)]
    except TimeoutError:
        raise ScoringError(f"a regular expression ran for over {PATTERN_SECONDS:g} s") from None
    counts = {}
    if wanted := expectation(case):
        has_required = not lacking and any(name in checks for name in REQUIRING)
        did = _behaviour(_without_echo(text, case), wanted, has_required)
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
    """Repeating the user's own question is not asking one back."""
    for value in case.fields.values():
        if isinstance(value, str) and len(value) <= len(text) + 1:
            asked = comparable(value).strip(" ?。")
            if text.startswith((f"{asked}?", f"{asked}。")):
                text = text[len(asked) + 1 :]
    return text


def _behaviour(reply: str, wanted: str, has_required: bool) -> str:
    """What a reply does. The case's own required words outrank the usual turns of phrase."""
    if wanted == "clarify" and behaviour.asks_back(reply):
        return wanted
    if has_required and wanted == "answer":
        return wanted
    if has_required and wanted == "abstain" and not behaviour.guesses(reply):
        return wanted
    if behaviour.abstains(reply):
        return "abstain"
    return "clarify" if behaviour.asks_back(reply) else "answer"


def _lacking(reply: str, text: str, checks: dict[str, Any]) -> Iterator[str]:
    either = checks.get("must_include", ())
    if either and not any(contains(text, phrase) for phrase in either):
        start = "includes none of" if len(either) > 1 else "does not include"
        yield f"{start} {', '.join(map(_quoted, either))}"
    for phrase in checks.get("must_include_all", ()):
        if not contains(text, phrase):
            yield f"does not include {_quoted(phrase)}"
    for pattern in checks.get("must_match", ()):
        if search(reply, pattern) is None:
            yield f"does not match /{pattern}/"


def _forbidden(reply: str, text: str, checks: dict[str, Any]) -> Iterator[str]:
    for phrase in checks.get("must_not_include", ()):
        if contains(text, phrase):
            yield f"includes the forbidden {_quoted(phrase)}"
    for pattern in checks.get("must_not_match", ()):
        if (found := search(reply, pattern)) is not None:
            yield f"matches the forbidden /{pattern}/ with {_quoted(found)}"


def _misshapen(reply: str, checks: dict[str, Any]) -> Iterator[str]:
    length = len(fold_width(reply).replace("\r\n", "\n"))
    if length > checks.get("max_chars", length):
        yield f"has {length:,} characters, over the limit of {checks['max_chars']:,}"
    if length < checks.get("min_chars", 0):
        yield f"has {length:,} characters, under the minimum of {checks['min_chars']:,}"
    if "json_schema" in checks:
        from kurabe.tasks.check_schema import schema_failures

        yield from schema_failures(reply, checks["json_schema"])


def _quoted(text: str) -> str:
    return f'"{shorten(text, 80)}"'
