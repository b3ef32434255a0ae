"""`openai:`, for OpenAI and every server that speaks its API."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Message, Request, Usage
from kurabe.models.base import Capabilities, ModelSettings, SourceError
from kurabe.models.plain import chat_turns, plain_text
from kurabe.models.remote import responses
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.faults import Fault
from kurabe.models.remote.likelihood import Token
from kurabe.models.remote.model import (
    Call,
    Count,
    Parsed,
    RemoteModel,
    as_object,
    closed_schema,
    function_tools,
    given,
    read_calls,
)
from kurabe.models.remote.services import SERVICES, Reason, finish_of, says

_MOST_STOPS = 4
_CHAT, _CHAT_WITH_TOOLS = "chat completions", "chat completions with tools"
_TO_RESPONSES = "go to the Responses API, as the service asked. It has no seed."
_VLLM_CONTINUES = {"continue_final_message": True, "add_generation_prompt": False}
_OLLAMA_NOTE = (
    "This server is Ollama, whose OpenAI-style API cuts overlong prompts without saying so. "
    "Use ollama:NAME, which forbids that."
)


class _Message(Struct):
    content: str | list[Any] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    tool_calls: list[Call] | None = None


class _Logprobs(Struct):
    content: list[Token] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


class _Choice(Struct):
    message: _Message | None = None
    text: str | None = None
    finish_reason: Reason = msgspec.UNSET
    logprobs: Any = None


class _Reply(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class _Usage(Struct):
    prompt_tokens: Count
    completion_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class OpenAIModel(RemoteModel):
    """Unstreamed chat completions, plain completions, or the Responses API."""

    home = "openai"
    url_variable = "OPENAI_BASE_URL"
    default_url = "https://api.openai.com/v1"
    chat_route = "/chat/completions"
    raw_route = "/completions"
    route_suffix = r"((/chat)?/completions|/responses)$"
    local_options = ("server", "prefill", "api")
    no_thinking = 'reasoning_effort=none, or chat_template_kwargs={"enable_thinking":false}'
    too_long_advice = "Some servers count the reply's limit too: see --max-tokens."
    prefill_advice = (
        f"{RemoteModel.prefill_advice} For vLLM, add --model-option server=vllm; for another"
        " server that you know to continue it, --model-option prefill=true."
    )

    def __init__(self, name: str, settings: ModelSettings) -> None:
        super().__init__(name, settings)
        server = settings.options.get("server")
        if server not in (None, "vllm"):
            raise KurabeError(f"{self.name}: the option server can only be vllm.")
        vouched = str(settings.options.get("prefill", False)).lower()
        if vouched not in ("true", "false"):
            raise KurabeError(f"{self.name}: the option prefill is true or false.")
        self._api = settings.options.get("api")
        if self._api not in (None, "chat", "responses"):
            raise KurabeError(f"{self.name}: the option api is chat or responses.")
        chats = self._api != "responses"
        chat, self._vllm = not settings.raw, server == "vllm" and chats
        self._continues = self._vllm or (vouched == "true" and chats)
        self.capabilities = Capabilities(
            tools=chat,
            schema=chat,
            pattern=self._vllm,
            logprobs=True,
            chat=chat,
            plain=self.provider != "openrouter",  # It may pass the text on as a chat turn.
            prefill=self._continues or (chats and not self.provider),
        )
        # Other servers may ignore the newer name, and then generate without any limit.
        newer = self.provider in ("openai", "azure")
        self._limit = "max_completion_tokens" if newer else "max_tokens"

    def base_path(self, endpoint: Endpoint) -> str:
        usual = SERVICES.providers[endpoint.provider].openai_path if endpoint.provider else ""
        return super().base_path(endpoint) or usual

    def no_model_advice(self) -> str:
        if self.provider == "azure":
            return f"On Azure, the name is that of your deployment; {self.model!r} was given."
        if not all(endpoint.path for endpoint in self.endpoints):
            return f"{super().no_model_advice()} Most base URLs end in /v1."
        return super().no_model_advice()

    def identity_options(self) -> dict[str, Any]:
        return self.options | ({"api": "responses"} if self._api == "responses" else {})

    def route(self, request: Request) -> str | None:
        return responses.ROUTE if self._uses_responses(request) else super().route(request)

    def _uses_responses(self, request: Request) -> bool:
        refused = self.adaptations.refused
        told = refused(_CHAT) or (bool(request.tools) and refused(_CHAT_WITH_TOOLS))
        return (told or self._api == "responses") and not self.is_plain(request)

    def learn(self, fault: Fault, sent: dict[str, Any]) -> Exception | None:
        told = fault.status in (400, 404) and says("needs_responses", fault.text)
        if not (told and self._api is None and "messages" in sent):
            return super().learn(fault, sent)
        if "tools" in sent and "tools" in fault.text:
            return self.adaptations.adopt(_CHAT_WITH_TOOLS, f"Calls with tools {_TO_RESPONSES}")
        return self.adaptations.adopt(_CHAT, f"Calls {_TO_RESPONSES}")

    def body(self, request: Request, begun: str = "") -> dict[str, Any]:
        if self._uses_responses(request):
            if request.prefill:
                raise SourceError(
                    f"{self.name}: the Responses API cannot continue a last assistant turn."
                    " Remove that turn."
                )
            return responses.body(self.model, request, self.options, self.adaptations.alternatives)
        return self._completions_body(request, begun)

    def _completions_body(self, request: Request, begun: str) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.model}
        if plain := self.is_plain(request):
            body["prompt"] = plain_text(request) + begun
        else:
            body["messages"] = [_turn(message) for message in chat_turns(request)]
            if begun := request.prefill + begun:
                body["messages"].append({"role": "assistant", "content": begun})
            if request.prefill and self._vllm:
                body |= _VLLM_CONTINUES
        body |= given(
            **{"max_tokens" if plain else self._limit: request.max_tokens},
            temperature=request.temperature,
            seed=request.seed,
            stop=request.stop[:_MOST_STOPS] or None,
            tools=function_tools(request.tools),
        )
        if request.schema is not None:
            schema = {"name": "reply", "schema": closed_schema(request.schema), "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.pattern is not None:
            body["structured_outputs"] = {"regex": request.pattern}
        if request.candidates and plain:
            body["logprobs"] = self.adaptations.alternatives
        elif request.candidates:
            body |= {"logprobs": True, "top_logprobs": self.adaptations.alternatives}
        body |= self.options
        if self.provider == "openrouter":
            # By default it cuts long prompts, and drops parameters that a provider lacks.
            body.setdefault("plugins", [{"id": "context-compression", "enabled": False}])
            strict = request.schema is not None or request.candidates
            if strict and isinstance(routing := body.get("provider", {}), dict):
                body["provider"] = {"require_parameters": True} | routing
        return body

    async def check_prefill(self, request: Request) -> None:
        if not self._continues:  # Only llama-server has this route.
            await self.check_rendered(self.body(request), "/../apply-template", request.prefill)

    def parse(self, data: Any, request: Request) -> Parsed:
        if isinstance(data, dict) and "output" in data and "choices" not in data:
            return responses.parse(data)
        choice = msgspec.convert(data, _Reply).choices[0]
        plain, ollama = self.is_plain(request), data.get("system_fingerprint") == "fp_ollama"
        if ollama and plain and request.exact:
            raise SourceError(
                f"{self.name} is on Ollama, whose OpenAI-style API puts plain text into the chat"
                f" template. Use ollama:{self.model}, which sends it as written."
            )
        empty = choice.message is None and choice.text is None
        if empty and finish_of(choice.finish_reason) not in ("length", "refusal"):
            raise msgspec.ValidationError("The choice has neither a message nor text.")
        message = choice.message or _Message(choice.text)
        text, thoughts = _split_parts(message.content)
        if "timings" in data and not plain:  # llama-server repeats the prefill.
            text = text.removeprefix(request.prefill)
        reasoning = message.reasoning if isinstance(message.reasoning, str) else ""
        calls = read_calls(message.tool_calls)
        completion = Completion(
            text or message.refusal or "",
            "refusal" if message.refusal and not text else "stop",
            _usage(data.get("usage")),
            message.reasoning_content or reasoning or thoughts,
            calls,
            native=data["choices"][0]["message"] if calls else None,
            cost=_cost(data.get("usage")),
            note=_OLLAMA_NOTE if ollama else "",
        )
        tokens = _tokens(choice.logprobs) if choice.logprobs else None
        continuing = None if ollama else _continuing(data, plain)
        return Parsed(completion, choice.finish_reason, tokens, continuing)

    async def complete(self, request: Request) -> Completion:
        completion = await super().complete(request)
        checked = request.pattern and completion.finish == "stop" and not completion.tool_calls
        if checked and not re.fullmatch(request.pattern or "", completion.text):
            raise SourceError(
                f"{self.name} did not hold its reply to the pattern. Upgrade vLLM, "
                "or use a strategy that does not constrain the output."
            )
        return completion


def _turn(message: Message) -> dict[str, Any]:
    turn: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id is not None:
        turn["tool_call_id"] = message.tool_call_id
    if not message.tool_calls:
        return turn
    native = message.native if isinstance(message.native, dict) else {}
    originals = native.get("tool_calls") or []
    turn |= {key: value for key, value in native.items() if value not in (None, [])}
    turn["tool_calls"] = []
    for index, call in enumerate(message.tool_calls):
        original = next((each for each in originals if each.get("id") == call.id), None)
        if original is None:
            original = originals[index] if index < len(originals) else {}
        arguments = call.arguments if as_object(call.arguments) else "{}"
        function = {"name": call.name, "arguments": arguments}
        turn["tool_calls"].append(
            original | {"id": call.id, "type": "function", "function": function}
        )
    return turn


def _split_parts(content: str | list[Any] | None) -> tuple[str, str]:
    """The answer and the thinking in a message's content."""
    if not isinstance(content, list):
        return content or "", ""
    answer, thoughts = [], []
    for part in content:
        match part:
            case {"type": "thinking" | "reasoning"}:
                inner = part.get("thinking") or part.get("text")
                thoughts.append(_split_parts(inner)[0] if isinstance(inner, str | list) else "")
            case str(text) | {"text": str(text)}:
                answer.append(text)
    return "".join(answer), "".join(thoughts)


