"""The base class of models behind an HTTP API, and the forms that their APIs share."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Message, Request, ToolCall, ToolSpec, Usage
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, excerpt, inert, shorten
from kurabe.models.base import Model, ModelSettings, SourceError, TransientError
from kurabe.models.plain import first_stop, plain_stops
from kurabe.models.remote import likelihood
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.faults import (
    Adaptations,
    Fault,
    FinishCheck,
    classify,
    find_fault,
    key_advice,
)
from kurabe.models.remote.services import SERVICES, Reason, thinking_tokens
from kurabe.models.remote.transport import Response, Transport, decode
from kurabe.reading.tokens import tokens

Count = Annotated[int, Meta(ge=0, le=2**40)]
"""A number of tokens."""
_AT_ADDRESS = re.compile(r"@(?=\w+://|[\w.-]+:\d+(?:/|$))")
_KEY_OPTION = re.compile(r"api[_-]?key|authorization|password|secret|token", re.IGNORECASE)
_LOCAL_OPTIONS = ("api_key_env", "unknown_finish")


class Parsed(Struct, frozen=True):
    """A completion, its finish reason, and the token probabilities that score labels."""

    completion: Completion
    reason: Reason
    tokens: Sequence[likelihood.Token] | None = None
    continuing: dict[str, Any] | None = None
    """The fields that make this server continue a partial reply; None if it is not known to."""

    @property
    def generation(self) -> likelihood.Generation:
        return likelihood.Generation(self.tokens or (), ended=self.completion.finish != "length")


class RemoteModel(Model):
    """`SOURCE:NAME` or `SOURCE:NAME@URL`. A subclass gives its API's routes and formats."""

    home: ClassVar[str]
    """The id of the service whose API this is."""
    url_variable: ClassVar[str]
    default_url: ClassVar[str]
    chat_route: ClassVar[str]
    raw_route: ClassVar[str | None] = None
    route_suffix: ClassVar[str]
    """A pattern for the part of a route that users leave at the end of a base URL."""
    key_header: ClassVar[str | None] = None
    local_options: ClassVar[tuple[str, ...]] = ()
    """Options that are not fields of the request."""
    calls_per_server: ClassVar[int] = 16
    default_timeout: ClassVar[float] = 300.0
    too_long_advice: ClassVar[str] = ""
    no_thinking: ClassVar[str] = "think=false"
    """The option that turns reasoning off."""
    prefill_advice: ClassVar[str] = "Remove that turn, or write the whole prompt as `text:`."

    def __init__(self, name: str, settings: ModelSettings) -> None:
        source, _, target = name.partition(":")
        self.model, *address = _AT_ADDRESS.split(target, maxsplit=1)
        if not self.model.strip():
            raise KurabeError(f"{source}: needs a model's name, as in {source}:NAME.")
        if not (route := self.raw_route if settings.raw else self.chat_route):
            raise KurabeError(f"{source}: has no plain completion. Leave out --raw.")
        super().__init__(f"{source}:{self.model}", settings)
        self.endpoints = self._find_endpoints(address or settings.base_urls)
        if address:
            self.name += f"@{self.endpoints[0]}"
        self.options = self._body_options()
        providers = {endpoint.provider for endpoint in self.endpoints}
        self.provider = providers.pop() if len(providers) == 1 else None
        if self.provider and self.provider != "ollama":
            self.priced_as = (self.provider, self.model)
        self.concurrency = self.calls_per_server * len(self.endpoints)
        self.thinking_tokens = 0 if settings.raw else thinking_tokens(self.model, self.options)
        self.adaptations = Adaptations(self.options)
        self._checked_prefill = ""
        if (unknown := settings.options.get("unknown_finish", "error")) not in ("error", "stop"):
            raise KurabeError(f"{self.name}: the option unknown_finish is error or stop.")
        self._check_finish = FinishCheck(self.name, lenient=unknown == "stop")
        timeout = settings.timeout or self.default_timeout * (2 if self.thinking_tokens else 1)
        self._route = route
        self.transport = Transport(self.endpoints, route, self.headers(), self.key_header, timeout)

    @abstractmethod
    def body(self, request: Request, begun: str = "") -> dict[str, Any]:
        """The request in the API's form. `begun` is the start of a reply to continue."""

    @abstractmethod
    def parse(self, data: Any, request: Request) -> Parsed:
        """Read a reply, raising `msgspec.ValidationError` if it is not of the API's form."""

    def base_path(self, endpoint: Endpoint) -> str:
        """The path that routes are appended to."""
        return re.sub(self.route_suffix, "", endpoint.path)

    def headers(self) -> dict[str, str]:
        return {}

    def route(self, request: Request) -> str | None:
        """Where a request goes, if not to the usual route."""
        return self.raw_route if request.plain else None

    def learn(self, fault: Fault, sent: dict[str, Any]) -> Exception | None:
        """The error to raise if a failure is the refusal of something that was sent."""
        return self.adaptations.learn(fault, sent)

    def as_reply(self, fault: Fault) -> Completion | None:
        """The reply to score in place of an HTTP error that the model, not the server, caused."""
        return None

    def is_plain(self, request: Request) -> bool:
        """Whether a request goes as a plain completion."""
        return self.settings.raw or request.plain

    async def check_prefill(self, request: Request) -> None:
        """Raise `SourceError` unless the server will continue this chat's last turn."""

    async def check_rendered(self, body: dict[str, Any], route: str | None, prefill: str) -> None:
        """Have the server apply its chat template, and see that the text ends in the prefill."""
        response = await self.transport.post(body, route)
        if fault := find_fault(response):
            error = classify(fault, self.no_model_advice(), self.too_long_advice)
            if not route or fault.status in (401, 403, 429, 503):  # Else it lacks the route.
                raise error
        match response.data:
            case _ if prefill.isspace():
                cause = "one of white space alone cannot be told from the start of a new turn"
            case {"prompt": str(text)} | {"_debug_info": {"rendered_template": str(text)}}:
                if text.endswith(prefill):
                    return
                cause = f"its chat template makes the prompt end {inert(scrub(text)[-60:])!r}"
            case _:
                cause = "the server does not show whether it would start a new turn instead"
        raise SourceError(
            f"{self.name} cannot be given a last assistant turn to continue: {cause}. "
            + self.prefill_advice
        )

    def no_model_advice(self) -> str:
        return f"Give a model that this server has; it was asked for {self.model!r}."

    @property
    def identity(self) -> str:
        words = [f"{self.model} at {', '.join(map(str, self.endpoints))}"]
        if self.settings.raw:
            words.append("raw")
        for key, value in sorted(self.identity_options().items()):
            words.append(f"{key}={msgspec.json.encode(value, order='sorted').decode()}")
        return f"{self.name.partition(':')[0]}:{'; '.join(words)}"

    def identity_options(self) -> dict[str, Any]:
        """The options that can change a reply, and so belong in the identity."""
        return self.options

    async def open(self) -> None:
        for endpoint in self.endpoints:
            needs_key = endpoint.provider or self.settings.options.get("api_key_env")
            if needs_key and not endpoint.has_login:
                raise SourceError(f"{self.name}: {endpoint} needs a key. {key_advice(endpoint)}")

    async def close(self) -> None:
        await self.transport.close()

    async def complete(self, request: Request) -> Completion:
        plain = self.is_plain(request)
        if not plain and request.prefill not in ("", self._checked_prefill):
            await self.check_prefill(request)
            self._checked_prefill = request.prefill
        return await self.read(request, None)

    def encode(self, request: Request) -> tuple[str, dict[str, Any]]:
        """The route and the body that `complete` would post."""
        body = self.body(request := self._as_sent(request))
        self.adaptations.apply(body)
        return self.route(request) or self._route, body

    async def read(self, request: Request, response: Response | None) -> Completion:
        """The reply in a response that came in a batch. Without one, the request is sent."""
        first = await self._send(sent := self._as_sent(request), response)
        if request.candidates:
            return await self._score(sent, first)
        stops = plain_stops(request) if self.is_plain(request) else request.stop
        return _cut(first.completion, stops) if stops else first.completion

    def _as_sent(self, request: Request) -> Request:
        if labels := request.candidates:
            return replace(request, max_tokens=likelihood.depth(labels), temperature=0.0, stop=())
        if self.is_plain(request):
            request = replace(request, stop=plain_stops(request))
        elif request.stop and (self.thinking_tokens or request.thinks):
            request = replace(request, stop=())  # A server would stop in mid-thought.
        if self.adaptations.refused("tools"):
            request = replace(request, messages=tuple(map(as_text_turn, request.messages)))
        return request

    async def _send(
        self, request: Request, response: Response | None = None, begun: str = "", **fields: Any
    ) -> Parsed:
        body = self.body(request, begun) | fields
        note = self.adaptations.apply(body)
        response = response or await self.transport.post(body, self.route(request))
        if fault := find_fault(response):
            if request.prefill and fault.status == 400 and "prefill" in fault.text:
                raise SourceError(f"{fault} Remove the prompt's last assistant turn.")
            if reply := self.as_reply(fault):
                return Parsed(reply, None)
            error = self.learn(fault, body)
            if self.adaptations.refused("tools"):
                self.capabilities = replace(self.capabilities, tools=False)
            raise error or classify(fault, self.no_model_advice(), self.too_long_advice)
        try:
            parsed = self.parse(response.data, request)
            completion = _scrubbed(parsed.completion)
        except (msgspec.ValidationError, RecursionError):
            text = scrub(response.raw[:4000].decode(errors="replace"))
            start = inert(excerpt(text, 120))
            raise TransientError(
                f"{response.endpoint} sent a reply that cannot be read: {start!r}"
            ) from None
        reported = response.data.get("model")
        completion = replace(
            completion,
            finish=self._check_finish(completion, parsed.reason, request.max_tokens),
            note=f"{note} {completion.note}".strip(),
            model=shorten(scrub(reported), 200) if isinstance(reported, str) else "",
        )
        return replace(parsed, completion=completion)

    async def _score(self, request: Request, first: Parsed) -> Completion:
        labels, replies = request.candidates, [first.completion]
        if _is_thought(first.completion) and not self.is_plain(request):
            raise SourceError(
                f"{self.name} thinks before it answers, so its first tokens say nothing of the"
                " labels. Use another strategy than logprob, or turn thinking off with"
                f" --model-option {self.no_thinking}."
            )
        if not first.tokens and (first.completion.text or first.completion.finish == "length"):
            raise SourceError(
                f"{self.name} returned no log-probabilities, which the logprob strategy needs. "
                "Use another strategy, or a model and server that give them."
            )

        async def follow(begun: str) -> likelihood.Generation:
            if self.before_further_request:
                await self.before_further_request()
            further = await self._send(request, None, begun, **first.continuing or {})
            replies.append(further.completion)
            return further.generation

        continuation = None if first.continuing is None else follow
        scores, doubt = await likelihood.score(labels, first.generation, continuation)
        note = first.completion.note
        if doubt:
            note += (
                " Labels that begin alike could not be told apart, which may have changed "
                "an answer. Labels that begin differently avoid this."
            )
        usages = [astuple(reply.usage) for reply in replies if reply.usage is not None]
        usage = Usage(*map(sum, zip(*usages, strict=True)))
        costs = [reply.cost for reply in replies if reply.cost is not None]
        return Completion(
            first.completion.text,
            usage=usage if len(usages) == len(replies) else None,
            cost=sum(costs) if len(costs) == len(replies) else None,
            logprobs=scores,
            note=note.strip(),
            model=first.completion.model,
        )

    def _find_endpoints(self, addresses: Sequence[str]) -> list[Endpoint]:
        ambient = self.ambient_url()
        chosen = self.settings.options.get("api_key_env")
        if chosen is not None and not re.fullmatch(r"[A-Za-z_]\w{0,63}", str(chosen), re.ASCII):
            raise KurabeError("api_key_env takes the name of a variable, not the key itself.")
        found = {}
        for written in addresses or [ambient or self.default_url]:
            endpoint = Endpoint(written)
            endpoint.path = self.base_path(endpoint)
            endpoint.find_key(self.home, chosen and str(chosen), paired=written == ambient)
            found[str(endpoint)] = endpoint
        return [found[address] for address in sorted(found)]

    def ambient_url(self) -> str:
        """The base URL that the environment gives, if any."""
        return os.environ.get(self.url_variable, "").strip()

    def _body_options(self) -> dict[str, Any]:
        options = {}
        for key, value in self.settings.options.items():
            if _KEY_OPTION.fullmatch(key):
                raise KurabeError(
                    f"{self.name}: a key must not be an option, since options are stored. Put it "
                    "in a variable, and name that with --model-option api_key_env=VARIABLE."
                )
            if instead := SERVICES.own_fields.get(key):
                raise KurabeError(f"{self.name}: {key!r} cannot be a model option. {instead}")
            if key not in (*_LOCAL_OPTIONS, *self.local_options) and value is not None:
                options[key] = value
        return options


