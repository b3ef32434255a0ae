"""Reading a reply that is all answer, apart from any reasoning that was asked for first."""

import re
from typing import NamedTuple

from kurabe.reading.reasoning import visible_text

_MARKER = re.compile(
    r"(?:^[ \t>#*]{0,8}+|(?<=[.!?。]) ?\*{0,2})"
    r"(?:final |最終)?(?:reply|answer|response|回答|答え|返答)"
    r"\*{0,2} ?[:：]\*{0,2}",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_SENTENCE = re.compile(r"\n|[.!?]\s|[。！？].")


class WholeReply(NamedTuple):
    answer: str
    marked: bool = True
    """False if a marker was asked for, and is missing."""
    reason: str = ""


def read_whole(reply: str, reasoned: bool) -> WholeReply | None:
    """A reply's answer. If it `reasoned` first, that is what follows a marker such as "Reply:"."""
    if not (text := visible_text(reply)):
        return None
    if not reasoned:
        return WholeReply(text)
    if markers := list(_MARKER.finditer(text)):
        reason, answer = text[: markers[-1].start()], text[markers[-1].end() :].strip()
        return WholeReply(answer, reason=reason.strip()) if answer else None
    # With no marker, accept it only if reasoning had its own block, or it is one sentence.
    apart = text != reply.strip() or not _NEXT_SENTENCE.search(text)
    return WholeReply(text, marked=False) if apart else None
