"""`hf:` and `vllm:` models: their options, and which engine runs them."""

import asyncio
import ctypes
import os
import platform
import sys
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from kurabe.core.errors import KurabeError, missing_extra, suggest
from kurabe.core.files import cache_dir
from kurabe.core.request import Completion, Request
from kurabe.core.text import digest, inert
from kurabe.core.usercode import call
from kurabe.models.base import CallError, Capabilities, Model, ModelSettings, TransientError
from kurabe.models.local.architecture import Shape, unsupported
from kurabe.models.local.checkpoint import Checkpoint, weight_files
from kurabe.models.local.thinking import TAGS, thinking_of
from kurabe.models.local.worker import EngineProcess, Load

if TYPE_CHECKING:
    from kurabe.models.local.prompts import Prompter

ENGINES = ("openvino", "transformers")
_LARGE = 6_500_000_000
"""Parameters. Models sold as 7B start here."""
_CONVERSION = 2
"""A version number: raise it when `convert` changes what it writes."""
_THINKING_TOKENS = 2048


class Options(Struct, frozen=True, omit_defaults=True):
    """The options that every local model takes. Each engine adds its own."""

    revision: str | None = None
    chat_template_kwargs: dict[str, Any] = {}


class EmbeddedOptions(Options, frozen=True):
    dtype: Literal["auto", "float32", "int8"] = "auto"
    threads: Annotated[int, Meta(gt=0)] | None = None
    cache_gb: Annotated[float, Meta(gt=0)] | None = None


class TransformersOptions(Options, frozen=True):
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    threads: Annotated[int, Meta(gt=0)] | None = None
    device: Annotated[str, Meta(pattern=r"^(cpu|mps|cuda(:\d+)?)$")] | None = None
    batch_size: Annotated[int, Meta(gt=0)] | None = None
    cache_gb: Annotated[float, Meta(gt=0)] | None = None


class VllmOptions(Options, frozen=True):
    """Named as in vLLM's `EngineArgs`. None leaves vLLM's own default."""

    dtype: Literal["auto", "half", "float16", "bfloat16", "float", "float32"] = "auto"
    tensor_parallel_size: Annotated[int, Meta(gt=0)] = 1
    enable_prefix_caching: bool = True
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    max_num_seqs: Annotated[int, Meta(gt=0)] | None = None
    enforce_eager: bool | None = None
    quantization: str | None = None
    kv_cache_dtype: str | None = None


def _check_options(name: str, given: dict[str, Any], kind: type[Options]) -> dict[str, Any]:
    """Every option's value, refusing any that is unknown or of the wrong type."""
    if given.get("dtype") == "int8" and kind is not EmbeddedOptions:
        raise KurabeError(
            f"{name} has no dtype=int8: only the embedded engine does. Leave it out, or use hf:"
            " with --engine openvino."
        )
    for option in given:
        if option not in kind.__struct_fields__:
            hint = suggest(option, kind.__struct_fields__)
            raise KurabeError(f"{name} has no option {option!r}. {hint}")
    try:
        return msgspec.structs.asdict(msgspec.convert(given, kind, strict=False))
    except msgspec.ValidationError as error:
        raise KurabeError(f"{name}: bad option: {str(error).replace('$.', '')}") from error


