"""What a model source is, and the ways in which a call can fail."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, ClassVar

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Request


class Capabilities(Struct, frozen=True):
    """What a source can do. An arm that needs more is refused before any call."""

    sampling: bool = True
    """Repeated calls can differ, so a vote makes sense."""
    tools: bool = False
    schema: bool = False
    pattern: bool = False
    logprobs: bool = False
    until: bool = False
    """It can end a reply when that matches a pattern."""
    chat: bool = True
    """False for a base model, which continues plain text."""
    fields: bool = False
    """It is an application, which takes the case's fields instead of a prompt."""
    plain: bool = False
    """It takes one plain completion, although it can chat."""
    prefill: bool = False
    """It continues a last assistant turn, or stops the run if it finds that it cannot."""
    continuations: bool = False
    """It gives the whole log-likelihood of any continuation, and not only the likeliest tokens."""
    schema_unasked: bool = True
    """A strategy may send one of its own accord. False where that would change stored calls."""


class ModelSettings(Struct, frozen=True):
    """How the user wants a source reached or loaded."""

    base_urls: tuple[str, ...] = ()
    engine: str | None = None
    timeout: float | None = None
    """Seconds for one call; None for the source's default."""
    context_size: int | None = None
    raw: bool = False
    """Plain completion, with no chat template."""
    shorten: bool = False
    """Shorten an input that does not fit the window, and say so, instead of failing it."""
    options: dict[str, Any] = {}
    """The source's own settings, such as `dtype` or `reasoning_effort`."""


class Model(ABC):
    """Transport only: it never reads answers, retries or caches.

    Building one is cheap. Weights and connections wait for `open`, which the context calls
    before the first request that the store cannot answer.
    """

    source: ClassVar[str]
    """For the user's own class, the word before the colon that selects it."""
    name: str
    """As the user wrote it, less any key: "openai:gpt-5"."""
    settings: ModelSettings = ModelSettings()
    capabilities: Capabilities = Capabilities()
    concurrency: int = 8
    """How many calls to keep in flight unless the user says otherwise."""
    holds_weights: bool = False
    """Only one such model is open at a time."""
    reusable: bool = True
    """False when it can change unseen, so that stored replies serve only to resume a run."""
    thinking_tokens: int = 0
    """Added to a task's default token limit, for a model whose hidden reasoning counts in it."""
    priced_as: tuple[str, str] | None = None
    """The provider's id and the model's in the price table; None when no list price applies."""
    before_further_request: Callable[[], Awaitable[None]] | None = None
    """Set by the context. A call that takes several requests awaits it before each later one."""

    def __init__(self, name: str | None = None, settings: ModelSettings | None = None) -> None:
        self.name = name or getattr(self, "name", type(self).__name__)
        self.settings = settings or self.settings

    @property
    def identity(self) -> str:
        """All that decides its replies, in words: endpoint, model, engine, precision, options."""
        return self.name

    async def open(self) -> None:  # noqa: B027 - optional
        """Load or connect. It may be opened again after `close`."""

    async def close(self) -> None:  # noqa: B027 - optional
        """Free what `open` took."""

    @abstractmethod
    async def complete(self, request: Request) -> Completion:
        """Make one attempt, within the timeout, raising one of this module's errors on failure."""


class TransientError(Exception):
    """Worth another try: a rate limit, a server fault, a timeout, a garbled reply."""

    def __init__(
        self,
        message: str,
        *,
        retry_after: float | None = None,
        throttled: bool = False,
        unreachable: bool = False,
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.throttled = throttled
        """The service asked for less load."""
        self.unreachable = unreachable
        """No connection could be made; if none ever has been, the run stops early."""


class CallError(Exception):
    """This call failed for good, though others may succeed. Its record is an `error`."""


class PromptTooLong(Exception):
    """The prompt does not fit the window. Its outcome is `truncated`."""


class Adapted(Exception):
    """The service refused a parameter, and the model will now do without it.

    The context records the message in the run and sends the call again at once.
    """


class SourceError(KurabeError):
    """No call can succeed: a wrong key, an unknown model, spent credit. The run stops."""
