"""Building HTTP models, and calling them, for their tests."""

from contextlib import asynccontextmanager

from support.server import ScriptedServer

from kurabe.core.request import Message, Request, ToolSpec
from kurabe.models.base import ModelSettings
from kurabe.models.registry import build_model

SEARCH = ToolSpec(
    "search",
    "Search the web.",
    {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]},
)


def asking(text="Hello", max_tokens=8, temperature=0.0, **fields):
    turns = (Message("user", text),)
    return Request(turns, max_tokens=max_tokens, temperature=temperature, **fields)


def build(name, *base_urls, **settings):
    """A model that has contacted nothing."""
    return build_model(name, ModelSettings(base_urls=base_urls, **settings))


@asynccontextmanager
async def opened(name, *base_urls, **settings):
    model = build(name, *base_urls, **settings)
    await model.open()
    try:
        yield model
    finally:
        await model.close()


@asynccontextmanager
async def scripted(script="ok", name="openai:m", **settings):
    """A model, and the scripted server behind it."""
    with ScriptedServer(script) as server:
        async with opened(name, server.url, **settings) as model:
            yield model, server


async def reply_to(script, request=None, name="openai:m", **settings):
    """The completion that one scripted response gives."""
    async with scripted(script, name, **settings) as (model, _):
        return await model.complete(request or asking())
