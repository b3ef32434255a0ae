"""Reading the user's prompts, and compiling them for a task and its cases."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from kurabe.core.case import Case
from kurabe.core.conversation import fault_in, looks_like_conversation
from kurabe.core.errors import KurabeError, wrong_kind
from kurabe.core.prompt import Prompt, PromptForm, PromptText
from kurabe.core.text import as_text, digest, encodable
from kurabe.data.encoding import read_text
from kurabe.data.local import is_file
from kurabe.tasks.base import Task
from kurabe.tasks.prompt import MAIN, ColumnNames, Renderer, TemplateRenderer


class _TextFile(Prompt, frozen=True):
    """A template from a file, whose last line end is no part of an exact prompt."""


def resolve_prompts(given: Iterable[Any], instruction: str | None = None) -> list[Prompt]:
    """Each prompt with its text and a name of its own; the built-in prompt if there are none."""
    if instruction is not None:
        text = encodable(instruction)
        prompts = [replace(prompt, instruction=text) for prompt in resolve_prompts(given)]
        return [prompt if prompt.name else _prompt_object(prompt) for prompt in prompts]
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
    faults = [fault_in(case.fields) for case in sample if looks_like_conversation(case.fields)]
    # Finished chats are material, such as to classify. In an eval set, a few are slips to refuse.
    converses = None in faults and (
        not any(faults) or (task.whole_reply and faults.count(None) * 2 >= len(faults))
    )
    if prompt.template is None:
        renderer = Renderer(task, prompt.name, prompt.instruction)
        renderer.converses = converses
        return renderer
    inputs, others, withheld = (
        list(dict.fromkeys(key for case in sample for key in getattr(case, part)))
        for part in ("fields", "extra", "withheld")
    )
    name, text, instruction = prompt.name or "", prompt.template, prompt.instruction
    form = _form(prompt, sample)
    if not is_exact(prompt, sample):
        return TemplateRenderer(
            task, name, text, inputs, others, instruction, withheld, form, converses=converses
        )
    from kurabe.config.prompt_file import read_parts  # YAML and Jinja are slow to import.
    from kurabe.tasks.exact import ExactRenderer, Loop, Part, Turn

    if form in ("yaml", "yaml_file"):
        parts = read_parts(name, text, inline=form == "yaml")
    else:
        text = text.removesuffix("\n") if form == "exact_file" else text
        parts = {MAIN: Part([Loop([Turn("user", text, name)])])}
    columns = ColumnNames(inputs, others, withheld)
    return ExactRenderer(task, name, parts, columns, instruction, form)


def is_exact(prompt: Prompt, sample: Sequence[Case]) -> bool:
    return _form(prompt, sample) not in ("", "template")


def _form(prompt: Prompt, sample: Sequence[Case]) -> PromptForm:
    if isinstance(prompt, PromptText):
        return prompt.form
    columns = {name for case in sample for name in (*case.fields, *case.extra)}
    if prompt.template and _uses_any(prompt.template, {"examples", "agent_scratchpad"} - columns):
        return "exact_file" if isinstance(prompt, _TextFile) else "exact"
    return "template"


def _uses_any(text: str, variables: set[str]) -> bool:
    from kurabe.data.template import variables_in

    return any(name in text for name in variables) and bool(variables & variables_in(text))


def _prompt_file(file: str, by_name: bool) -> Prompt:
    if re.search(r"[{\n]", file) and not is_file(file):
        raise KurabeError(
            "A prompt that is given as a string names a file. For the text itself, write"
            " kurabe.Prompt(template=...) in Python, or {template: ...} in an experiment file."
        )
    text, name = read_text(Path(file)), Path(file).name if by_name else str(Path(file))
    if file.lower().endswith((".prompt.yaml", ".prompt.yml")):
        return PromptText(text, name=name, form="yaml_file")
    return _TextFile(text, name=name)


def _prompt_object(item: Any) -> Prompt:
    if not isinstance(item, Prompt | Mapping):
        raise wrong_kind("prompt", item, "a file's name, or a kurabe.Prompt")
    known = Prompt.__struct_fields__
    fields = msgspec.structs.asdict(item) if isinstance(item, Prompt) else dict(item)
    for key in fields.keys() - known:
        raise KurabeError(f"A prompt has no key {key!r}. Choose from: {', '.join(known)}.")
    try:
        exact = {key: value for key in known[3:] if (value := fields.pop(key, None)) is not None}
        prompt, exact = msgspec.convert(fields, Prompt), msgspec.json.decode(as_text(exact))
    except (msgspec.ValidationError, TypeError) as error:
        raise KurabeError(f"A prompt has a template, an instruction and a name: {error}.") from None
    if exact:
        from kurabe.config.prompt_file import write_prompt

        if prompt.template is not None:
            raise KurabeError(
                f"A prompt with `{next(iter(exact))}` is exact, and has `messages` or `text` in"
                " place of `template`."
            )
        prompt = PromptText(write_prompt(exact), prompt.instruction, prompt.name, form="yaml")
    if prompt.name or prompt == Prompt():
        return prompt
    return replace(prompt, name=f"prompt-{digest(prompt)[:6]}")
