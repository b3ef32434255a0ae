"""A prompt as the user gives it."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

PromptForm = Literal["", "template", "exact", "exact_file", "yaml", "yaml_file"]
"""How a prompt's text is read: as an ordinary template, an exact one, or the keys of a
`*.prompt.yaml`, given inline or in a file. "" is a template as the first release ran it."""


class Prompt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Your own wording for an arm. With no argument it is the task's built-in prompt.

    The arguments from `messages` on are the keys of a `*.prompt.yaml` file, and make it exact.

    Args:
        template: The text of a template, as a prompt file would hold it; never a path.
        instruction: Replaces the task's own instruction, and is `{{ instruction }}` in a template.
        name: What reports call it; else "prompt-" and a hash of its text.
        messages: The turns to send, each with a `role` and a template as its `content`.
        text: A template to send as one plain completion, in place of `messages`.
        stop: Texts at which a reply ends.
        max_tokens: The limit on a reply.
        roles: The prompts of planner, observer, executor, responder and merge.

    Example:
        kurabe.Prompt(template="Label this: {{ text }}", name="short")
        kurabe.Prompt(messages=[{"role": "user", "content": "{{ text }} ->"}], max_tokens=5)
    """

    template: str | None = None
    instruction: str | None = None
    name: str | None = None
    messages: Sequence[Mapping[str, Any]] | None = None
    text: str | None = None
    stop: Sequence[str] | str | None = None
    max_tokens: int | None = None
    roles: Mapping[str, Mapping[str, Any]] | None = None


class PromptText(Prompt, frozen=True):
    """A prompt whose `template` is to be read in a given way, whatever it looks like."""

    form: PromptForm = ""
