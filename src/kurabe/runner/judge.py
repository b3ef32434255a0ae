"""Calling the judge, with room for it to reason and its spending kept apart from the arm's."""

from msgspec.structs import replace

from kurabe.calls.context import Attempt, Context
from kurabe.calls.sender import Sender
from kurabe.calls.session import Session
from kurabe.core.case import Case, Fields
from kurabe.core.record import Step
from kurabe.core.request import Completion, Request
from kurabe.reading.reasoning import visible_text
from kurabe.scoring.rubrics import VERDICT_TOKENS, is_cut

_AT_LENGTH, _REASONING = 4096, 16_384
"""Limits for a judge that was not known to need them: one that explains, and one that thinks."""


class Judge:
    """The judge's calls about one case, which are added to a trace."""

    def __init__(
        self, session: Session, sender: Sender, case: Case, repeat: int, trace: Step | None
    ) -> None:
        attempt = Attempt(session, case.id, _passed_on(case.fields), _passed_on(case.extra), {})
        self.spend = attempt.spend
        self._context = Context(attempt, sender, trace or Step("strategy", ""), (repeat,))

    async def __call__(self, request: Request) -> Completion:
        with self._context.within("judge", "judge") as context:
            if request.max_tokens == VERDICT_TOKENS and request.shared:
                return await _verdict(context, request)
            return await context.ask(request)  # A scorer of the user's, with its own limit.


async def _verdict(context: Context, request: Request) -> Completion:
    """Ask for a verdict, and again with more room if the judge is cut off before it."""
    model = context.sender.model
    if not (model.holds_weights and model.capabilities.schema):
        # Small models need the constraint; some services refuse it.
        request = replace(request, schema=None)
    # The first release left no room to reason, and a verdict that fitted is paid for.
    if model.thinking_tokens and not _is_stored(context, request):
        request = replace(request, max_tokens=VERDICT_TOKENS + model.thinking_tokens)
    completion = await context.ask(request)
    for limit in (2 * VERDICT_TOKENS,) if model.holds_weights else (_AT_LENGTH, _REASONING):
        used = request.max_tokens or 0
        wanted = limit < _REASONING or not visible_text(completion.text)
        if is_cut(completion) and limit > used and wanted:
            context.note(
                f"The judge was cut off at {used:,} tokens on some replies, and was asked about"
                f" those again with {limit:,}."
            )
            completion = await context.ask(request := replace(request, max_tokens=limit))
    return completion


def _is_stored(context: Context, request: Request) -> bool:
    session, sent = context.attempt.session, context.fill(request, VERDICT_TOKENS)
    key = session.key(context.sender.model, sent, context.path, context.attempt.case_id)
    return (stored := session.store.completion(key)) is not None and not is_cut(stored)


def _passed_on(columns: Fields) -> Fields:
    """A function that judges takes its own request as `prompt` or `messages`, not the case's."""
    return {name: value for name, value in columns.items() if name not in ("prompt", "messages")}
