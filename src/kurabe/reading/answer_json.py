"""Choosing, among the JSON values in a reply, the one that is its answer."""

from collections.abc import Callable
from typing import Any

from kurabe.reading.cues import before_next_example, corrects
from kurabe.reading.jsontext import JsonSpan, json_spans

_CLOSERS = ("}", "]", "｝", "］")


def answer_span(
    text: str, fits: Callable[[Any], bool], *, cut: bool, reasoned: bool
) -> JsonSpan | None:
    """The value that `fits` and is the answer, in a reply's visible text.

    After reasoning it is the last one. Otherwise it is the first that is not taken back. None if
    there is none, or if the token limit fell inside it or in the reasoning that may have led to it.
    """
    spans = [span for span in json_spans(text) if fits(span.value)]
    if not spans:
        return None
    if len(spans) > 1 or spans[0].end < len(text):
        own = len(before_next_example(text, lambda part: len(part) >= spans[0].end))
        spans, cut = [s for s in spans if s.start < own] or spans[:1], cut and own == len(text)
    chosen = spans[0]
    for later in spans[1:]:
        if reasoned or corrects(text, chosen.end, later.start):
            chosen = later
    if not cut:
        return chosen
    closed = chosen.strict or (chosen.end < len(text) and text.endswith(_CLOSERS, 0, chosen.end))
    drafted = reasoned and chosen.start > 0 and text[chosen.end :].strip("`\n ")
    return None if not closed or drafted or corrects(text, chosen.end, len(text)) else chosen
