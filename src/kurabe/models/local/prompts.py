"""From a request to a job in tokens, and from its result back to text, for every engine."""

import json
import re
import secrets
from collections.abc import Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import Any, NoReturn

import msgspec
from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from msgspec.structs import replace
from tokenizers import AddedToken, Tokenizer

from kurabe.core.request import UNSEEN, Completion, Message, Request, Usage
from kurabe.core.text import encodable
from kurabe.core.usercode import describe
from kurabe.models.base import CallError, ModelSettings, PromptTooLong, SourceError
from kurabe.models.local.checkpoint import Checkpoint
from kurabe.models.local.thinking import HARMONY, thinking_of
from kurabe.models.local.worker import Job, Result
from kurabe.models.plain import chat_turns, first_stop, plain_stops, plain_text, space_after

DEFAULT_MAX_TOKENS = 1024
_ANY_INPUT = "\ue000"
_GAP = " […] "
_LONGEST_TOKEN = 256
"""No token has more characters, so a text this many times the window need not be tokenised."""
_PROBE = "kurabe-probe"
_TODAY = date(2025, 1, 1)
"""Some templates print the date. A real one would change the prompt behind the store's back."""
_MARK = "\udc00"
"""A lone surrogate, which no encodable text holds."""
_UNGUESSABLE = secrets.token_hex(8)


