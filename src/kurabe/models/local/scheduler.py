"""Scheduling sequences so that a common prefix is prefilled once.

The engine caches a prompt's KV blocks only after their prefill, so prompts that start together
each pay for their common prefix. A sequence therefore keeps waiting while another is prefilling
its first uncached block, and those behind it go ahead. This needs no hints, and covers few-shot
examples, a vote's samples, the labels to score and an agent's earlier turns alike.

It also avoids a fault in OpenVINO GenAI 2026.4. The part-filled block where a sequence ended is
cached too, and two prompts that extend it at once overwrite each other, with no error. So prompts
that extend the same earlier prompt are prefilled one after another.
"""

from collections import OrderedDict
from functools import lru_cache
from itertools import accumulate, chain

from kurabe.models.local.worker import Job

BLOCK = 32
"""Tokens in one block of OpenVINO's KV cache on a CPU."""
_MAX_RUNNING = 64


@lru_cache(maxsize=8)
def _prefix_hashes(prompt: tuple[int, ...]) -> list[int]:
    return list(accumulate(prompt, lambda before, token: hash((before, token)), initial=-1))[1:]


class Sequence:
    """One request to the pipeline: a job's reply, or some tokens of one of its candidates."""

    def __init__(
        self, job: Job, candidate: int = 0, start: int = 0, end: int | None = None
    ) -> None:
        self.job = job
        self.candidate = candidate
        self.start = start
        wanted = job.candidates[candidate] if job.candidates else []
        self.forced = wanted[start:end]
        self.prompt = job.prompt + wanted[:start]
        self.tokens: list[int] = []
        self.logprobs: list[float] = []
        self.prefixes = _prefix_hashes(tuple(self.prompt))
        self.hash = self.prefixes[-1]
        self.blocks = self.prefixes[BLOCK - 1 :: BLOCK]
        reply = len(self.forced) or job.max_tokens
        self.private_blocks = (len(self.prompt) % BLOCK + reply) // BLOCK + 2
        """For the prompt's last part, the reply, and a copy made when a shared block is written."""
        self.cached = 0
        """Prompt tokens that were in the cache when it started running."""
        self.to_prefill = len(self.prompt)
        self.seconds = 0.0


class Scheduler:
    """Moves sequences from waiting to running, in order, as the batch and the KV cache allow.

    A running sequence is in prefill until its first token, and then in decode.
    """

    def __init__(self, cache_blocks: int, step_tokens: int) -> None:
        self._cache_blocks = cache_blocks
        self._step_tokens = step_tokens
        self._waiting: dict[Sequence, None] = {}
        self._running: dict[Sequence, None] = {}
        self._prefilling: dict[Sequence, None] = {}
        self._finished: list[Sequence] = []
        """Sequences whose blocks the engine may hold until the end of its next step."""
        self._cached_blocks = _LruSet(cache_blocks)
        self._prefilled_prompts = _LruSet(8 * cache_blocks)

    def __contains__(self, sequence: Sequence) -> bool:
        return sequence in self._waiting or sequence in self._running

    def add(self, sequence: Sequence) -> None:
        self._waiting[sequence] = None

    def remove(self, sequence: Sequence) -> None:
        if sequence in self._running:
            self._finished.append(sequence)
        for stage in (self._waiting, self._running, self._prefilling):
            stage.pop(sequence, None)

    def reset_cache(self) -> None:
        self._cached_blocks.clear()
        self._prefilled_prompts.clear()

    def schedule(self) -> list[Sequence]:
        """The sequences to hand to the engine before its next step."""
        backlog = sum(sequence.to_prefill for sequence in self._prefilling)
        present, self._finished = [*self._running, *self._finished], []
        held = set(chain.from_iterable(sequence.blocks for sequence in present))
        private = sum(sequence.private_blocks for sequence in present)
        scheduled: list[Sequence] = []
        may_start: dict[int, bool] = {}
        for sequence in list(self._waiting):
            # A vote's samples and the labels to score start together, while their prompt is cached.
            if sequence.hash not in may_start:
                has_room = backlog < self._step_tokens and len(self._running) < _MAX_RUNNING
                is_repeat = sequence.hash in self._prefilled_prompts
                may_start[sequence.hash] = (has_room or is_repeat) and not self._must_wait(sequence)
            if not may_start[sequence.hash]:
                continue
            held.update(sequence.blocks)
            private += sequence.private_blocks
            full = len(self._running) >= self._step_tokens // 2
            if full or len(held) + private > self._cache_blocks:
                break
            may_start[sequence.hash] = self._start(sequence)
            backlog += sequence.to_prefill
            scheduled.append(sequence)
        return scheduled

    def charge(self, seconds: float) -> None:
        """Share out a step's time by tokens: one for each decode, and the rest for prefill."""
        shares = {sequence: 1 for sequence in self._running if sequence not in self._prefilling}
        room = self._step_tokens - len(shares)
        for sequence in self._prefilling:
            shares[sequence] = taken = max(0, min(sequence.to_prefill, room))
            sequence.to_prefill = max(1, sequence.to_prefill - taken)
            room -= taken
        total = sum(shares.values())
        for sequence, share in shares.items():
            sequence.seconds += seconds * share / total

    def finish_prefill(self, sequence: Sequence) -> None:
        """Move a sequence to decode. Its prompt is now in the cache."""
        if sequence in self._prefilling:
            del self._prefilling[sequence]
            self._cached_blocks.add(sequence.blocks[::-1])
            earlier = self._prefilled_prompts.keys() & sequence.prefixes
            self._prefilled_prompts.add([*earlier, sequence.hash])

    def _start(self, sequence: Sequence) -> bool:
        """Move a sequence to running. Returns whether its whole prompt was cached."""
        known = self._count_cached_blocks(sequence)
        repeat = known == len(sequence.blocks) and sequence.hash in self._prefilled_prompts
        length = len(sequence.prompt)
        sequence.cached = min(length if repeat else known * BLOCK, length - 1)
        sequence.to_prefill = length - sequence.cached
        del self._waiting[sequence]
        self._running[sequence] = self._prefilling[sequence] = None
        return repeat

    def _must_wait(self, sequence: Sequence) -> bool:
        """Whether a prefill in progress would save this sequence work, or clash with it."""
        if not self._prefilling:
            return False
        known = self._count_cached_blocks(sequence)
        if (wanted := sequence.blocks[known : known + 1]) and any(
            other.blocks[known : known + 1] == wanted for other in self._prefilling
        ):
            return True
        extended = self._prefilled_prompts.keys() & sequence.prefixes
        for other in self._prefilling:
            shorter = min(len(sequence.prompt), len(other.prompt))
            if sequence.prefixes[shorter - 1] == other.prefixes[shorter - 1]:
                return True
            if extended and not extended.isdisjoint(other.prefixes):
                return True
        return False

    def _count_cached_blocks(self, sequence: Sequence) -> int:
        missing = (i for i, block in enumerate(sequence.blocks) if block not in self._cached_blocks)
        return next(missing, len(sequence.blocks))


class _LruSet(OrderedDict[int, None]):
    """The `size` hashes that were added most recently."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def add(self, hashes: list[int]) -> None:
        for value in hashes:
            self[value] = None
            self.move_to_end(value)
        while len(self) > self._size:
            self.popitem(last=False)
