"""The part of a reply that is meant for its reader: no reasoning blocks, and no control tokens."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import Struct

from kurabe.reading.tokens import Token, may_have_tokens, tokens

Span = tuple[int, int]

_REASONING_FIELD = re.compile(r"reasoning|rationale|thoughts?|thinking|analysis|scratchpad")


class Visible(Struct, frozen=True):
    """A cleaned reply, and what the marks that were removed said of it."""

    text: str
    origins: tuple[Span, ...] = ((0, 0),)
    """For each unbroken piece, where it starts in `text` and where in the reply."""
    boxes: tuple[Span, ...] = ()
    """The parts of `text` that stood between box tokens."""
    ended: bool = False
    """A token ended the turn, so no limit cut `text` short."""

    def in_reply(self, start: int, end: int) -> Span:
        """Where `text[start:end]` stands in the reply."""

        def moved(place: int) -> int:
            index = bisect_right(self.origins, place, key=lambda origin: origin[0]) - 1
            return place - self.origins[index][0] + self.origins[index][1]

        return moved(start), moved(max(start, end - 1)) + (end > start)


def visible_text(reply: str) -> str:
    """The reply without its reasoning blocks and control tokens, stripped."""
    return visible(reply).text if may_have_tokens(reply) else reply.strip()


def visible(reply: str) -> Visible:
    """Clean a reply. Every task's reader starts here.

    A block that never closes hides the rest. A closing tag alone hides all before it, because
    some chat templates put the opening tag in the prompt. A token that ends the turn ends the
    text. Fields such as `[[ ## name ## ]]` become `name: value`, or the value if there is one.
    """
    if not may_have_tokens(reply) or not (marks := list(tokens(reply))):
        return Visible(reply.strip(), ((0, len(reply) - len(reply.lstrip())),))
    shown = _shown(reply, marks)
    named = len({mark.name for mark, _ in shown if mark.kind == "field"}) > 1
    text = _Joined()
    boxes: list[Span] = []
    opened = None
    for mark, end in shown:
        words, start = reply[mark.end : end], mark.end
        if mark.kind in ("unthink", "field"):
            text.new_line()
            if named and mark.kind == "field":
                text.add(f"{mark.name}: ", mark.start)
                start, words = end - len(words.lstrip()), words.lstrip()
        elif mark.kind == "box":
            opened = text.length
        elif mark.kind == "unbox" and opened is not None:
            boxes.append((opened, text.length))
            opened = None
        text.add(words, start)
    ended = bool(shown) and shown[-1][0].kind == "end"
    return Visible("".join(text.pieces), tuple(text.origins) or ((0, 0),), tuple(boxes), ended)


def _shown(reply: str, marks: list[Token]) -> list[tuple[Token, int]]:
    """Each mark after which words are shown, and where they end. An `end` mark comes last."""
    marks = _after_echoed_prompt(reply, [Token("other", 0, 0), *marks])
    shown: list[tuple[Token, int]] = []
    inside: str | None = None
    spoke = thought = False
    for mark, end in zip(marks, _ends(marks, len(reply)), strict=True):
        block = (mark.name or "think")[:5]  # <think> pairs with </thinking>.
        speaks = bool(reply[mark.end : end].strip())
        if inside == "field" and mark.kind in ("field", "end"):
            inside = None
        if inside is not None:
            if mark.kind != "unthink" or inside != block:
                continue
            inside, thought = None, True
        elif mark.kind == "think":
            inside = block
        elif mark.kind == "unthink":
            # A stray second closing tag after the answer hides nothing.
            if speaks or not thought:
                shown, spoke = [], False
            thought = True
        elif mark.kind == "field" and _REASONING_FIELD.fullmatch(mark.name):
            inside = "field"
        elif mark.kind == "prompt" or mark.name == "completed" or (spoke and _ends_turn(mark)):
            return [*shown, (Token("end", mark.start, mark.start), mark.start)]
        if inside is None:
            shown.append((mark, end))
            spoke = spoke or speaks
    return [(Token("other", m.start, m.end) if m.kind == "end" else m, end) for m, end in shown]


def _ends_turn(mark: Token) -> bool:
    return mark.kind in ("end", "reply")


def _ends(marks: list[Token], length: int) -> Iterator[int]:
    yield from (mark.start for mark in marks[1:])
    yield length


def _after_echoed_prompt(reply: str, marks: list[Token]) -> list[Token]:
    """Where the text opens with the prompt, as a decoded sequence does, the last turn's marks."""
    for mark, end in zip(marks, _ends(marks, len(reply)), strict=True):
        if mark.kind == "prompt":
            turns = [index for index, each in enumerate(marks) if each.kind == "reply"]
            return marks[turns[-1] :] if turns else marks
        if mark.kind != "other" or reply[mark.end : end].strip():
            break
    return marks


class _Joined:
    """Pieces of a reply, joined with no white space at either end."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.origins: list[Span] = []
        self.length = 0
        self._gap: list[str] = []
        self._breaks = False

    def new_line(self) -> None:
        self._breaks = True

    def add(self, words: str, start: int) -> None:
        if not (bare := words.strip()):
            self._gap.append(words)
            return
        lead = words.index(bare[0])
        gap = "\n" if self._breaks else "".join([*self._gap, words[:lead]])
        gap = gap if self.length else ""
        self.origins.append((self.length + len(gap), start + lead))
        self.pieces += (gap, bare)
        self.length += len(gap) + len(bare)
        self._gap, self._breaks = [words[lead + len(bare) :]], False
