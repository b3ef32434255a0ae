"""Removing reasoning blocks, such as <think>, from a reply."""

import re

_NAME = r"(?:seed:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis)"
_TAG = re.compile(
    rf"(?P<open><(?P<name>{_NAME})(?: [^<>\n]{{0,80}})?(?<!/)>|\[THINK\]|◁think▷"
    r"|<\|begin_of_thought\|>|<\|START_THINKING\|>|<\|channel\|>analysis|<\|channel>thought)"
    rf"|</(?P<closed>{_NAME}) ?>|\[/THINK\]|◁/think▷"
    r"|<\|end_of_thought\|>|<\|END_THINKING\|>|<\|channel\|>final<\|message\|>|<channel\|>",
    re.IGNORECASE,
)
# Some servers leave the model's end token in the text.
_END_TOKENS = ("<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|return|>", "<end_of_turn>", "</s>")


def visible_text(reply: str) -> str:
    """The reply without its reasoning blocks, stripped.

    A block that never closes hides the rest. A closing tag alone hides all before it, because
    some chat templates put the opening tag in the prompt.
    """
    if "<" not in reply and "[" not in reply and "◁" not in reply:
        return reply.strip()
    if reply.rstrip().endswith(_END_TOKENS):
        reply = reply[: reply.rfind("<")]
    shown: list[str] = []
    start = 0
    inside: str | None = None
    for tag in _TAG.finditer(reply):
        kind = (tag["name"] or tag["closed"] or "think").lower()[:5]  # <think> pairs </thinking>.
        if tag["open"]:
            if inside is None:
                shown.append(reply[start : tag.start()])
                inside = kind
        elif inside is None:
            if reply[tag.end() : tag.end() + 80].strip():
                shown.clear()
            elif start:  # A stray second closing tag after the answer hides nothing.
                shown.append(reply[start : tag.start()])
            start = tag.end()
        elif inside == kind:
            inside, start = None, tag.end()
    if inside is None:
        shown.append(reply[start:])
    return "\n".join(part for part in map(str.strip, shown) if part)
