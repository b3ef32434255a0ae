"""Telling the answer in a JSON reply from the context that an application returns with it."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from typing import Any

import msgspec

from kurabe.core.case import Case
from kurabe.core.text import as_text, fold, shorten
from kurabe.reading.matching import comparable, contains

# Six words, three that end a sentence, or Japanese punctuation: more than a name or a label.
SENTENCE = re.compile(r"(?<!\S)(?:(?:\S++\s++){5}\S|(?:\S++\s++){2}\S+[.!?](?!\S))|[。、]")
_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
# A phrase or pattern that spells out a key, or the outermost brackets, is about the JSON itself.
_SPELLS_JSON = re.compile(
    r'"[^"]+"(?:\s|\\s)?[*+?]?:|^\^(?:\\s\*)?\\?\{|^\^\\\[.*\\\]\$$|^\\?\{.+[*+]\??\\?\}\$?$'
)
_SOURCE = "source|doc|document|citation|passage|chunk|snippet|reference|hit"
# By a key's letters alone, in lower case.
_KEY_KINDS = {
    "answer": "answer|finalanswer|回答|答え",
    "reply": "reply|response|output|(output|generated|response)text|返答",
    "text": "text|result|message|content|completion|generation|結果",
    "comment": "reason(ing)?|explanation|rationale|summary|title|subject|description|理由",
    "context": r"\w*(contexts?|evidence)|コンテキスト|根拠",
    "sources": (
        rf"({_SOURCE})s|\w+(docs|documents|chunks|passages|(?<!re)sources)"
        r"|sourcenodes|searchresults|retriev\w+|出典|参考\w*"
    ),
    "source": _SOURCE,
    "input": r"\w*(query|question)|(user)?input|prompt|options|choices",
    "bookkeeping": "role|usage|metadata|id",
}


class _Role(IntEnum):
    """What a value in a reply is. It is the later of its own role and its parent's."""

    PLAIN = 0  # Nothing marks it out, so the JSON is itself the answer.
    ANSWER = 1
    BESIDE = 2  # Next to an answer, a label is part of it, but a sentence is doubtful.
    DOUBTFUL = 3
    CONTEXT = 4


class ReplyParts(msgspec.Struct):
    """A reply's text, and the part of it that is the answer, which differ for some JSON."""

    whole: str
    answer: str
    exposed: str
    """Where forbidden text is looked for."""
    folded: str
    """`exposed`, made comparable."""
    data: Any
    """The object or array that the reply is, if it is one."""
    doubtful: str
    """What may be either answer or context."""

    def part_for(self, wanted: str, *, forbidden: bool = False) -> str:
        """The text in which to look for a phrase or a pattern."""
        if self.data and (_SPELLS_JSON.search(wanted) or self._is_own_key(wanted)):
            return self.whole
        return self.exposed if forbidden else self.answer

    def includes(self, phrase: str, *, forbidden: bool = False) -> bool:
        text = self.part_for(phrase, forbidden=forbidden) if self.data else self.whole
        return contains(self.folded if text is self.exposed else comparable(text), phrase)

    def _is_own_key(self, wanted: str) -> bool:
        keys = self.data if isinstance(self.data, dict) else ()
        return wanted in keys and {*map(_kind, keys)}.isdisjoint(("answer", "context", "sources"))


def split_reply(text: str, case: Case) -> ReplyParts:
    """A reply as the checks on text see it."""
    data, answer, exposed, doubtful = json_data(text), text, text, ""
    if data:
        parts = list(_values(data, _Role.PLAIN, [*case.fields.values()], outermost=True))
        # What a function returns is encoded compactly. Other JSON was written as the reply.
        returned = as_text(data) == text
        if any(role for role, _ in parts) or (returned and text[0] == "{" and len(parts) == 1):
            last = _Role.DOUBTFUL if "json_schema" in case.checks else _Role.BESIDE
            answer = "\n".join(part for role, part in parts if role <= last)
            doubtful = "\n".join(part for role, part in parts if last < role < _Role.CONTEXT)
            if returned:
                exposed = f"{answer}\n{doubtful}" if doubtful else answer
    return ReplyParts(text, answer, exposed, comparable(exposed), data, doubtful)