def _usage(data: Any) -> Usage | None:
    try:
        usage = msgspec.convert(data, _Usage, strict=False)
    except msgspec.ValidationError:
        return None
    if not usage.prompt_tokens or (usage.completion_tokens is None and not usage.total_tokens):
        return None  # Servers that do not count send zeros.
    visible = usage.completion_tokens or 0
    # Gemini bills its thinking, but counts it only in the total.
    output = max(visible, (usage.total_tokens or 0) - usage.prompt_tokens)
    read = usage.prompt_tokens_details or _Details()
    made = usage.completion_tokens_details or _Details()
    cache_read = min(read.cached_tokens or 0, usage.prompt_tokens)
    return Usage(
        usage.prompt_tokens,
        output,
        cache_read,
        min(read.cache_write_tokens or 0, usage.prompt_tokens - cache_read),
        min(made.reasoning_tokens or output - visible, output),
    )


def _cost(usage: Any) -> float | None:
    match usage:
        case {"cost": float(cost) | int(cost)} if 0 <= cost < 1e9:
            return float(cost)
    return None


def _tokens(data: Any) -> list[Token]:
    logprobs = msgspec.convert(data, _Logprobs)
    if logprobs.content:
        return logprobs.content
    columns = (logprobs.tokens or (), logprobs.token_logprobs or (), logprobs.top_logprobs or ())
    return [
        Token(token, logprob, None, [Token(*entry) for entry in (top or {}).items()])
        for token, logprob, top in zip(*columns, strict=False)
    ]


def _continuing(data: dict[str, Any], plain: bool) -> dict[str, Any] | None:
    """The fields that make this server continue a partial reply; None if it is not known to.

    Each server is recognised by a field that only it sends.
    """
    if plain or "timings" in data:  # llama-server
        return {}
    if "prompt_logprobs" in data:  # vLLM
        return _VLLM_CONTINUES
    return None
