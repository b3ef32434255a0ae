"""What programs were written against is still there. It may grow, but not shrink or change."""

import dataclasses
import inspect
import json
import re
from inspect import Parameter
from urllib.request import Request, urlopen

import click
import pytest
from support.cli import kurabe as command_line
from support.cli import start
from support.released import golden, missing

import kurabe
from kurabe.cli import kurabe as commands

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# Only kurabe builds these two, from parts that are private.
INNER = ("Context", "Context.attempt", "Context.sender", "Context.step", "Result")


def released(name, now):
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in now.items())
    return json.loads(golden(name, "{\n" + ",\n".join(lines) + "\n}\n"))


def parameters(function):
    if fields := getattr(function, "__struct_fields__", None):
        required = fields[: len(fields) - len(function.__struct_defaults__)]
        keyword = [name for name in fields if name not in function.__match_args__]
        return {"positional": [*function.__match_args__], "keyword": keyword, "required": required}
    found = [p for p in inspect.signature(function).parameters.values() if p.kind not in VARIADIC]
    return {
        "async": inspect.iscoroutinefunction(function),
        "positional": [p.name for p in found if p.kind in POSITIONAL],
        "keyword": [p.name for p in found if p.kind is Parameter.KEYWORD_ONLY],
        "required": [p.name for p in found if p.default is Parameter.empty],
    }


def python_surface():
    surface = {}
    for name in kurabe.__all__:
        value = getattr(kurabe, name)
        is_class = inspect.isclass(value)
        declared = getattr(value, "__struct_fields__", None) or dataclasses.is_dataclass(value)
        if not is_class or declared or inspect.isfunction(value.__init__):
            surface[name] = parameters(value)
        if not is_class:
            continue
        own = [base for base in value.__mro__ if base.__module__.startswith("kurabe")]
        members = {member for base in own for member in (*vars(base), *base.__annotations__)}
        for member in sorted(member for member in members if not member.startswith("_")):
            found = getattr(value, member, None)
            surface[f"{name}.{member}"] = parameters(found) if inspect.isroutine(found) else {}
        surface[f"{name} needs"] = {"required": sorted(getattr(value, "__abstractmethods__", ()))}
    return {name: shape for name, shape in surface.items() if name not in INNER}


def test_public_functions_and_classes_take_what_they_took():
    now, faults = python_surface(), []
    for name, old in released("python.json", now).items():
        if (new := now.get(name)) is None:
            faults.append(f"{name} is gone")
            continue
        order, named = old.get("positional", []), new.get("positional", []) + new.get("keyword", [])
        if (
            new.get("positional", [])[: len(order)] != order
            or not set(old.get("keyword", ())) <= set(named)
            or not set(new.get("required", ())) <= set(old.get("required", ()))
            or new.get("async") != old.get("async")
        ):
            faults.append(f"{name} was {old}, and is {new}")
    assert faults == []


def flags(command, path):
    found = {}
    for parameter in command.params:
        count = "many" if parameter.multiple or parameter.nargs == -1 else "one"
        if isinstance(parameter, click.Option):
            takes = "none" if parameter.is_flag else count
            found |= dict.fromkeys(parameter.opts + parameter.secondary_opts, takes)
        else:
            place = sum(name.startswith("argument") for name in found) + 1
            found[f"argument {place}"] = count
    surface = {path: found}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            surface |= flags(command.get_command(context, name), f"{path} {name}")
    return surface


def test_every_command_has_its_flags():
    now = flags(commands, "kurabe")
    assert missing(released("commands.json", now), now) == []


def schema_keys(schema):
    if isinstance(schema, list):
        return set().union(*map(schema_keys, schema))
    if not isinstance(schema, dict):
        return set()
    return set(schema.get("properties", ())) | schema_keys(list(schema.values()))


@pytest.mark.parametrize("kind", ["experiment", "cases"])
def test_files_may_have_the_keys_that_they_had(kind):
    now = schema_keys(command_line("schema", kind).json)
    assert set(golden(f"{kind}-keys.txt", "\n".join(sorted(now)) + "\n").split()) <= now


def test_the_viewer_answers_at_its_routes(inputs):
    arguments = ("qa.en.train.jsonl", "--task", "qa", "-m", "plain:a", "--plugin", "pinned.py")
    old, new = (command_line("run", *arguments, "-s", s, "--json").json for s in ("zero", "cot"))
    process = start("view", "--port", 0, "--cases", "kept.yaml")
    try:
        origin = re.search(r"http://127.0.0.1:\d+", process.stdout.readline())[0]

        def get(path, **options):
            with urlopen(Request(origin + path, **options)) as response:
                return response.read().decode()

        run = f"/runs/{new['run']}"
        assert new["run"] in get("/")
        assert old["run"] in get(f"/compare?old={old['run']}&new={new['run']}&start=0")
        assert "cot" in get(run)
        assert json.loads(get(f"{run}/revision"))
        assert "Low Tide" in get(f"{run}/cases?search=Tide&start=0&count=5&marks=")
        assert "Low Tide" in get(f"{run}/cases/0")
        get(f"{run}/cases/0/add?eval_set=0", method="POST", headers={"Origin": origin})
        assert "Low Tide" in (inputs / "kept.yaml").read_text()
    finally:
        process.kill()
        process.communicate()
