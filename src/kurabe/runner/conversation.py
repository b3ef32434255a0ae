"""Playing a scripted user: the arm answers each of a case's `turns` in order."""

from collections.abc import Sequence

from msgspec.structs import replace

from kurabe.calls.context import Context
from kurabe.core.case import Fields
from kurabe.core.conversation import at_turn
from kurabe.core.outcome import Outcome
from kurabe.core.text import as_text
from kurabe.models.base import CallError
from kurabe.reading.reasoning import visible_text
from kurabe.strategies.base import Problem, Strategy


async def play(
    strategy: Strategy, problem: Problem, context: Context, given: Fields, turns: Sequence[str]
) -> Outcome:
    """The outcome of the last turn, or of the first that got no reply."""
    so_far: list[dict[str, str]] = []
    # Of an agent's or a reasoned reply, the user sees only the answer.
    by_answer = problem.task.whole_reply or any(part.uses_tools for part in strategy.walk())
    with context.within(str(strategy), "strategy") as whole:
        for index, said in enumerate(turns):
            so_far.append({"role": "user", "content": said})
            context.attempt.fields = fields = at_turn(given, so_far)
            name = f"turn {index + 1} of {len(turns)}"
            try:
                # A path of its own, or a tool's stored result would stand in for a later call.
                with whole.sample(index, whole.temperature).within(name) as turn:
                    outcome = await strategy(replace(problem, fields=fields), turn)
            except CallError as error:
                raise CallError(f"{name}: {error}") from None
            if index == len(turns) - 1:
                break
            if (reply := _reply(outcome, by_answer=by_answer)) is None:
                outcome = replace(outcome, cause=f"{name}: {outcome.cause}")
                break
            so_far.append({"role": "assistant", "content": reply})
    whole.step.status = outcome.status
    return replace(outcome, conversation=tuple(so_far))


def _reply(outcome: Outcome, *, by_answer: bool) -> str | None:
    """What the user is told. Before the last turn it need hold no answer that the task can read."""
    if by_answer or outcome.status not in ("answered", "unreadable"):
        return as_text(outcome.answer) if outcome.status == "answered" else None
    return visible_text(outcome.output) or None
