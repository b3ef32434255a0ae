"""Worked examples for `react` and `act`: transcripts in text, shown as turns."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.request import Message
from kurabe.core.text import fold, normalise
from kurabe.reading.steps import read_step, sections
from kurabe.strategies.base import Problem

Thoughts = Literal["free", "monologue", "none"]

# A rule; or the blank line after a final answer, as the ReAct paper's prompts are laid out.
_BETWEEN = re.compile(
    r"^-{3,}[ \t]*$|(^(?:Action ?\d*: *finish\[|Final Answer:).*\n)\s*\n(?!Observation)",
    re.IGNORECASE | re.MULTILINE,
)
_LABEL = re.compile(r"\A(?:\w{1,20}: ?)+(?=.)")


class Example(Struct, frozen=True):
    """One episode, which opens with the user's turn and ends with the model's."""

    turns: tuple[Message, ...]
    tools: frozenset[str]
    """The names that its actions use."""

    def gives_away(self, problem: Problem) -> bool:
        """Whether it works out this very problem, and so would show the model its answer."""
        if problem.task.interactive:  # In a world, equal openings can hide different goals.
            return False
        values = (problem.original or problem.fields).values()
        texts = [value for value in values if isinstance(value, str) and value.strip()]
        opening = _lines(self.turns[0].content)
        return bool(texts) and all(_lines(text) in opening for text in texts)


def _lines(text: str) -> str:
    """A text's lines without labels such as "Question:", so that only whole lines match."""
    lines = (_LABEL.sub("", normalise(line)) for line in text.splitlines() if line.strip())
    return "\n".join(["", *lines, ""])


def read_worked(file: str) -> str:
    """The text of the user's file of examples."""
    from kurabe.data.local import local_file

    return _checked_text(file, local_file(file).version)


@lru_cache(16)
def _checked_text(file: str, version: tuple[int, int]) -> str:
    from kurabe.data.encoding import read_text

    text = read_text(Path(file))
    try:
        if not worked_examples(text, "free"):
            raise KurabeError("it is empty")
    except KurabeError as error:
        raise KurabeError(f"{file}: {error}") from None
    return text


@lru_cache(64)
def worked_examples(text: str, thoughts: Thoughts) -> tuple[Example, ...]:
    """The episodes in a transcript, with the kind of thoughts asked for."""
    parted = _BETWEEN.sub(lambda found: f"{found[1] or ''}\0", text)
    episodes = [episode.strip() for episode in parted.split("\0") if episode.strip()]
    return tuple(_example(episode, thoughts, n) for n, episode in enumerate(episodes, 1))


def _example(text: str, thoughts: Thoughts, number: int) -> Example:
    parts = [p for p in sections(text) if p.kind not in ("", "question", "answer", "input")]
    ends = [*(part.label for part in parts), len(text)]
    has_subgoals = any(part.kind == "subgoal" for part in parts)
    wanted = {"free": "thought", "monologue": "subgoal" if has_subgoals else "thought"}
    turns = [Message("user", text[: ends[0]].strip())]
    names, lines = set(), []
    for part, end in zip(parts, ends[1:], strict=True):
        body = text[part.start : end].strip()
        if part.kind == wanted.get(thoughts):
            lines.append(f"Thought: {body}")
        elif part.kind == "observation" and turns[-1].role == "assistant":
            turns.append(Message("user", f"Observation: {body}"))
        elif part.kind in ("action", "final"):
            if (step := read_step(text[part.label : end])) is None or turns[-1].role != "user":
                raise KurabeError(
                    f"in example {number}, {text[part.label : end].strip()[:60]!r} is not a whole"
                    " action, or the one before it has no Observation: line"
                )
            turns.append(Message("assistant", "\n".join([*lines, f"Action: {step.action.text}"])))
            names |= {fold(step.action.name)} if step.action.final is None else set()
            lines = []
    if len(turns) < 2 or not turns[0].content:
        raise KurabeError(f"example {number} needs its problem first, and then an Action: line")
    return Example(tuple(turns if turns[-1].role == "assistant" else turns[:-1]), frozenset(names))