class LocalModel(Model):
    """Turns requests into jobs for an engine in a child process."""

    holds_weights = True
    module: str
    """The module of this package that holds the engine."""
    engine: str
    """The engine and its precision, in words."""
    options: dict[str, Any]

    def __init__(self, name: str, settings: ModelSettings, checkpoint: Checkpoint) -> None:
        super().__init__(name, settings)
        self.checkpoint = checkpoint
        chat = bool(checkpoint.chat_template) and not settings.raw
        self.capabilities = msgspec.structs.replace(
            self.capabilities, chat=chat, plain=True, prefill=True, continuations=True
        )
        variables = settings.options.get("chat_template_kwargs")
        self._thinking = thinking_of(checkpoint.chat_template, variables) if chat else None
        if self._thinking:
            self.thinking_tokens = _THINKING_TOKENS
        self._opened: tuple[Prompter, EngineProcess] | None = None
        self._opening = asyncio.Lock()
        self._ids = count()

    @property
    def identity(self) -> str:
        settings = self.settings
        parts = [f"{self.name} on {self.engine}", self.checkpoint.version]
        if settings.raw and self.checkpoint.chat_template:
            parts.append("raw")
        if settings.context_size:
            parts.append(f"window {settings.context_size}")
        if settings.shorten:
            parts.append("long inputs shortened")
        if self._thinking not in (None, TAGS):  # Replies stored without the marks lack the answer.
            parts.append("reasoning kept apart")
        variables = sorted(settings.options.get("chat_template_kwargs", {}).items())
        return ", ".join(parts + [f"{name}={value}" for name, value in variables])

    async def open(self) -> None:
        from kurabe.models.local.prompts import Prompter

        async with self._opening:
            if self._opened:
                return
            prompter = await call(Prompter, self.checkpoint, self.settings)
            load = Load(
                f"kurabe.models.local.{self.module}",
                str(self.checkpoint.folder),
                self.checkpoint.config,
                prompter.tokenizer.source,
                prompter.end_tokens,
                prompter.window,
                self.options | await call(self._prepare, prompter),
            )
            self._opened = prompter, await EngineProcess.start(self.name, load)

    async def close(self) -> None:
        if self._opened:
            self._opened[1].stop()
        self._opened = None
        self._opening = asyncio.Lock()  # It may next be opened on another event loop.

    async def complete(self, request: Request) -> Completion:
        if not self._opened:
            await self.open()
        assert self._opened is not None
        prompter, process = self._opened
        job, note = prompter.job(next(self._ids), request)
        try:
            async with asyncio.timeout(self.settings.timeout):
                result = await process.run(job)
        except TimeoutError:
            raise TransientError(f"{self.name}: no reply in {self.settings.timeout:g} s") from None
        if result.error:
            kind = TransientError if result.abandoned else CallError
            raise kind(f"{self.name}: {result.error}")
        return prompter.reply(request, job, result, note)

    def _prepare(self, prompter: "Prompter") -> dict[str, Any]:
        """Get the files that the engine needs, and return any further options for it."""
        self.checkpoint.fetch_weights()
        return {}


class EmbeddedModel(LocalModel):
    """A model on OpenVINO GenAI."""

    module = "embedded"
    capabilities = Capabilities(schema=True, pattern=True, logprobs=True, until=True)
    concurrency = 128

    def __init__(self, name: str, settings: ModelSettings, checkpoint: Checkpoint) -> None:
        super().__init__(name, settings, checkpoint)
        self._refuse_unsupported()
        self.options = _check_options(f"{name} on openvino", settings.options, EmbeddedOptions)
        precisions = {"auto": "f16", "float32": "f16 computed in f32", "int8": "int8"}
        self.engine = f"openvino, {precisions[self.options['dtype']]}"

    def converted(self, end_token: int) -> Path:
        """Where the converted model is kept."""
        key = digest(str(self.checkpoint.folder), self.checkpoint.version, end_token, _CONVERSION)
        label = Path(self.checkpoint.target).name.replace(".", "_")
        label += "-int8" * (self.options["dtype"] == "int8")
        return cache_dir().resolve() / "models" / f"{label}-{key[:12]}"

    def _prepare(self, prompter: "Prompter") -> dict[str, Any]:
        converted = self.converted(prompter.end_tokens[0])
        if not converted.exists():
            self.checkpoint.fetch_weights()
            self._refuse_unsupported()  # Only now is the format of the weights known.
            print(inert(f"Converting {self.name}, once, into {converted}"), file=sys.stderr)
        return {"converted": str(converted)}

    def _refuse_unsupported(self) -> None:
        if part := _unsupported(self.checkpoint):
            raise KurabeError(
                f"{self.name}: the embedded engine cannot run {part}. Use --engine transformers."
            )


class TransformersModel(LocalModel):
    """A model on transformers and PyTorch."""

    module = "torch_engine"
    capabilities = Capabilities(logprobs=True, until=True, schema_unasked=False)

    def __init__(self, name: str, settings: ModelSettings, checkpoint: Checkpoint) -> None:
        super().__init__(name, settings, checkpoint)
        options = _check_options(f"{name} on transformers", settings.options, TransformersOptions)
        options["device"] = options["device"] or accelerator() or "cpu"
        if options["dtype"] == "auto":
            # Half precision is slow on most CPUs, but halves a large model's memory.
            stored = checkpoint.config.get("dtype") or checkpoint.config.get("torch_dtype")
            halved = options["device"] != "cpu" and stored in ("float16", "bfloat16")
            options["dtype"] = stored if halved else "float32"
        self.options = options
        self.concurrency = 2 * (
            options["batch_size"] or (512 if "cuda" in options["device"] else 64)
        )
        # llguidance cannot read T5's kind of tokenizer.
        holds = find_spec("llguidance") is not None and not checkpoint.config.get(
            "is_encoder_decoder"
        )
        self.capabilities = msgspec.structs.replace(self.capabilities, schema=holds, pattern=holds)
        self.engine = f"transformers, {options['device'].partition(':')[0]}, {options['dtype']}"