def _scrubbed(completion: Completion) -> Completion:
    native = completion.native
    if native is not None and (clean := scrub(text := as_text(native))) != text:
        native = msgspec.json.decode(clean)
    return replace(
        completion,
        text=scrub(completion.text),
        reasoning=scrub(completion.reasoning),
        tool_calls=tuple(ToolCall(*map(scrub, astuple(call))) for call in completion.tool_calls),
        native=native,
    )


def _is_thought(completion: Completion) -> bool:
    opening = next(tokens(completion.text), None)
    counted = completion.usage and completion.usage.reasoning
    return bool(completion.reasoning.strip() or counted or (opening and opening.kind == "think"))


def _cut(completion: Completion, stops: Sequence[str]) -> Completion:
    """End the text at its first stop string after any thinking, as not every service does."""
    if (end := first_stop(completion.text, stops)) is None:
        return completion
    finish = "stop" if completion.finish == "length" else completion.finish
    return replace(completion, text=completion.text[:end], finish=finish)


class _Function(Struct):
    name: str
    arguments: Any = None


class Call(Struct):
    """A tool call, in the form that OpenAI and Ollama share."""

    function: _Function
    id: str | None = None


def read_calls(calls: list[Call] | None) -> tuple[ToolCall, ...]:
    """Tool calls, each with an id and with its arguments as text."""
    return tuple(
        ToolCall(
            call.id or f"call_{index}", call.function.name, as_text(call.function.arguments or {})
        )
        for index, call in enumerate(calls or ())
    )


