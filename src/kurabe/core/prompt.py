"""A prompt as the user gives it."""

from msgspec import Struct


class Prompt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Your own wording for an arm. With no argument it is the task's built-in prompt.

    Args:
        template: The text of a template, as a prompt file would hold it; never a path.
        instruction: Replaces the task's own instruction, and is `{{ instruction }}` in a template.
        name: What reports call it; else "prompt-" and a hash of its text.

    Example:
        kurabe.Prompt(template="Label this: {{ text }}", name="short")
    """

    template: str | None = None
    instruction: str | None = None
    name: str | None = None