class VllmModel(LocalModel):
    """`vllm:TARGET`, a model on vLLM's batching engine, with no server."""

    module = "vllm_engine"
    capabilities = Capabilities(schema=True, pattern=True, logprobs=True)

    def __init__(self, name: str, settings: ModelSettings) -> None:
        if find_spec("vllm") is None:
            if sys.platform != "linux":
                raise KurabeError(f"{name}: vLLM installs on Linux only. Use hf: in its place.")
            raise missing_extra(name, "vllm")
        checkpoint = Checkpoint(name.partition(":")[2], settings.options.get("revision"))
        super().__init__(name, settings, checkpoint)
        self.options = _check_options(name, settings.options, VllmOptions)
        self.concurrency = 2 * (self.options["max_num_seqs"] or 256)
        names = ("dtype", "quantization", "kv_cache_dtype")
        precision = [f"{name} {self.options[name]}" for name in names if self.options[name]]
        self.engine = ", ".join(["vllm", *precision])

    def _prepare(self, prompter: "Prompter") -> dict[str, Any]:
        self.checkpoint.fetch_weights()
        self.checkpoint.fetch_processor()
        # With -1, vLLM takes as much of the model's window as its memory holds.
        return {"max_model_len": prompter.window if self.settings.context_size else -1}


def hf_model(name: str, target: str, settings: ModelSettings) -> Model:
    """The model for `hf:TARGET`, on the engine that the user chose or that suits it best."""
    if settings.engine not in (None, *ENGINES):
        hint = suggest(settings.engine, ENGINES)
        raise KurabeError(f"No engine is called {settings.engine!r}. {hint}")
    checkpoint = Checkpoint(target, settings.options.get("revision"))
    if settings.engine == "openvino":
        return EmbeddedModel(name, settings, checkpoint)
    has_torch = all(find_spec(module) for module in ("torch", "transformers"))
    wanted = f"{name} on transformers"
    if settings.engine is None:
        if part := _unsupported(checkpoint):
            wanted = f"The embedded engine cannot run {part}, so {name}"
        elif not checkpoint.chat_template and Shape.of(checkpoint.config).parameters >= _LARGE:
            wanted = f"Unless given --engine openvino, a base model as large as {name}"
        elif not (has_torch and _suits_transformers(checkpoint, settings)):
            return EmbeddedModel(name, settings, checkpoint)
    if not has_torch:
        raise missing_extra(wanted, "torch")
    return TransformersModel(name, settings, checkpoint)


def _suits_transformers(checkpoint: Checkpoint, settings: ModelSettings) -> bool:
    if settings.options.get("dtype") == "int8":
        return False
    # The first release ran these families there, and their stored calls are keyed by the engine.
    as_released = checkpoint.config["model_type"] in ("mistral", "smollm3")
    return as_released or "device" in settings.options or bool(accelerator())


def _unsupported(checkpoint: Checkpoint) -> str | None:
    """What keeps the embedded engine from running a checkpoint; None if nothing does."""
    if part := unsupported(checkpoint.config):
        return part
    if not (checkpoint.folder / "tokenizer.json").is_file():
        return "a model without tokenizer.json"
    if any(file.suffix != ".safetensors" for file in weight_files(checkpoint.folder)):
        return "weights that are not safetensors"
    if find_spec("openvino_genai") is None:
        return "without openvino-genai, which has no build for some systems and Pythons"
    return None


def accelerator() -> str | None:
    """The GPU that PyTorch could use, "cuda" or "mps", found without its slow import."""
    torch = find_spec("torch")
    if torch is None or torch.origin is None:
        return None
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return "mps"
    built_for_cuda = any(Path(torch.origin).parent.glob("lib/*torch_cuda*"))
    return "cuda" if built_for_cuda and _cuda_devices() else None


def _cuda_devices() -> int:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value
