"""What a call costs. A price that is not known is None, never zero."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from kurabe.core.record import Spend
from kurabe.core.request import Completion, Request, Usage
from kurabe.core.text import as_text

ANY_MODEL = "*"
BATCHED = 0.5
"""The share of its price that a call costs in a batch."""
_PerMillion = Annotated[float, Meta(ge=0, le=1e9)]
_TOKENS_AROUND_A_MESSAGE = 8
_WRITING = 1.25
"""What OpenAI and Anthropic charge for writing to their caches, as a multiple of input."""


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """The user's own price, in dollars per million tokens."""

    input: _PerMillion
    output: _PerMillion
    cached: _PerMillion | None = None
    """For input read from the service's cache; the same as `input` unless given."""
    cache_write: _PerMillion | UnsetType = UNSET
    """For input written to it. Unless given, `input` with the usual surcharge."""


class Pricing:
    """One model's prices: the user's, else the service's own charge, else the list price."""

    def __init__(self, own: Price | None, priced_as: tuple[str, str] | None) -> None:
        self._own = own
        self._listed = priced_as

    def cost(self, usage: Usage) -> float | None:
        if own := self._own:
            cached = own.input if own.cached is None else own.cached
            write = own.input * _WRITING if own.cache_write is UNSET else own.cache_write
            fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
            read = fresh * own.input + usage.cache_read * cached + usage.cache_write * write
            return (read + usage.output * own.output) / 1e6
        return self._list_price(usage, *self._listed) if self._listed else None

    def at_most(self, request: Request) -> float | None:
        """The most that a request can cost: no token is shorter than one byte."""
        size = len(as_text((request.tools, request.schema)).encode()) + sum(
            len(message.content.encode()) + _TOKENS_AROUND_A_MESSAGE for message in request.messages
        )
        return self.cost(Usage(input=size, output=request.max_tokens or 0))

    def spend(self, completion: Completion, share: float = 1.0) -> Spend:
        usage = completion.usage
        cost = None if self._own and usage else completion.cost
        if cost is None and usage and (cost := self.cost(usage)):
            cost *= share
        return Spend(
            calls=1,
            input_tokens=usage.input if usage else 0,
            output_tokens=usage.output if usage else 0,
            seconds=completion.seconds or 0.0,
            dollars=cost or 0.0,
            unpriced=int(cost is None),
            uncounted=int(usage is None),
            untimed=int(completion.seconds is None),
        )

    def _list_price(self, usage: Usage, provider: str, model: str) -> float | None:
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        try:
            price = genai_prices.calc_price(counts, model_ref=model, provider_id=provider)
        except LookupError:
            self._listed = None
            return None
        return float(price.total_price)
