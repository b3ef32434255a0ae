"""A stand-in for vLLM 0.35.0 with its argument names and checks, and a model that is arithmetic.

It writes the bytes of REPLY. The log-probability of token t after n tokens is -(t + n) / 100.
"""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from types import SimpleNamespace

from tokenizers import Tokenizer

from vllm.exceptions import VLLMValidationError

REPLY = "one two three"
FITS = 100
"""The window that its memory holds."""


@dataclass(kw_only=True)
class EngineArgs:
    model: str
    dtype: str = "auto"
    tensor_parallel_size: int = 1
    distributed_executor_backend: str | None = None
    max_model_len: int | None = None
    max_num_seqs: int | None = None
    enable_prefix_caching: bool | None = None
    gpu_memory_utilization: float = 0.9
    enforce_eager: bool = False
    quantization: str | None = None
    kv_cache_dtype: str = "auto"
    generation_config: str = "auto"
    trust_remote_code: bool = False
    disable_log_stats: bool = False
    use_tqdm_on_load: bool = True
    language_model_only: bool = False
    enable_chunked_prefill: bool | None = None


class LLMEngine:
    @classmethod
    def from_engine_args(cls, engine_args):
        os.write(1, b"INFO vLLM logs to stdout\n")
        return cls(engine_args)

    def __init__(self, arguments):
        self.arguments = arguments
        self.window = FITS if arguments.max_model_len == -1 else arguments.max_model_len
        self.tokenizer = Tokenizer.from_file(f"{arguments.model}/tokenizer.json")
        self.requests = {}
        self.record(asdict(arguments) | {"no_stats": os.environ.get("VLLM_NO_USAGE_STATS")})

    def record(self, entry):
        with Path(self.arguments.model, "calls.jsonl").open("a") as log:
            print(json.dumps(entry), file=log)

    def add_request(self, request_id, prompt, params):
        if not isinstance(request_id, str) or prompt["type"] != "token":
            raise TypeError("bad request")
        if len(prompt["prompt_token_ids"]) >= self.window:
            raise VLLMValidationError("The prompt is longer than the maximum model length")
        if params.structured_outputs and params.structured_outputs.regex == "(":
            raise VLLMValidationError("Failed to transform regex into a grammar")
        self.requests[request_id] = (prompt["prompt_token_ids"], params)
        self.record(asdict(params))
        return f"{request_id}-internal"

    def abort_request(self, request_ids, internal=False):
        for request_id in request_ids:
            self.requests.pop(request_id, None)

    def step(self):
        """Finishes the newest request, so that outputs come out of order."""
        request_id, (prompt, params) = self.requests.popitem()
        tokens = self.tokenizer.encode(REPLY).ids + (params.stop_token_ids or [])[:1]
        scores = {
            token: SimpleNamespace(logprob=-(token + len(prompt)) / 100)
            for token in params.logprob_token_ids or ()
        }
        if params.seed is not None and self.arguments.enable_chunked_prefill is not False:
            raise RuntimeError("CPU Generator does not use offset")
        most = min(params.max_tokens, self.window - len(prompt))
        reply = SimpleNamespace(
            token_ids=tokens[:most],
            finish_reason="length" if len(tokens) > most else "stop",
            logprobs=[scores] if scores else None,
        )
        if (abort := Path(self.arguments.model, "abort-next")).exists():
            abort.unlink()
            reply.token_ids, reply.finish_reason = tokens[:1], "abort"
        output = {"finished": True, "num_cached_tokens": 16, "outputs": [reply]}
        return [SimpleNamespace(request_id=request_id, **output)]
