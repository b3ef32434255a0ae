"""The user's typed Python functions as tools."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model

from kurabe.core import usercode
from kurabe.core.errors import KurabeError
from kurabe.core.objects import object_name, state_hash
from kurabe.core.request import ToolSpec
from kurabe.core.text import digest, shorten
from kurabe.environments.arguments import read_arguments
from kurabe.environments.base import ToolInputError
from kurabe.environments.tool import Arguments, History, Tool
from kurabe.reading.steps import Action


class FunctionTool(Tool):
    """A function, whose name, docstring and type hints tell the model how to call it."""

    reusable = False

    def __init__(self, given: str | Callable[..., Any], default_name: str) -> None:
        self._function = usercode.load_object(given) if isinstance(given, str) else given
        if isinstance(given, str):
            reference, (file, _, name) = given, given.rpartition(":")
            description = inspect.getdoc(self._function) or ""
        else:
            reference, file = object_name(given), ""
            name, description = _name(given) or default_name, _docstring(given)
        version = Path(file).read_bytes() if file.endswith(".py") else state_hash(self._function)
        self.identity = digest(name, version)
        if Action(name, name).final is not None:
            raise KurabeError(f"{reference}: {name} is how an agent answers. Rename the function.")
        try:
            self._parameters = {
                each.name: each
                for each in inspect.signature(self._function, eval_str=True).parameters.values()
                if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
                and not _is_bound(each, given)
            }
            # Fields go by number, since pydantic keeps names such as `json` and `copy` for itself.
            fields: dict[str, Any] = {
                f"p{number}": (
                    Any if each.annotation is each.empty else each.annotation,
                    Field(... if each.default is each.empty else each.default, alias=each.name),
                )
                for number, each in enumerate(self._parameters.values())
            }
            settings = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._model = create_model(name, __config__=settings, **fields)
            schema = self._model.model_json_schema()
        except (PydanticUserError, NameError, AttributeError, TypeError, ValueError) as error:
            cause = usercode.describe(error).partition("\n")[0].partition(". ")[0]
            raise KurabeError(f"{reference}: a model cannot fill its parameters: {cause}") from None
        for part in (schema, *schema["properties"].values()):
            part.pop("title", None)
        self.spec = ToolSpec(name, description, schema)

    def arguments(self, action: Action) -> Arguments:
        return read_arguments(action, self.spec, self._fits)

    async def run(self, arguments: Arguments, history: History) -> Any:
        try:
            checked = self._model.model_validate(arguments)
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            raise ToolInputError(
                f"{self.spec.name} cannot take that. {shorten('; '.join(faults), 500)}"
            ) from None
        values = dict(zip(self._parameters, (value for _, value in checked), strict=True))
        unnamed = [p.name for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]
        return await usercode.call(self._function, *[values.pop(n) for n in unnamed], **values)

    def _fits(self, arguments: Arguments) -> bool:
        try:
            self._model.model_validate(arguments)
        except Exception:  # The user's own validators run here; `run` reports what they raise.
            return False
        return True


def _is_bound(parameter: inspect.Parameter, given: Any) -> bool:
    """Whether it holds the user's own data, as in `partial(f, db=db)` or `lambda text, db=db:`."""
    if isinstance(given, str) or parameter.default is parameter.empty:
        return False
    if isinstance(given, partial) and parameter.name in given.keywords:
        return True
    is_setting = isinstance(parameter.default, str | int | float | None)
    return parameter.annotation is parameter.empty and not is_setting


def _name(function: Any) -> str | None:
    """The name that the model calls it by; None for a lambda."""
    name = getattr(function, "__name__", None) or object_name(function)
    return name if name.isidentifier() and name != "lambda" else None


def _docstring(function: Any) -> str:
    """For a callable object, the docstring of its `__call__`, else of its class."""
    if isinstance(function, partial) and "__doc__" not in vars(function):
        return _docstring(function.func)
    method = type(function).__call__
    own = inspect.isfunction(method) and method.__doc__
    return inspect.getdoc(method if own else function) or ""
