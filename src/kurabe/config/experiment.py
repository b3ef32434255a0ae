"""Every option, declared once, for the flags, experiment files and the Python API."""

# The functions that declare options return dataclass fields.
# ruff: noqa: RUF009

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

from kurabe.calls.prices import Price
from kurabe.config import shapes
from kurabe.core.case import Language
from kurabe.data.source import Source

_Count = Annotated[int, Meta(ge=1)]
_Size = Annotated[int, Meta(ge=0)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Amount = Annotated[float, Meta(ge=0, le=1e12)]
_Rate = Annotated[float, Meta(gt=0, lt=1)]
_Positive = Annotated[float, Meta(gt=0)]
_Dollars = Annotated[float, Meta(ge=0)]
_Temperature = Annotated[float, Meta(ge=0, le=10)]
_Repeats = Annotated[int, Meta(ge=1, le=1000)]
_Retries = Annotated[int, Meta(ge=0, le=100)]
_Concurrency = Annotated[int, Meta(ge=1, le=10_000)]


class Option(NamedTuple):
    """What is declared of an option, besides its type and default."""

    group: str
    commands: list[str]
    metavar: str
    """Empty for a switch."""
    help: str
    shape: Callable[[Any], Any]
    repeats: bool
    """Its flag may be given several times."""
    flags: str = ""
    """Unless it is the option's name with hyphens."""
    first: bool = False
    """A first run may need it, so help lists it on top."""
    path: Literal["input", "maybe", "output"] | None = None
    """In an experiment file it is a path from that file's folder; "maybe" if it can be a name."""
    kept: bool = False
    """A saved arm keeps it."""


def _option(
    group: str,
    commands: str,
    metavar: str,
    text: str,
    *,
    default: Any = None,
    shape: Callable[[Any], Any] | None = None,
    also: str = "",
    only: str = "",
    **more: Any,
) -> Any:
    repeats = default in ((), {}) and shape is not shapes.labels
    shape = shape or (shapes.texts if repeats else shapes.as_given)
    takers = (only or f"{commands} {also}").split()
    declared = Option(group, takers, metavar, text, shape, repeats, **more)
    if default == {}:
        return field(default_factory=dict, metadata={Option: declared})
    return field(default=default, metadata={Option: declared})


# The groups, each with the commands that take its options unless `only` or `also` says more.
_data = partial(_option, "Data", "run score optimize")
_arms = partial(_option, "Arms", "run ask optimize")
_calls = partial(_option, "Calls", "run ask predict optimize")
_any_calls = partial(_calls, also="score")  # There they are the judge's.
_search = partial(_option, "Search", "optimize")
_verdict = partial(_option, "Verdict", "run score")
_output = partial(_option, "Output", "run score")


class ModelEntry(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A model, with any settings of its own that replace the experiment's."""

    name: str
    base_url: tuple[str, ...] = ()
    engine: str | None = None
    timeout: _Positive | None = None
    context_size: _Count | None = None
    raw: bool | None = None
    model_option: dict[str, Any] = {}
    object: Any = None
    """The function or `Model` that was given in place of a name."""


class ArmEntry(Struct, frozen=True):
    """One of an experiment's `arms`: its name, and its place in each of the three lists."""

    name: str
    model: int
    strategy: int
    prompt: int


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Experiment:
    """What the user asked for. An option of type `Any` holds a name or a Python object."""

    data: tuple[Source, ...] = ()
    arms: tuple[ArmEntry, ...] = ()
    """In place of the product of models, strategies and prompts."""
    name: str = ""
    """That of its entry in a suite."""

    task: Any = _data(
        "NAME",
        "classify, multilabel, extract, rating, choice, number, math, qa, generate, tag, entities,"
        " checks or play; else inferred.",
        also="ask",
    )
    input: tuple[str, ...] = _data(
        "COL", "The input column.", default=(), shape=shapes.names, also="predict", first=True
    )
    expected: str | None = _data(
        "COL",
        "The column of expected answers, or a parallel file of them.",
        shape=shapes.text,
        path="maybe",
        first=True,
    )
    limit: _Count | None = _data(
        "N", "Draw this many cases by seed; else all.", flags="-n --limit", first=True
    )
    train: Any = _data("FILE", "The pool of examples.", also="ask", path="input", first=True)
    labels: dict[str, str] = _data(
        "A,B,C",
        "The labels; integer labels 0, 1, 2 take these names.",
        default={},
        shape=shapes.labels,
        also="ask",
    )
    describe: dict[str, str] = _data(
        "LABEL=TEXT",
        "Explain a label to the model.",
        default={},
        shape=shapes.descriptions,
        also="ask",
    )
    label_map: dict[str, str] = _data(
        "VALUE=LABEL", "Rename one of the file's labels.", default={}, shape=shapes.label_map
    )
    schema: Any = _data(
        "FILE[.py:CLASS]",
        "The JSON Schema or Pydantic class that extract fills; else the data's.",
        also="ask",
        path="input",
    )
    tolerance: _Share | None = _data(
        "X", "A number is right within this share of the expected one, such as 0.01."
    )
    scale: tuple[float, float] | None = _data(
        "LOW,HIGH", "The ends of a rating's scale; else the data's.", shape=shapes.scale, also="ask"
    )
    tags: tuple[str, ...] = _data(
        "COL", "Break scores down by this column.", default=(), shape=shapes.names
    )
    id: str | None = _data("COL", "The column that names each case.", shape=shapes.text)
    group: str | None = _data(
        "COL",
        "Cases with one value here, such as a passage's, count as one unit.",
        shape=shapes.text,
    )
    subject: str | None = _data(
        "COL", "Each case's subject, for examples from it and a mean over them.", shape=shapes.text
    )
    header: bool | None = _data(
        "", "Whether the file has a header row.", flags="--header/--no-header", also="predict"
    )
    encoding: str | None = _data(
        "NAME", "The data files' encoding, such as cp932; else detected.", also="predict"
    )
    language: Language | None = _data(
        "en|ja", "The language of the built-in prompts; else the data's.", also="ask"
    )
    example_chars: _Size = _data(
        "N", "Shorten classify's examples to this (240; 0 for never).", default=240, also="ask"
    )
    seed: int = _data(
        "N", "For drawing cases, examples and samples (0).", default=0, also="ask", kept=True
    )
    pred: tuple[Any, ...] = _data(
        "FILE[:COLUMN]",
        "One arm's replies, or a stored run to score against DATA.",
        default=(),
        only="score",
        path="input",
        first=True,
    )
    pred_id: str | None = _data(
        "COL", "The replies' column that names each one's case.", shape=shapes.text, only="score"
    )

    models: tuple[ModelEntry, ...] = _arms(
        "MODEL",
        "hf:, ollama:, openai:, anthropic:, vllm:, python: or human.",
        default=(),
        flags="-m --model",
        first=True,
    )
    strategies: tuple[Any, ...] = _arms(
        "EXPR",
        "Such as zero, 'few([2,5])' or 'vote(cot, n=5)'.",
        default=(),
        flags="-s --strategy",
        shape=shapes.expressions,
        first=True,
    )
    prompts: tuple[Any, ...] = _arms(
        "FILE", "Your own prompt template.", default=(), flags="--prompt", path="input", first=True
    )
    temperature: _Temperature | None = _arms(
        "T", "Else 0, and 0.6 for a vote's samples.", kept=True
    )
    max_tokens: _Count | None = _arms(
        "N", "The limit on each reply; else the task's own.", kept=True
    )
    stop: tuple[str, ...] = _arms(
        "TEXT", "End each reply at this text; \\n is a line end.", default=(), kept=True
    )
    tools: tuple[Any, ...] = _arms(
        "NAME",
        "calculator, wikipedia, ..., FILE.py:FUNCTION or mcp:SERVER, for agents.",
        default=(),
        flags="--tool",
        path="maybe",
        kept=True,
    )
    corpus: Any = _arms(
        "PATH", "Documents for the search and lookup tools.", path="input", kept=True
    )
    env: Any = _arms("NAME", "alfworld, webshop, human or FILE.py:CLASS, to play in.", path="maybe")
    noise: tuple[str, ...] = _arms(
        "KIND",
        "Also run with header, emoji, url, quotes or typos noise.",
        default=(),
        shape=shapes.names,
        only="run",
    )
    repeats: _Repeats = _arms("N", "Run each case this many times.", default=1, only="run")
    plugins: tuple[Any, ...] = _arms(
        "FILE.py",
        "Load your own strategies, tasks, scorers, metrics and model sources.",
        default=(),
        flags="--plugin",
        also="score",
        path="maybe",
        kept=True,
    )

    dry_run: bool = _calls(
        "",
        "Show a prompt, the number of calls and an estimate; call nothing.",
        default=False,
        only="run optimize",
        first=True,
    )
    base_url: tuple[str, ...] = _any_calls(
        "URL", "The model's server; several share the load.", default=(), kept=True
    )
    engine: str | None = _any_calls("NAME", "openvino or transformers, for hf: models.", kept=True)
    context_size: _Count | None = _any_calls(
        "N", "The window in tokens, for ollama: and local models.", kept=True
    )
    raw: bool = _calls("", "Plain completion, for a base model.", default=False, kept=True)
    shorten: bool = _calls(
        "", "Shorten an input that does not fit a local model's window.", default=False, kept=True
    )
    model_option: dict[str, Any] = _calls(
        "KEY=VALUE",
        "A setting of the model's source.",
        default={},
        shape=shapes.model_options,
        kept=True,
    )
    timeout: _Positive | None = _any_calls("SECONDS", "For one call.", kept=True)
    concurrency: _Concurrency | None = _any_calls("N", "Calls in flight at once.")
    cluster: str | None = _calls("ADDRESS", "Run the models on the workers of this Dask scheduler.")
    rpm: _Positive | None = _any_calls("N", "Requests a minute, at most.")
    retries: _Retries = _any_calls("N", "Further tries of a failed call (6).", default=6)
    max_calls: _Size | None = _any_calls("N", "Send no more calls than this.")
    max_cost: _Dollars | None = _any_calls("DOLLARS", "Spend no more than this.")
    price: dict[str, Price] = _any_calls(
        "[MODEL=]IN,OUT",
        "Dollars per million input and output tokens.",
        default={},
        shape=shapes.prices,
        kept=True,
    )
    batch: bool = _calls(
        "",
        "Send calls through the provider's batch API, at half price.",
        default=False,
        only="run score predict",
    )
    cancel_batch: bool = _calls(
        "",
        "Cancel this command's batch, and keep the replies that are ready.",
        default=False,
        only="run score predict",
    )
    fresh: bool = _any_calls(
        "", "Call again instead of using earlier runs' stored replies.", default=False
    )

    checks: tuple[Any, ...] = _verdict(
        "FILE.py:NAME",
        "A function, or by name a ready rubric or a plugin's scorer, that every reply must pass.",
        default=(),
        flags="--check",
        also="optimize",
        path="maybe",
    )
    judge: Any = _verdict("MODEL", "The model that judges rubrics.", path="maybe", also="optimize")
    judge_option: dict[str, Any] = _verdict(
        "KEY=VALUE",
        "A setting of the judge's source, which --model-option does not reach.",
        default={},
        shape=shapes.model_options,
        also="optimize",
    )
    pairwise: str | None = _verdict(
        "TEXT", "Have the judge compare each arm with the first on this, in both orders."
    )
    human_labels: Any = _verdict(
        "FILE", "People's scores (id, score and arm), to check and correct the judge.", path="input"
    )
    metric: Any = _verdict(
        "NAME", "What the verdict compares; else the run's first metric.", also="optimize"
    )
    race: bool = _verdict(
        "",
        "Drop arms as soon as they have clearly lost.",
        default=False,
        flags="--race/--no-race",
        only="run",
    )
    margin: _Amount = _verdict(
        "X", "A difference too small to matter (0.02).", default=0.02, also="optimize"
    )
    target_error: _Rate | None = _verdict(
        "X", "Find a confidence threshold that keeps errors under X."
    )
    baseline: Any = _verdict(
        "RUN", "Fail if worse than this run or rows file.", shape=shapes.text, path="maybe"
    )
    gate: Literal["broken", "significant", "none"] = _verdict(
        "RULE",
        "Worse means: broken (any case; the default), significant or none.",
        default="broken",
    )
    min_score: _Share | None = _verdict("X", "Fail below this score.")
    max_score: _Amount | None = _verdict("X", "Fail above this score, where lower is better.")
    max_p95: _Positive | None = _verdict("SECONDS", "Fail if an arm's 95th percentile is slower.")
    min_passes: _Repeats | None = _verdict("K", "Fail if a case passes fewer of its repeats.")

    proposer: Any = _search(
        "MODEL", "The model that rewrites the instruction; else it stays.", path="maybe", first=True
    )
    proposer_option: dict[str, Any] = _search(
        "KEY=VALUE",
        "A setting of the proposer's source, which --model-option does not reach.",
        default={},
        shape=shapes.model_options,
    )
    instruction: str | None = _search("TEXT", "The instruction to start from; else the task's.")
    held_out: _Count | None = _search("N", "Cases for the final check; else as the budget allows.")

    out: str | None = _output(
        "FILE",
        "Write a row for each record: .jsonl, .csv, .tsv or .parquet.",
        flags="-o --out",
        path="output",
    )
    json: bool = _output(
        "",
        "Print JSON, and nothing else, on standard output.",
        default=False,
        also="ask predict optimize",
    )
    junit: str | None = _output("FILE", "Write JUnit XML.", path="output")
    markdown: str | None = _output("FILE", "Write Markdown for a pull request.", path="output")
    store: str | None = _output(
        "DIR",
        "The store; else $KURABE_STORE, else .kurabe.",
        also="ask predict optimize",
        path="output",
    )
    otlp: str | None = _output(
        "URL", "Send traces to this collector; 'env' for the OTEL_ variables.", only="run"
    )
    langfuse: bool = _output("", "Send traces and scores to Langfuse.", default=False, only="run")


OPTIONS: dict[str, Option] = {f.name: f.metadata[Option] for f in fields(Experiment) if f.metadata}
COLUMN_OPTIONS = tuple(name for name in Source.__struct_fields__ if name in OPTIONS)
"""These say how to read a source. Given for the run, they hold for each source."""
SEARCH_OPTIONS = tuple(name for name, option in OPTIONS.items() if option.commands == ["optimize"])
ALIASES = {
    "n": "limit",
    "model": "models",
    "strategy": "strategies",
    "prompt": "prompts",
    "tool": "tools",
    "plugin": "plugins",
    "check": "checks",
    "base_urls": "base_url",
    "model_options": "model_option",
    "judge_options": "judge_option",
    "prices": "price",
}
