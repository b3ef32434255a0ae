"""Everything that a user can say about a run. The flags, the YAML and the API all fill this in."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kurabe.calls.prices import Price
from kurabe.calls.session import CallSettings
from kurabe.core.case import Language
from kurabe.data.cases import Source
from kurabe.models.base import ModelSettings

_Count = Annotated[int, Meta(ge=1)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Positive = Annotated[float, Meta(gt=0)]


class ModelEntry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A model, with any settings of its own that replace the experiment's."""

    name: str
    base_url: tuple[str, ...] = ()
    engine: str | None = None
    timeout: _Positive | None = None
    context_size: _Count | None = None
    raw: bool | None = None
    model_option: dict[str, Any] = {}


class Experiment(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """One run's options, under their long names. `kurabe run --help` explains each."""

    data: tuple[Source, ...] = ()
    train: str | None = None
    task: str | None = None
    labels: dict[str, str] = {}
    describe: dict[str, str] = {}
    language: Language | None = None
    example_chars: Annotated[int, Meta(ge=0)] = 240
    limit: _Count | None = None
    seed: int = 0
    repeats: Annotated[int, Meta(ge=1, le=1000)] = 1

    models: tuple[ModelEntry, ...] = ()
    strategies: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()
    pred: tuple[str, ...] = ()
    judge: str | None = None
    plugins: tuple[str, ...] = ()

    tools: tuple[str, ...] = ()
    corpus: str | None = None
    env: str | None = None

    temperature: Annotated[float, Meta(ge=0, le=10)] | None = None
    max_tokens: _Count | None = None
    base_url: tuple[str, ...] = ()
    engine: str | None = None
    timeout: _Positive | None = None
    context_size: _Count | None = None
    raw: bool = False
    shorten: bool = False
    model_option: dict[str, Any] = {}

    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    cluster: str | None = None
    rpm: _Positive | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 6
    max_calls: Annotated[int, Meta(ge=0)] | None = None
    max_cost: Annotated[float, Meta(ge=0)] | None = None
    price: dict[str, Price] = {}
    dry_run: bool = False
    fresh: bool = False

    race: bool = False
    margin: _Share = 0.02
    target_error: Annotated[float, Meta(gt=0, lt=1)] | None = None

    baseline: str | None = None
    gate: Literal["broken", "significant", "none"] = "broken"
    min_score: _Share | None = None
    junit: str | None = None
    markdown: str | None = None

    store: str | None = None
    out: str | None = None
    json: bool = False
    otlp: str | None = None
    langfuse: bool = False

    def model_settings(self, entry: ModelEntry) -> ModelSettings:
        return ModelSettings(
            base_urls=entry.base_url or self.base_url,
            engine=entry.engine or self.engine,
            timeout=entry.timeout or self.timeout,
            context_size=entry.context_size or self.context_size,
            raw=self.raw if entry.raw is None else entry.raw,
            shorten=self.shorten,
            options=self.model_option | entry.model_option,
        )

    def call_settings(self) -> CallSettings:
        return CallSettings(
            seed=self.seed,
            temperature=self.temperature,
            max_tokens=self.max_tokens,
            concurrency=self.concurrency,
            rpm=self.rpm,
            retries=self.retries,
            max_calls=self.max_calls,
            max_cost=self.max_cost,
            prices=self.price,
            fresh=self.fresh,
        )