def as_object(arguments: str) -> dict[str, Any]:
    """A call's arguments. Servers refuse a history in which they are broken, so those go as {}."""
    value = decode(arguments.encode())
    return value if isinstance(value, dict) else {}


def function_tools(tools: Iterable[ToolSpec]) -> list[dict[str, Any]] | None:
    """Tools as OpenAI and Ollama take them; None if there are none."""
    return [{"type": "function", "function": tool} for tool in tools] or None


def given(**fields: Any) -> dict[str, Any]:
    """The fields that are not None. Only what was set is sent, as models refuse the rest."""
    return {name: value for name, value in fields.items() if value is not None}


def as_text_turn(message: Message) -> Message:
    """A message with any native calls, or their result, written as text."""
    if message.role == "tool":
        return Message("user", f"Observation: {message.content}")
    if not message.tool_calls:
        return message
    steps = [f"Action: {call.name}\nAction Input: {call.arguments}" for call in message.tool_calls]
    return Message(message.role, "\n".join([message.content, *steps]).strip())


def closed_schema(schema: Any, unsupported: tuple[str, ...] = ()) -> Any:
    """The schema with every object closed and complete, as hosted services demand.

    `unsupported` keywords move into the description, where the model can still read them.
    """
    if isinstance(schema, list):
        return [closed_schema(each, unsupported) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: value for key, value in schema.items() if key not in unsupported}
    if moved := [f"{key}: {schema[key]}" for key in unsupported if key in schema]:
        closed["description"] = f"{schema.get('description', '')} ({', '.join(moved)})".strip()
    for key in closed.keys() & {"items", "prefixItems", "anyOf", "oneOf", "allOf"}:
        closed[key] = closed_schema(closed[key], unsupported)
    for key in closed.keys() & {"properties", "$defs", "definitions"}:
        closed[key] = {name: closed_schema(sub, unsupported) for name, sub in closed[key].items()}
    if "properties" in closed:
        closed |= {"required": list(closed["properties"]), "additionalProperties": False}
    return closed
