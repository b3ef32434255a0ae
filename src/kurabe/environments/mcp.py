"""The tools of an MCP server."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from mcp import types

from kurabe.core.blocking import wait_for
from kurabe.core.errors import KurabeError
from kurabe.core.request import ToolSpec
from kurabe.core.text import as_text
from kurabe.environments.arguments import read_arguments
from kurabe.environments.base import ToolInputError
from kurabe.environments.mcp_server import Server
from kurabe.environments.tool import Arguments, History, Tool
from kurabe.reading.steps import Action

_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def load_tools(setting: str) -> list[Tool]:
    """Ask a server, given as a command or a URL, which tools it has."""
    server = Server(setting)
    listed = wait_for(server.list_tools())
    if not listed:
        raise KurabeError(f"{server.name} has no tools.")
    return [McpTool(server, each) for each in listed]


class McpTool(Tool):
    """One of a server's tools. The server checks the arguments, and may keep state."""

    reusable = False

    def __init__(self, server: Server, listed: types.Tool) -> None:
        if Action(listed.name, listed.name).final is not None:
            raise KurabeError(
                f"{server.name} has a tool {listed.name}, which is how an agent answers."
            )
        self._server, self._name, self.identity = server, listed.name, server.identity
        schema = _untitled(listed.input_schema)
        given = schema.get("properties") or {}
        self._properties = schema["properties"] = {name: _untitled(given[name]) for name in given}
        name = re.sub(r"[^\w-]", "_", listed.name)  # Hosted models refuse a dot or a slash.
        self.spec = ToolSpec(name, (listed.description or "").strip(), schema)

    def arguments(self, action: Action) -> Arguments:
        read = read_arguments(action, self.spec, lambda given: self._fits(self._typed(given)))
        return self._typed(read)

    async def run(self, arguments: Arguments, history: History) -> Any:
        result = await self._server.call(self._name, arguments)
        text = "\n".join(map(_text, result.content))
        if not text and result.structured_content is not None:
            text = as_text(result.structured_content)
        if result.is_error:
            raise ToolInputError(text)
        return text

    async def open(self) -> None:
        await self._server.open()

    async def close(self) -> None:
        await self._server.close()

    def _typed(self, arguments: Arguments) -> Arguments:
        """Read text as the number or list that the schema asks for, and a number as text."""
        typed = dict(arguments)
        for name, value in arguments.items():
            wanted = self._types(name)
            if wanted and type(value) not in wanted:
                with suppress(ValueError, RecursionError):
                    other = msgspec.json.decode(value) if isinstance(value, str) else value
                    other = str(value) if type(value) in (int, float) else other
                    typed[name] = other if type(other) in wanted else value
        return typed

    def _fits(self, arguments: Arguments) -> bool:
        return set(self.spec.parameters.get("required", ())) <= arguments.keys() and all(
            name in self._properties and type(value) in (self._types(name) or [type(value)])
            for name, value in arguments.items()
        )

    def _types(self, name: str) -> list[type]:
        """The types that the schema states for an argument; none if it may be anything."""
        schema = self._properties.get(name, {})
        stated = [each.get("type") for each in map(_untitled, schema.get("anyOf", [schema]))]
        names = [n for each in stated for n in (each if isinstance(each, list) else [each])]
        return (
            [] if None in names else [kind for n in names for kind in _JSON_TYPES.get(str(n), ())]
        )


def _untitled(schema: Any) -> dict[str, Any]:
    """A schema without its title, which only repeats a name. `true` is the empty schema."""
    return {k: v for k, v in schema.items() if k != "title"} if isinstance(schema, dict) else {}


def _text(content: types.ContentBlock) -> str:
    match content:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink(uri=uri):
            return str(uri)
    return f"({content.type}, which cannot be shown as text)"
