"""Checking cases that are conversations against the arms that will meet them."""

from collections.abc import Iterator, Sequence

from kurabe.core.case import Case
from kurabe.core.conversation import fault_in, looks_like_conversation
from kurabe.core.errors import KurabeError
from kurabe.runner.arms import Arm
from kurabe.scoring.checks import place_of


def check(arms: Sequence[Arm], case: Case) -> None:
    """Refuse a conversation that some arm would not hold as it is written."""
    fault = fault_in(case.fields)
    for arm in arms:
        if fault and (arm.renderer.converses or _has_nothing_to_say(arm)):
            raise KurabeError(
                f"{place_of(case)}: {fault}. To show it to the model as one text, name it in a"
                " --prompt."
            )
        if arm.noise and arm.renderer.converses:
            raise KurabeError("--noise cannot be added to a conversation.")


def warnings(arms: Sequence[Arm], sample: Sequence[Case]) -> Iterator[str]:
    """That what looks like a conversation is sent as one text, where no template asked for it."""
    if not (cases := [case for case in sample if looks_like_conversation(case.fields)]):
        return
    fault = next((f"{place_of(c)}: {why}" for c in cases if (why := fault_in(c.fields))), None)
    if fault and any(not (arm.renderer.converses or arm.model.capabilities.fields) for arm in arms):
        yield f"{fault}. So each case's conversation is shown as one text, not sent as turns."
    elif not fault and (exact := [arm.prompt.name for arm in arms if arm.renderer.exact]):
        yield (
            f"{exact[0]} is exact, so it sends only what it shows of a conversation, and `turns`"
            " are not played. An ordinary template becomes the conversation's system message."
        )


def _has_nothing_to_say(arm: Arm) -> bool:
    """Whether a model would be sent the JSON of a conversation, with no word on what to do."""
    bare = arm.prompt.template is None and not arm.renderer.instruction()
    return bare and not arm.model.capabilities.fields
