"""Finding the marks in a reply that are its chat format's and not the model's words."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

Kind = Literal["think", "unthink", "box", "unbox", "field", "prompt", "reply", "end", "other"]

_BLOCK = r"(?:seed:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis)"
_ROLE = (
    r"(?:<\|im_start\|>|<\|start\|>|<start_of_turn>|<\|turn>|<\|start_header_id\|>"
    r"|<\|start_of_role\|>|<\|header_start\|>) ?"
)
_AFTER_ROLE = r"(?:<\|(?:end_header_id|end_of_role|header_end|im_sep|message)\|>)?"
_PATTERNS: dict[Kind, str] = {
    "think": rf"<(?P<name>{_BLOCK})(?: [^<>\n]{{0,80}})?(?<!/)>|\[THINK\]|◁think▷"
    r"|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|>analysis|<\|channel>thought",
    "unthink": rf"</(?P<closed>{_BLOCK}) ?>|\[/THINK\]|◁/think▷"
    r"|<\|(?:end_of_thought|END_THINKING)\|>|<channel\|>|(?-i:assistantfinal)"
    r"|(?:<\|end\|>\s{0,2})?(?:<\|start\|>assistant)?<\|channel\|>final"
    r"(?: ?<\|constrain\|>\w{1,20})?(?:<\|message\|>)?",
    "box": r"<\|(?:begin_of_box|box_start)\|>",
    "unbox": r"<\|(?:end_of_box|box_end)\|>",
    "field": r"\[\[ ?## ?(?P<field_name>\w{1,60}) ?## ?(?:\]\]|\]?\s{0,4}\Z)",
    "prompt": rf"{_ROLE}(?:user|system|developer){_AFTER_ROLE}|(?<!\w)(?-i:\[INST\])"
    r"|(?:<[|｜]|\[\|)(?:user|system|human|observation)(?:_token)?(?:[|｜]>|\|\])",
    "reply": rf"{_ROLE}(?:assistant|model){_AFTER_ROLE}|\[/INST\]"
    r"|(?:<[|｜]|\[\|)(?:assistant|chatbot)(?:_token)?(?:[|｜]>|\|\])",
    "end": r"(?:<[|｜]|\[\|)(?:im_end|eo[dmst](?:_id)?|end|stop|return|call|end_response"
    r"|end[_▁]?(?:of[_▁]?)?(?:text|turn|sentence|message|prompt)(?:_token)?)(?:[|｜]>|\|\])"
    r"|<(?:end_of_turn|end_of_utterance|turn\||(?:seed:)?eos|eo[adt]|/s|extra_id_1)>|\[e~\[",
    # The last alternative is a token that a stop word or the token limit cut in two.
    "other": r"<[|｜][\w▁:.-]{1,40}[|｜]>|<(?:pad|bos|start_of_turn)>|\A\s{0,4}<s>"
    r"|<[|｜][\w▁]{0,40}[|｜]?\s{0,4}\Z",
}
_TOKEN = re.compile(
    r"(?=[<\[◁a]|\A)(?:(?P<struck><s>[^<>\n]{1,200}+</s>(?=\s{0,4}[^\s<\[]))|"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())
    + ")",
    re.IGNORECASE,
)
# A server that drops special tokens leaves the names of gpt-oss's channels, joined to their text.
_BARE_ANALYSIS = re.compile(r"\s{0,4}analysis(?=[A-Z][a-z'’]{0,20}+[ ,:]\s?[\w\"'“]++[ ,.:'’])")
_QUOTES = ("``", '""', "''", "“”", "「」")


class Token(Struct, frozen=True):
    """One such mark, and where it stands."""

    kind: Kind
    start: int
    end: int
    name: str = ""
    """That of a field, or of a reasoning block's tag, in lower case."""


def may_have_tokens(reply: str) -> bool:
    """A quick test that most replies fail."""
    return any(mark in reply for mark in ("<", "[", "◁", "analysis", "assistantfinal"))


def tokens(reply: str) -> Iterator[Token]:
    """The marks in order. One in quotes is being talked about, and is left out."""
    if bare := _BARE_ANALYSIS.match(reply):
        yield Token("think", *bare.span())
    for found in _TOKEN.finditer(reply):
        start, end = found.span()
        if found["struck"]:  # HTML's strike-through, whose closing tag is also an end token.
            continue
        kind = next(kind for kind in _PATTERNS if found[kind])
        quoted = start and reply[start - 1] + reply[end : end + 1] in _QUOTES
        if not quoted or kind in ("think", "unthink"):
            name = found["name"] or found["closed"] or found["field_name"] or ""
            yield Token(kind, start, end, name.lower())
