"""Reading the user's prompts, and compiling them for a task and its cases."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.errors import KurabeError, wrong_kind
from kurabe.core.prompt import Prompt
from kurabe.core.text import digest
from kurabe.data.encoding import read_text
from kurabe.data.local import is_file
from kurabe.tasks.base import Task
from kurabe.tasks.prompt import Renderer, TemplateRenderer


def resolve_prompts(given: Iterable[Any]) -> list[Prompt]:
    """Each prompt with its text and a name of its own; the built-in prompt if there are none."""
    given = list(given)
    paths = {Path(file) for file in given if isinstance(file, str)}
    unique = len({path.name for path in paths}) == len(paths)
    found: dict[str | None, Prompt] = {}
    prompts = []
    for item in given:
        prompt = _prompt_file(item, unique) if isinstance(item, str) else _prompt_object(item)
        if found.setdefault(prompt.name, prompt) != prompt:
            raise KurabeError(f"Two different prompts are both called {prompt.name!r}.")
        prompts.append(prompt)
    return prompts or [Prompt()]


def build_renderer(task: Task, prompt: Prompt, sample: Sequence[Case]) -> Renderer:
    """Compile a prompt for the columns that some cases have."""
    if prompt.template is None:
        return Renderer(task, prompt.name, prompt.instruction)
    inputs, others, withheld = (
        list(dict.fromkeys(key for case in sample for key in getattr(case, part)))
        for part in ("fields", "extra", "withheld")
    )
    name, text = prompt.name or "", prompt.template
    return TemplateRenderer(task, name, text, inputs, others, prompt.instruction, withheld)


def _prompt_file(file: str, by_name: bool) -> Prompt:
    if re.search(r"[{\n]", file) and not is_file(file):
        raise KurabeError(
            "A prompt that is given as a string names a file. For the text itself, write"
            " kurabe.Prompt(template=...) in Python, or {template: ...} in an experiment file."
        )
    return Prompt(read_text(Path(file)), name=Path(file).name if by_name else str(Path(file)))


def _prompt_object(item: Any) -> Prompt:
    if not isinstance(item, Prompt | Mapping):
        raise wrong_kind("prompt", item, "a file's name, or a kurabe.Prompt")
    try:
        fields = msgspec.structs.asdict(item) if isinstance(item, Prompt) else dict(item)
        prompt = msgspec.convert(fields, Prompt)
    except msgspec.ValidationError as error:
        raise KurabeError(f"A prompt has a template, an instruction and a name: {error}.") from None
    if prompt.name or prompt == Prompt():
        return prompt
    return replace(prompt, name=f"prompt-{digest(prompt)[:6]}")
