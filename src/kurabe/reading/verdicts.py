"""Reading a judge's verdict: pass or fail, a grade, or which of two replies is better."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from kurabe.core.text import as_text, fold, fold_width
from kurabe.reading.jsontext import json_spans

T = TypeVar("T")
_PASSES = {"true": True, "pass": True, "yes": True, "false": False, "fail": False, "no": False}
_CHOICES = {
    **dict.fromkeys(("a", "1", "first"), 1.0),
    **dict.fromkeys(("b", "2", "second"), 0.0),
    **dict.fromkeys(("tie", "c", "0", "draw", "equal", "neither", "both"), 0.5),
}
_NUMBER = r"-?\d{1,3}(?:\.\d{1,4})?"
_GRADE = re.compile(rf"({_NUMBER})(?: ?(?:/|out of) ?(\d{{1,3}}))?")
_CANDIDATE = re.compile(r"(?:(?:reply|output|response|assistant|answer)[ _]?)?\(?(\w+)\)?")
_BRACKETED = re.compile(r"\[\[ ?([^\[\]\n]{1,20}?) ?\]\]")
_MARKUP = re.compile(r"\A(?:(?!-\d)[\W_]){1,20}|[\s*_`\"'.。!\])]{1,20}\Z")
_VERDICT_IS = re.compile(r"\A\W{0,20}verdict\W{1,20}(?=\w)", re.IGNORECASE)


class Verdict(NamedTuple, Generic[T]):
    """What a judge decided, and why."""

    value: T
    reason: str


class _Found(NamedTuple, Generic[T]):
    value: T
    reason: str
    written: str


def read_pass(text: str, quoted: Sequence[str] = ()) -> Verdict[bool] | None:
    """Whether the judge passed a reply, or None unless it plainly said one thing.

    `quoted` holds what it was shown. A verdict that it only repeats from there is not its own.
    """
    return _only(_found(text, ("pass", "passed", "verdict"), _PASSES.get), text, quoted)


def read_grade(text: str, low: int, high: int, quoted: Sequence[str] = ()) -> Verdict[float] | None:
    """Likewise its grade, which must be on the scale."""

    def grade(word: str) -> float | None:
        if not (found := _GRADE.fullmatch(word)):
            return None
        # A grade out of another total is kept as a verdict, so that no other can stand for it.
        return float(found[1]) if int(found[2] or high) == high else high + 1.0

    verdict = _only(_found(text, ("score", "grade", "rating"), grade), text, quoted)
    return verdict if verdict and low <= verdict.value <= high else None


def read_choice(text: str, quoted: Sequence[str] = ()) -> Verdict[float] | None:
    """Likewise the reply that it prefers: 1 for the first, 0 for the second, 0.5 for a tie."""

    def choice(word: str) -> float | None:
        return _CHOICES.get(found[1]) if (found := _CANDIDATE.fullmatch(word)) else None

    keys = ("winner", "better", "choice", "preferred", "verdict")
    return _only(_found(text, keys, choice), text, quoted)


def opens_with_verdict(text: str) -> bool:
    """Whether a text starts with a whole verdict, so that nothing is lost if it was cut off."""
    spans = json_spans(text)
    if spans and not text[: spans[0].start].strip().removeprefix("```").removeprefix("json"):
        return spans[0].strict
    return "\n" in text and read_pass(text.partition("\n")[0]) is not None


def _found(text: str, keys: Sequence[str], read: Callable[[str], T | None]) -> Iterator[_Found[T]]:
    """Each verdict in a JSON object, in double brackets, or on a line of its own."""
    prose, end = [], 0
    for span in json_spans(text):
        if isinstance(span.value, dict):
            prose.append(text[end : span.start])
            end, given = span.end, {fold(key): value for key, value in span.value.items()}
            word: Any = next((given[key] for key in keys if key in given), None)
            if (value := read(fold(as_text(word)).strip())) is not None:
                reason = next(filter(None, map(given.get, ("reason", "reasoning"))), "")
                yield _Found(value, as_text(reason), text[span.start : span.end])
    rest = "\n".join([*prose, text[end:]])
    for found in _BRACKETED.finditer(rest):
        if (value := read(fold(found[1]))) is not None:
            yield _Found(value, rest.strip(), found[0])
    lines = _VERDICT_IS.sub("verdict: ", rest.strip()).split("\n")
    for index, line in enumerate(lines):
        name, colon, word = fold_width(line).rpartition(":")
        named = _plain(name).removeprefix("final ").removeprefix("overall ") in keys
        # A bare word counts only at the start, and a bare number there may head a list.
        bare = not (index or colon) and not (len(lines) > 1 and line.rstrip()[-2:-1].isdigit())
        bare = bare and not (prose and text.lstrip()[0] in "{`")
        if (named or bare) and (value := read(_plain(word))) is not None:
            reason = "\n".join(lines[:index] + lines[index + 1 :]).strip()
            yield _Found(value, reason, line.strip() if named else "")


def _only(found: Iterator[_Found[T]], text: str, quoted: Sequence[str]) -> Verdict[T] | None:
    every, shown = list(found), [_squeezed(each) for each in quoted]
    own = [f for f in every if not (f.written and any(_squeezed(f.written) in s for s in shown))]
    if not own:  # The judge may happen to agree with the reply, in the very same words.
        own = [f for f in every if _is_conclusion(f.written, text)]
    if len({each.value for each in own}) != 1:
        return None
    return Verdict(own[-1].value, next((each.reason for each in own if each.reason), ""))


def _is_conclusion(written: str, text: str) -> bool:
    """Whether a verdict is the text's last line or sentence, as against a quotation within one."""
    before, _, after = text.rpartition(written)
    label = re.search(
        r"(?:\A|\n|[.!?] )[ *#`]*(?:json|rating|score|grade|verdict)?[:*\s]*\Z", fold(before[-200:])
    )
    return bool(label) and not after.strip(" \n*`.")


def _plain(text: str) -> str:
    return _MARKUP.sub("", fold(text))


def _squeezed(text: str) -> str:
    """Without what a judge may change as it quotes: case, spaces and escapes."""
    return re.sub(r"[\s\\]", "", fold(text))
