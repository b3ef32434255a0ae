"""Writing a built-in prompt out as a `*.prompt.yaml` that sends the same messages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from kurabe.config import resolve
from kurabe.config.dataset import load_data
from kurabe.config.experiment import Experiment
from kurabe.config.plans import load_code
from kurabe.config.prompt_file import write_prompt
from kurabe.core.errors import KurabeError
from kurabe.core.request import Message, Request
from kurabe.core.text import paragraphs
from kurabe.environments.tool import Toolbox
from kurabe.models.plain import plain_stops, plain_text
from kurabe.strategies import plan
from kurabe.strategies.agent import step_tokens
from kurabe.strategies.asking import Asking, WithExamples
from kurabe.strategies.base import Problem, Strategy, wording
from kurabe.strategies.composite import Vote
from kurabe.strategies.react import STOP, Acting
from kurabe.tasks.base import Style
from kurabe.tasks.prompt import Renderer

Keys = dict[str, Any]
_INPUT = "{{ task_input }}"
_MARK = "\ufdd4"


def built_in_prompt(experiment: Experiment) -> str:
    """The YAML of the prompt that an experiment's one strategy sends for its data."""
    load_code(experiment)
    strategy, *more = resolve.resolve_strategies(experiment.strategies or ["zero"])
    if more:
        raise KurabeError("A file holds the prompt of one strategy. Give -s once.")
    data = load_data(experiment, shows_examples=False)
    setup, case = resolve.build_setup(experiment, data.task, (), ()), next(data.cases())
    worlds = setup.environments
    environment = (lambda: worlds.open(case)) if worlds else None
    problem = Problem(data.task, Renderer(data.task), setup.pool, case.fields, {}, 0, environment)
    keys: Keys = {}
    for part in strategy.walk():
        for role, own in _prompts(part, problem, raw=experiment.raw):
            place = keys.setdefault("roles", {}) if role else keys
            if place.setdefault(role, own) != own:
                raise KurabeError(f"{strategy} sends two different prompts. Write each part apart.")
    keys = keys.pop("", {}) | keys
    if not keys:
        raise KurabeError(f"{strategy} has no built-in prompt.")
    flags = f"-s '{strategy}'{' --raw' * experiment.raw}"
    return f"# The built-in prompt of the {data.task.name} task. Run it with {flags}.\n" + (
        write_prompt(keys)
    )


def _prompts(strategy: Strategy, problem: Problem, *, raw: bool) -> Iterator[tuple[str, Keys]]:
    """Each prompt that a strategy itself sends, under its role; the main one under ""."""
    found: dict[str, Keys] = {}
    if isinstance(strategy, WithExamples):
        found = {"": _asking(strategy, problem)}
    elif isinstance(strategy, Acting):
        found = {"": _acting(strategy, problem)}
    elif isinstance(strategy, plan.Plan):
        found = _planning(problem)
    elif isinstance(strategy, Vote) and strategy.merge == "model":
        system = _literal(wording(problem.task.language)["vote"]["merger"])
        turns = [_turn("system", system), _turn("user", _INPUT + "\n\n{{ candidates }}")]
        found = {"merge": {"messages": turns}}
    return ((role, _as_plain(keys) if raw else keys) for role, keys in found.items())


def _asking(strategy: WithExamples, problem: Problem) -> Keys:
    task, fields = problem.task, problem.fields
    style = strategy.style() if isinstance(strategy, Asking) else Style(bare=True)
    # Marked, so that a short input is not found among the words around it.
    marked = {k: v + _MARK if isinstance(v, str) else v for k, v in fields.items()}
    before, found, after = task.show_turn(marked, style).partition(task.show_input(marked))
    if not found:
        raise KurabeError(f"The {task.name} task words each case anew, which no file can do.")
    before, after, opening = map(_literal, (before, after, problem.prompt.opening(style)))
    turns = [_turn("system", opening)] if opening else []
    if strategy.count():
        turns.append(_loop("e in examples", f"{before}{{{{ e.task_input }}}}{after}", "e.reply"))
    keys: Keys = {"messages": [*turns, _turn("user", before + _INPUT + after)]}
    if isinstance(strategy, Asking):
        keys |= {"stop": list(task.stop(style))} if task.stop(style) else {}
        if (limit := task.max_tokens(fields, style)) == task.max_tokens(marked, style):
            keys["max_tokens"] = limit
    return keys


def _acting(strategy: Acting, problem: Problem) -> Keys:
    if problem.environment is None:
        raise KurabeError(f"The prompt of {strategy} lists its tools: add --tool or --env.")
    environment = problem.environment()
    examples = strategy.shown_examples(problem, environment)
    *opening, asked = strategy.opening(problem, environment, examples, "", native=False)
    before = asked.content.removesuffix(problem.prompt.input(problem.fields, {}))
    steps = [_turn("assistant", "{{ s.step }}"), _turn("user", "Observation: {{ s.observation }}")]
    turns = [*_turns(opening), _turn("user", _literal(before) + _INPUT)]
    keys = {"messages": [*turns, {"for": "s in steps", "messages": steps}], "stop": list(STOP)}
    return keys | {"max_tokens": step_tokens(problem)}


def _planning(problem: Problem) -> dict[str, Keys]:
    language = problem.task.language
    tools = (problem.environment() if problem.environment else Toolbox(language)).tools
    words, opening = wording(language)["plan"], _turns(plan.opening(problem, tools))
    seen = "{% if observation %}Observation: {{ observation }}"
    review = words["observer"].format(done="{{ done|length }}", left="{{ left|length }}")
    review = "{% if left %}" + review + "{% else %}" + words["stuck"] + "{% endif %}"
    step = words["executor"].format(step="{{ step }}")
    asked = {
        "planner": paragraphs(_INPUT, words["planner"]),
        "observer": seen + "\n\n{% endif %}" + review,
        "executor": seen + "{% else %}" + step + "{% endif %}",
        "responder": seen + "\n\n{% endif %}" + words["responder"],
    }
    earlier = [*opening, _loop("t in turns", "{{ t.prompt }}", "t.reply")]
    return {
        role: {"messages": [*earlier, _turn("user", text)], "max_tokens": step_tokens(problem)}
        for role, text in asked.items()
    }


def _as_plain(keys: Keys) -> Keys:
    """The same prompt with what --raw adds to a built-in one written out."""
    items = keys.pop("messages")
    if len(items) == 1:
        return {"text": items[0]["content"], **keys}
    end = Message("user", _MARK)  # With it, even one turn is written as a conversation's are.
    ending = plain_text(Request((Message("system", ""), end))).lstrip()
    text = ""
    for item in items:
        turns = [Message(**turn) for turn in item.get("messages", [item])]
        written = plain_text(Request((*turns, end))).removesuffix(ending)
        text += f"{{% for {item['for']} %}}{written}{{% endfor %}}" if "for" in item else written
    text += ending.rpartition("\n")[2]
    stop = plain_stops(Request((end, end), stop=tuple(keys.get("stop", ()))))
    return {"text": text, **keys, "stop": list(stop)}


def _turn(role: str, content: str) -> Keys:
    return {"role": role, "content": content}


def _turns(messages: Sequence[Message]) -> list[Keys]:
    return [_turn(message.role, _literal(message.content)) for message in messages]


def _loop(over: str, asked: str, reply: str) -> Keys:
    return {
        "for": over,
        "messages": [_turn("user", asked), _turn("assistant", f"{{{{ {reply} }}}}")],
    }


def _literal(text: str) -> str:
    """A text as a template that gives it back."""
    return re.sub(r'\{(?!")', "{{ '{' }}", text)
