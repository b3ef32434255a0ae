"""How a local model's chat format marks the reasoning that comes before its answer."""

import re
from typing import Any

from msgspec import Struct


class Thinking(Struct, frozen=True):
    """One family's marks."""

    opening: str
    """The token that begins the reasoning. A chat template that has it is of this family."""
    closing: str
    """The token that ends it."""
    skip: str
    """What makes the answer come next, once the reasoning has been opened."""
    answer: str = ""
    """A pattern for where the answer begins, if that is not right after `closing`."""

    def split(self, reply: str, *, opened: bool) -> tuple[str, str]:
        """A reply's reasoning and its answer, from text that still has its special tokens."""
        if found := re.search(self.answer or re.escape(self.closing), reply):
            return reply[: found.start()], reply[found.end() :]
        return (reply, "") if opened or reply.lstrip().startswith(self.opening) else ("", reply)

    def is_open(self, prompt: str) -> bool:
        """Whether a prompt ends with the reasoning opened, as some templates leave it."""
        end = prompt[-len(self.opening) - len("thought\n") :]
        return self.opening in end and self.closing not in end


TAGS = Thinking("<think>", "</think>", "\n</think>\n\n")
HARMONY = Thinking(
    "<|channel|>",
    "<|end|>",
    "<|channel|>final<|message|>",
    answer=r"<\|channel\|> ?final.{0,40}?<\|message\|>",
)
"""gpt-oss and llm-jp. Every reply is in a channel, and `<|end|>` ends a channel, not the turn."""
_GEMMA = Thinking("<|channel>", "<channel|>", "<channel|>")
_MISTRAL = Thinking("[THINK]", "[/THINK]", "[/THINK]")


def thinking_of(template: str | None, variables: Any) -> Thinking | None:
    """The marks that a model's replies will have; None if it is not set to think."""
    enabled = variables.get("enable_thinking") if isinstance(variables, dict) else None
    found = next((t for t in (HARMONY, _GEMMA, _MISTRAL, TAGS) if t.opening in str(template)), None)
    silent = enabled is False or (found is _GEMMA and not enabled)
    return None if silent and found is not HARMONY else found
