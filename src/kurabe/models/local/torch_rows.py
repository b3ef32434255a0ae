"""The replies that the transformers engine is writing, and choosing each one's next token."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from kurabe.core.errors import KurabeError
from kurabe.models.local.worker import Job, Load

_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
"""With any white space allowed, a small model may write nothing else."""


class Row:
    """A reply being written, or a candidate being scored."""

    def __init__(self, job: Job, forced: list[int], matcher: Any = None) -> None:
        self.job = job
        self.forced = forced
        self.matcher = matcher
        """Says which tokens its schema or pattern allows next."""
        self.limit = len(forced) or job.max_tokens
        self.tokens: list[int] = []
        self.logprob = 0.0
        self.seconds = 0.0
        self.cached = 0
        self.done = False
        self.error = ""
        self.random: torch.Generator | None = None

    def fail(self, cause: str) -> None:
        self.done, self.error = True, cause


class Pass(NamedTuple):
    """One pass through the model."""

    rows: list[Row]
    """Those that are due a token."""
    logits: torch.Tensor
    work: dict[Row, int]
    """The tokens that were computed for each row."""


class Decoder(Protocol):
    """Batches rows. It drops each one that it finds `done`."""

    def add(self, rows: list[Row]) -> None: ...

    def step(self) -> Pass | None: ...


def choose(rows: Sequence[Row], logits: torch.Tensor) -> None:
    """Give each row its next token. Only the choices leave the device.

    A sample is the greatest score after Gumbel noise, which each row draws from its own seed.
    """
    logprobs = torch.log_softmax(logits.float(), dim=1)
    device, scores = logprobs.device, logprobs
    if sampled := [place for place, row in enumerate(rows) if row.job.temperature]:
        noise = torch.empty(len(sampled), logprobs.shape[1], device=device)
        for line, place in zip(noise, sampled, strict=True):
            row = rows[place]
            row.random = row.random or torch.Generator(device).manual_seed(row.job.seed)
            line.exponential_(generator=row.random)
        heat = torch.tensor([[rows[place].job.temperature] for place in sampled], device=device)
        scores = logprobs.clone()
        scores[sampled] -= heat * noise.clamp_(min=1e-30).log_()
    if held := [place for place, row in enumerate(rows) if row.matcher]:
        masks = [
            np.frombuffer(rows[place].matcher.compute_logit_bias(), np.uint8) for place in held
        ]
        banned = torch.from_numpy(np.stack(masks)[:, : scores.shape[1]] == 0).to(device)
        scores[held] = scores[held].masked_fill(banned, -torch.inf)
    forced = [row.forced[len(row.tokens)] if row.forced else -1 for row in rows]
    given = torch.tensor(forced, device=device)
    tokens = torch.where(given < 0, scores.argmax(dim=1), given)
    chosen = logprobs.gather(1, tokens[:, None])[:, 0]
    if chosen.isnan().any():
        raise KurabeError("the model's output is not a number. Try the option dtype=float32.")
    for row, token, logprob in zip(rows, tokens.tolist(), chosen.tolist(), strict=True):
        row.tokens.append(token)
        row.logprob += logprob
        if row.matcher and not row.matcher.consume_token(token):
            row.fail(_fault(row.matcher.get_error()))


class Constraints:
    """Schemas and patterns, through llguidance, which is loaded for the first of them."""

    def __init__(self, load: Load, vocabulary: int) -> None:
        self._load, self._vocabulary = load, vocabulary

    def matcher(self, job: Job) -> Any:
        """A job's matcher, or None. Raises `ValueError` if its constraint cannot be applied."""
        if job.schema is None and job.pattern is None:
            return None
        from llguidance import LLMatcher

        try:
            if job.schema is not None:
                grammar = LLMatcher.grammar_from_json_schema(job.schema, _JSON_STYLE)
            else:
                grammar = LLMatcher.grammar_from_regex(job.pattern)
            matcher = LLMatcher(self._tokenizer, grammar, log_level=0)
        except ValueError as error:
            raise ValueError(_fault(str(error))) from None
        if matcher.is_error():
            raise ValueError(_fault(matcher.get_error()))
        return matcher

    @cached_property
    def _tokenizer(self) -> Any:
        from llguidance import LLTokenizer

        return LLTokenizer(self._load.tokenizer, self._vocabulary, self._load.end_tokens)


def _fault(cause: str) -> str:
    return f"the engine cannot apply this constraint: {' '.join(cause[:300].split())}"
