"""What is sent to a model, and what comes back."""

from typing import Any, Literal, Self

from msgspec import Struct

from kurabe.core.case import Fields

UNSEEN = -1e30
"""The log-likelihood of a candidate that a model gave none: minus infinity, as JSON can hold it."""


class ToolSpec(Struct, frozen=True):
    """A tool as a model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema of type object."""


class ToolCall(Struct, frozen=True):
    """A native tool call."""

    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, which may not parse."""


class Message(Struct, frozen=True, omit_defaults=True):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    native: Any = None
    """The provider's own form of an earlier reply, replayed whole: it may hold signatures."""

    def with_calls(self) -> str:
        """Its content as a person reads it, with a line for each tool call."""
        calls = [f"{call.name}({call.arguments})" for call in self.tool_calls]
        return "\n".join(filter(None, [self.content, *calls]))


class Request(Struct, frozen=True, omit_defaults=True):
    """One call. A field left at its default is not sent."""

    messages: tuple[Message, ...]
    shared: int = 0
    """How many leading messages other cases' requests have too, and are worth caching."""
    max_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    until: str | None = None
    """A regular expression. Once the reply holds a match, which it keeps, it may end."""
    tools: tuple[ToolSpec, ...] = ()
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply must follow."""
    pattern: str | None = None
    """A regular expression that the whole reply must match."""
    candidates: tuple[str, ...] = ()
    """Replies to score by likelihood, instead of generating one."""
    fields: Fields = {}
    """The case's input fields. Set only for a model whose capabilities include `fields`."""
    extra: Fields = {}
    """The case's other columns, likewise."""
    shared_chars: int = 0
    """How many leading characters of the message after the shared ones they have too."""
    exact: bool = False
    """Nothing may be added. As one text it is the contents, joined with nothing between them.

    A last assistant message is a prefill: the reply goes on from it, and does not repeat it.
    """
    plain: bool = False
    """An exact request that is sent as one plain completion, even to a model that can chat."""
    verbatim: bool = False
    """The candidates are continuations: each is scored whole and as written."""
    thinks: bool = False
    """The model reasons first, so stop strings and candidates belong after its reasoning."""

    @property
    def prefill(self) -> str:
        """The start of the reply, where the prompt gives it."""
        last = self.messages[-1]
        return last.content if self.exact and last.role == "assistant" else ""


class OwnMessages(tuple[Message, ...]):
    """Messages in the user's own words, with what their prompt says about how to send them.

    Any strategy may put them in a request of its own making, and `Context.ask` honours the rest.
    """

    request: Request

    def __new__(cls, request: Request) -> Self:
        messages = super().__new__(cls, request.messages)
        messages.request = request
        return messages


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts. `input` includes both cache counts, and `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0


class Completion(Struct, frozen=True, omit_defaults=True):
    """A model's reply."""

    text: str
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: Usage | None = None
    """None when the source does not count tokens."""
    reasoning: str = ""
    """Thinking that the service returned apart from the answer."""
    tool_calls: tuple[ToolCall, ...] = ()
    native: Any = None
    logprobs: tuple[float, ...] = ()
    """The log-likelihood of each of the request's candidates, up to a shared constant."""
    cost: float | None = None
    """Dollars, when the service itself reports the charge."""
    seconds: float | None = None
    """A batching engine sets this call's share of its time; else the context times the call."""
    note: str = ""
    """Anything done to the request that its user must know of, such as shortening the input."""
    model: str = ""
    """The model that the server says gave this reply."""
    context: tuple[Any, ...] | None = None
    """The passages that an application says it retrieved."""
    calls_made: tuple[dict[str, Any], ...] | None = None
    """The tools that an application says it called itself. None if it does not say."""