def json_data(text: str) -> Any:
    """The object or array that is the whole of a text or of its one code block, or None."""
    if not text.startswith(("{", "[", "```")):
        return None
    try:
        data = msgspec.json.decode(unfenced(text))
    except (msgspec.DecodeError, RecursionError):
        return None
    return data if isinstance(data, dict | list) else None


def unfenced(text: str) -> str:
    """The inside of a text that is one code block, or else the text."""
    return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text


def answer_keys(data: Any) -> list[str]:
    """The keys of an object that most plainly name its answer."""
    for kind in ("answer", "reply", "text") if isinstance(data, dict) else ():
        if keys := [key for key in data if _kind(key) == kind]:
            return keys
    return []


@lru_cache(maxsize=4096)
def _kind(key: str) -> str | None:
    letters = re.sub(r"[\W_]", "", fold(key))
    return next((kind for kind, names in _KEY_KINDS.items() if re.fullmatch(names, letters)), None)


def _values(
    data: Any, role: _Role, inputs: list[Any], *, outermost: bool = False
) -> Iterator[tuple[_Role, str]]:
    """Each value in JSON data, as text, with its role."""
    if role == _Role.CONTEXT:
        yield role, ""
    elif isinstance(data, dict):
        for own, value in zip(_field_roles(data, inputs), data.values(), strict=True):
            yield from _values(value, max(role, own), inputs)
    elif isinstance(data, list):
        for own, value in zip(_item_roles(data, outermost=outermost), data, strict=True):
            yield from _values(value, max(role, own), inputs)
    else:
        text = "" if data is None else as_text(data)
        yield _Role.DOUBTFUL if role == _Role.BESIDE and SENTENCE.search(text) else role, text


def _field_roles(data: dict[str, Any], inputs: list[Any]) -> Iterator[_Role]:
    named, kinds = answer_keys(data), {*map(_kind, data)}
    retrieves = kinds <= {"sources", "input"}  # Then the documents are the answer.
    context: set[str | None] = {"context"} if retrieves else {"context", "sources"}
    if named:
        context |= kinds if "answer" in kinds else {"source", "input", "bookkeeping"}
    unnamed = all(len(key) == 1 and key.isascii() for key in data)  # No clearer than a tuple.
    for index, (key, value) in enumerate(data.items()):
        kind = _kind(key)
        if key in named:
            yield _Role.ANSWER
        elif kind in context or (kind == "input" and len(data) > 1 and value in inputs):
            yield _Role.CONTEXT
        elif kind == "source" or (named and kind != "comment"):
            yield _Role.BESIDE
        else:
            yield _Role.DOUBTFUL if unnamed and index and isinstance(value, str) else _Role.PLAIN


def _item_roles(items: list[Any], *, outermost: bool) -> list[_Role]:
    rest = len(items) - 1
    if rest > 0 and all(
        isinstance(item, dict) and {"role", "content"} <= {*item} for item in items
    ):
        return [_Role.DOUBTFUL] * rest + [_Role.ANSWER]  # A chat, which ends with its answer.
    if outermost and rest > 0 and isinstance(items[0], str):  # Perhaps (answer, context).
        nested = any(isinstance(item, dict | list) for item in items)
        if nested or (rest == 1 and SENTENCE.search(as_text(items[1]))):
            return [_Role.ANSWER] + [_Role.DOUBTFUL] * rest
    return [_Role.PLAIN] * len(items)


def json_difference(want: Any, got: Any, path: str = "") -> str:
    """The first place at which two JSON values differ, in words; "" if they are equal."""
    if isinstance(want, dict) and isinstance(got, dict):
        if odd := [key for key in (*want, *got) if (key in want) != (key in got)]:
            return f"{path}.{odd[0]} is {'missing' if odd[0] in want else 'extra'}".lstrip(".")
        inner = [(want[key], got[key], f"{path}.{key}") for key in want]
    elif isinstance(want, list) and isinstance(got, list) and len(want) == len(got):
        inner = [(item, got[index], f"{path}.{index}") for index, item in enumerate(want)]
    elif want == got and isinstance(want, bool) == isinstance(got, bool):  # In Python, True is 1.
        return ""
    else:
        return f"{path[1:] or 'it'} is {shorten(msgspec.json.encode(got).decode(), 80)}"
    return next(filter(None, (json_difference(*each) for each in inner)), "")