class Prompter:
    """Holds a model's tokenizer, chat template and window."""

    def __init__(self, checkpoint: Checkpoint, settings: ModelSettings) -> None:
        self.tokenizer = _load_tokenizer(checkpoint)
        windows = [size for size in (checkpoint.window, settings.context_size) if size]
        if not windows:
            raise SourceError(f"{checkpoint.target} states no window, so set --context-size.")
        self.window = min(windows)
        self._shorten = settings.shorten
        self._seq2seq = bool(checkpoint.config.get("is_encoder_decoder"))
        special = checkpoint.special_tokens
        self._template = self._thinking = None
        if checkpoint.chat_template and not settings.raw:
            variables = special | settings.options.get("chat_template_kwargs", {})
            self._template = ChatTemplate(checkpoint.chat_template, variables, checkpoint.target)
            self._thinking = thinking_of(checkpoint.chat_template, variables)
        self._thinks = "<think>" in str(checkpoint.chat_template)
        self._splits = bool(self._thinking and self.tokenizer.is_special(self._thinking.closing))
        """The marks are special tokens, which the engines and ordinary decoding leave out."""
        self._start = special.get("bos_token")
        own_end = self.tokenizer.id_of(special.get("eos_token", ""))
        ends = [*self._end_of_turn(), own_end, *checkpoint.end_tokens]
        inner = None
        if self._thinking is HARMONY:
            inner = self.tokenizer.id_of(HARMONY.closing)
            ends += map(self.tokenizer.id_of, ("<|return|>", "<|call|>"))
        self.end_tokens = [t for t in dict.fromkeys(ends) if t is not None and t != inner]
        """The first is the one that the chat template ends a turn with, if it has one."""
        if not self.end_tokens:
            raise SourceError(f"{checkpoint.target} names no end-of-text token in its configs.")
        self._encode = lru_cache(maxsize=64)(self.tokenizer.encode)  # A vote's samples are alike.
        self._continuation = lru_cache(maxsize=4096)(self._tokens_after)

    def job(self, job_id: int, request: Request) -> tuple[Job, str]:
        """The job, and a note if the input had to be shortened."""
        text = self._render(request)
        candidates = self._candidates(request, text) if request.candidates else []
        wanted = max(map(len, candidates), default=request.max_tokens or DEFAULT_MAX_TOKENS)
        prompt, note = self._fit(request, text, wanted)
        if not prompt:
            raise CallError("The prompt is empty, so there is nothing to continue.")
        plain = self._is_plain(request)
        if candidates and (opening := self._may_open(request, text)):
            candidates = [*candidates, opening]
        stop = () if self._may_hide_thought(request) else request.stop
        job = Job(
            job_id,
            prompt,
            shared=self._shared_tokens(request, prompt),
            max_tokens=wanted if self._seq2seq else min(wanted, self.window - len(prompt)),
            temperature=request.temperature or 0.0,
            seed=secrets.randbits(31) if request.seed is None else request.seed % 2**32,
            stop=tuple(filter(None, plain_stops(request) if plain else stop)),
            until=request.until,
            schema=None if request.schema is None else msgspec.json.encode(request.schema).decode(),
            pattern=request.pattern,
            candidates=candidates,
            continues=request.exact and (plain or bool(request.prefill)) and not self._seq2seq,
            thinking=None if plain or not self._thinks else _thinking(text, request.prefill),
        )
        return job, note

    def reply(self, request: Request, job: Job, result: Result, note: str) -> Completion:
        """The completion, with reasoning that special tokens mark kept apart from the answer."""
        made = self.completion(job, result, note)
        if request.candidates:
            count = len(request.candidates)
            if max(made.logprobs[count:], default=UNSEEN) > max(made.logprobs[:count]):
                raise SourceError(
                    "The model would think before it answers, and its chat template has no way to"
                    " turn that off. Use another strategy than logprob."
                )
            usual = self._render(replace(request, thinks=False))
            if (self._thinking is HARMONY and not request.plain) or self._render(request) != usual:
                note = f"{note} Its answers were scored with its thinking turned off.".strip()
            return replace(made, logprobs=made.logprobs[:count], note=note)
        if not (self._thinking and self._may_hide_thought(request)):
            return made
        written = [token for token in result.tokens if token not in self.end_tokens]
        reasoning, answer = self._thinking.split(
            self.tokenizer.spell(written),
            opened=self._thinking.is_open(self.tokenizer.spell(job.prompt[-8:])),
        )
        answer = self.tokenizer.without_special(answer).lstrip()
        end = first_stop(answer, request.stop)
        return replace(
            made,
            text=answer[:end],
            reasoning=self.tokenizer.without_special(reasoning, " ").strip(),
            finish=made.finish if end is None else "stop",
        )

    def completion(self, job: Job, result: Result, note: str) -> Completion:
        # Some tokenizers drop the space that begins a text, so this one begins before the reply.
        lead = job.prompt[-4:] if job.continues else []
        whole = self.tokenizer.decode(lead + [t for t in result.tokens if t not in self.end_tokens])
        whole = whole.removeprefix(self.tokenizer.decode(lead))
        end = job.end_of(whole)
        ended = job.candidates or end is not None or result.tokens[-1] in self.end_tokens
        return Completion(
            whole[:end],
            finish="stop" if ended or len(result.tokens) < job.max_tokens else "length",
            usage=Usage(len(job.prompt), len(result.tokens), cache_read=result.cached),
            logprobs=result.logprobs,
            seconds=result.seconds,
            note=note,
        )

    def _is_plain(self, request: Request) -> bool:
        return request.plain or self._template is None

    def _render(self, request: Request) -> str:
        if request.exact and self._is_plain(request):
            # As on any completions server, it may hold a chat format that was written by hand.
            return encodable(plain_text(request))
        safe = tuple(Message(m.role, self.tokenizer.protect(m.content)) for m in request.messages)
        request = replace(request, messages=safe)
        if self._template is None:
            return plain_text(request)
        turns = chat_turns(request)
        text = self._template.render(turns)
        if self._thinking is HARMONY and not self._may_hide_thought(request):
            text += HARMONY.skip
        elif self._thinking and request.thinks and request.candidates and not request.prefill:
            text = self._template.render(turns, enable_thinking=False)
            text += self._thinking.skip if self._thinking.is_open(text) else ""
        return text + request.prefill

    def _may_hide_thought(self, request: Request) -> bool:
        """Whether the reply may begin with reasoning whose end an engine cannot see."""
        held = request.candidates or request.schema or request.pattern or request.prefill
        return self._splits and not (held or request.plain)

    def _may_open(self, request: Request, text: str) -> list[int]:
        """The token with which a model could still start to think, to be scored with the rest."""
        if not (self._thinking and request.thinks) or request.prefill:
            return []
        if self._thinking is HARMONY or self._thinking.closing in text[-16:]:
            return []
        token = self.tokenizer.id_of(self._thinking.opening)
        return [] if token is None else [token]

    def _tokens(self, request: Request, text: str) -> list[int]:
        """The prompt's tokens, from its rendered text."""
        started = request.exact and bool(self._start) and text.startswith(str(self._start))
        return self._encode(_context(request, text), framed=self._is_plain(request) and not started)

    def _end_of_turn(self) -> list[int]:
        """The special token with which the template closes a reply. Configs often omit it."""
        if self._template is None:
            return []
        turns = [Message("user", "?"), Message("assistant", "\ue000"), Message("user", "?")]
        try:
            after = self._template.render(turns).partition("\ue000")[2].lstrip()
        except SourceError:
            return []
        return [t for t in self.tokenizer.encode(after)[:1] if not self.tokenizer.decode([t])]

    def _shared_tokens(self, request: Request, prompt: list[int]) -> int:
        if not (request.shared or request.shared_chars):
            return 0
        turn = request.messages[min(request.shared, len(request.messages) - 1)]
        begun = Message(turn.role, turn.content[: request.shared_chars] + _ANY_INPUT)
        another = replace(request, messages=(*request.messages[: request.shared], begun))
        other = self._tokens(another, self._render(another))
        pairs = enumerate(zip(prompt, other, strict=False))
        return next((index for index, (ours, theirs) in pairs if ours != theirs), 0)

    def _candidates(self, request: Request, prompt: str) -> list[list[int]]:
        """Each candidate's tokens. Where one reply begins another, the end of both counts too."""
        context, replies = _context(request, prompt), request.candidates
        tail, lead = "" if self._seq2seq else context[-32:], prompt[len(context) :]
        if request.verbatim:
            return [self._continuation(tail, lead + self.tokenizer.protect(r)) for r in replies]
        open_text = self._is_plain(request) and not self._seq2seq
        if (open_text or request.prefill) and prompt[-1:].isascii() and not prompt[-1:].isspace():
            lead = space_after(prompt) if request.exact else " "
        scored = []
        for reply in replies:
            text, end = lead + self.tokenizer.protect(reply), list[int]()
            others = set(replies) - {reply}
            if not reply or any(o.startswith(reply) or reply.startswith(o) for o in others):
                text, end = (text + "\n", []) if open_text else (text, self.end_tokens[:1])
            scored.append(self._continuation(tail, text) + end)
        return scored

    def _tokens_after(self, tail: str, text: str) -> list[int]:
        """The tokens of `text` after `tail`: some tokenizers split a text's start differently."""
        before, both = self.tokenizer.encode(tail), self.tokenizer.encode(tail + text)
        if both[: len(before)] == before and len(both) > len(before):
            return both[len(before) :]
        return self.tokenizer.encode(text)

    def _fit(self, request: Request, text: str, wanted: int) -> tuple[list[int], str]:
        """The prompt's tokens. It fits if a reply can begin, or each candidate can follow it."""
        needed = 0 if self._seq2seq else wanted if request.candidates else 1
        if len(text) > self.window * _LONGEST_TOKEN:
            size = f"{len(text):,} characters"
        else:
            prompt = self._tokens(request, text)
            if len(prompt) + needed <= self.window:
                return prompt, ""
            size = f"{len(prompt):,} tokens"
        problem = (
            f"the prompt has {size}, which leaves no room for a reply"
            f" in the model's window of {self.window:,} tokens"
        )
        if not self._shorten:
            raise PromptTooLong(problem)
        room = 0 if self._seq2seq else max(needed, min(wanted, self.window // 2))
        if (prompt := self._cut(request, self.window - room)) == []:
            raise PromptTooLong(f"{problem}, however much of the input is cut")
        return (
            prompt,
            f"The middle of the input was cut, from a prompt of {size} to {len(prompt):,} tokens.",
        )

    def _cut(self, request: Request, limit: int) -> list[int]:
        """The longest prompt within `limit` that lacks only the last user message's middle."""
        turns = list(request.messages)
        index = max((i for i, turn in enumerate(turns) if turn.role == "user"), default=-1)
        # One turn may hold the examples too, and those are not the input.
        start = request.shared_chars if index == request.shared else 0
        opening, content = turns[index].content[:start], turns[index].content[start:]
        best: list[int] = []
        low, high = 1, min(len(content), limit * _LONGEST_TOKEN) // 2
        while low <= high:
            kept = (low + high) // 2
            shortened = opening + content[:kept] + _GAP + content[-kept:]
            turns[index] = replace(turns[index], content=shortened)
            request = replace(request, messages=tuple(turns))
            if len(prompt := self._tokens(request, self._render(request))) <= limit:
                best, low = prompt, kept + 1
            else:
                high = kept - 1
        return best


def _thinking(text: str, prefill: str) -> str | None:
    """`Job.thinking`, by the tags with which a template or a prefill has begun the reply."""
    begun = text.removesuffix(prefill)[-len("</think>\n\n") :] + prefill
    if "</think>" in begun:
        return None
    return "<think>" if "<think>" in begun else ""


def _context(request: Request, text: str) -> str:
    """The text that candidates follow. White space at its end is tokenised with them instead."""
    return text.rstrip() if request.candidates and (request.verbatim or request.exact) else text


class TextTokenizer:
    """Keeps special tokens inside a message as text: `protect` each one, then `encode` it all."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._tokenizer = self._load()
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token: entry for token, entry in added.items() if entry.special}
        self._id_of = {entry.content: token for token, entry in self._special.items()}
        longest_first = sorted(self._id_of, key=len, reverse=True)
        self._finder = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def protect(self, text: str) -> str:
        """Break up each special token in the text with a mark, which `encode` removes."""
        return self._finder.sub(lambda found: _MARK.join(found[0]), encodable(text))

    def encode(self, text: str, *, framed: bool = False) -> list[int]:
        """`framed` adds what the model expects around plain text, such as a start token."""
        if _MARK not in text:
            return list(self._tokenizer.encode(text, add_special_tokens=framed).ids)
        tokenizer, real_ids = self._literal
        aliased = self._finder.sub(lambda found: _alias(self._id_of[found[0]]), text)
        encoding = tokenizer.encode(aliased.replace(_MARK, ""), add_special_tokens=framed)
        tokens: list[int] = []
        for token, framing, (start, end) in zip(
            encoding.ids, encoding.special_tokens_mask, encoding.offsets, strict=True
        ):
            entry = self._special.get(token)
            if entry and not framing and end - start >= len(entry.content) > 1:
                # A unigram vocabulary lists special tokens as pieces too, and finds them itself.
                letters = map(tokenizer.token_to_id, entry.content)
                tokens += [letter for letter in letters if letter is not None]
            else:
                tokens.append(real_ids.get(token, token))
        return tokens

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def spell(self, tokens: list[int]) -> str:
        """The text with its special tokens."""
        return str(self._tokenizer.decode(tokens, skip_special_tokens=False))

    def is_special(self, piece: str) -> bool:
        return piece in self._id_of

    def without_special(self, text: str, gap: str = "") -> str:
        return self._finder.sub(gap, text)

    def id_of(self, piece: str) -> int | None:
        token: int | None = self._tokenizer.token_to_id(piece)
        return token

    def _load(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.source)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _literal(self) -> tuple[Tokenizer, dict[int, int]]:
        """A tokenizer that knows special tokens only by aliases, and each alias's real id."""
        tokenizer = self._load()
        tokenizer.encode_special_tokens = True
        tokenizer.add_tokens(
            [
                AddedToken(_alias(token), lstrip=e.lstrip, rstrip=e.rstrip, normalized=False)
                for token, e in self._special.items()
            ]
        )
        ids = tokenizer.get_vocab()
        return tokenizer, {ids[_alias(token)]: token for token in self._special}


def _alias(token: int) -> str:
    return f"\U0010fffe{_UNGUESSABLE}:{token}\U0010ffff"


def _load_tokenizer(checkpoint: Checkpoint) -> TextTokenizer:
    file = checkpoint.folder / "tokenizer.json"
    try:
        if file.is_file():
            return TextTokenizer(file.read_text(encoding="utf-8-sig"))
        import transformers

        loader: Any = transformers.AutoTokenizer
        older = loader.from_pretrained(checkpoint.folder, trust_remote_code=False)
        return TextTokenizer(older.backend_tokenizer.to_str())
    except Exception as error:  # The tokenizers package raises plain Exceptions.
        raise SourceError(f"{checkpoint.target}: cannot load its tokenizer: {error}") from error


class ChatTemplate:
    """Renders a conversation as the text after which the model replies."""

    def __init__(self, source: str, variables: dict[str, Any], owner: str) -> None:
        self._owner = owner
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationBlock]
        )
        environment.filters["tojson"] = _to_json
        functions = {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
        variables = {"tools": None, "documents": None} | variables  # As transformers gives them.
        try:
            self._template = environment.from_string(source, functions | variables)
        except TemplateError as error:
            raise self._failure(error) from error
        self._takes_system = self._shows_system_message()
        if _PROBE not in self.render([Message("user", _PROBE)]):
            raise SourceError(f"The chat template of {owner} drops the user's text. Try --raw.")

    def render(self, messages: Sequence[Message], **variables: Any) -> str:
        turns = [{"role": message.role, "content": message.content} for message in messages]
        if not self._takes_system and turns[0]["role"] == "system":
            system = turns.pop(0)["content"]
            if turns and turns[0]["role"] == "user":
                system += "\n\n" + turns.pop(0)["content"]
            turns.insert(0, {"role": "user", "content": system})
        try:
            return self._template.render(variables, messages=turns, add_generation_prompt=True)
        except Exception as error:  # A template is a program, and can fail in any way.
            raise self._failure(error) from error

    def _shows_system_message(self) -> bool:
        """Whether a system message is rendered: some templates refuse or silently drop it."""
        turns = [{"role": "system", "content": _PROBE}, {"role": "user", "content": "?"}]
        try:
            return _PROBE in self._template.render(messages=turns, add_generation_prompt=True)
        except Exception:
            return False

    def _failure(self, error: Exception) -> SourceError:
        return SourceError(f"The chat template of {self._owner} failed: {describe(error)}")


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes no output."""

    tags = {"generation"}  # noqa: RUF012 - as Jinja declares it

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, **options: Any) -> str:
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
