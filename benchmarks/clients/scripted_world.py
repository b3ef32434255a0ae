"""A scripted task whose true accuracy is known for any prompt. It needs only Python itself.

Each ticket is of a hidden kind, and a kind has one of four labels. The chance of a right answer
is the kind's base rate, or the rate that the prompt's last rule for that kind gives.
"""

import hashlib
import re
from dataclasses import dataclass
from random import Random

START = "Label the ticket."
LABELS = ("north", "south", "east", "west")
RIGHT, WRONG = 0.95, 0.15
_RULE = re.compile(r"Kind (\d+) is (\w+)\.")


@dataclass(frozen=True)
class Rules:
    """The constants of a world."""

    kinds: int = 12
    edits: tuple[float, ...] = (0.40, 0.35, 0.15, 0.10)
    """How often an edit is a right rule, a useless line, a wrong rule and a costly line."""
    cost: float = 0.03
    """Of each costly line, on every kind."""
    steady: float = 0.0
    """The share of cases whose luck is the same under every prompt."""
    telling: float = 0.0
    """The share of tickets whose text has a word of their kind."""
    clashes: float = 0.0
    """The share of kinds whose right rule takes 30 points from another kind."""


WORLDS = {
    "plain": Rules(),
    "steady": Rules(steady=0.8, telling=0.8),
    "clashing": Rules(16, (0.30, 0.30, 0.25, 0.15), 0.04, 0.4, 0.5, 0.4),
    "no gain": Rules(edits=(0.0, 0.58, 0.25, 0.17)),
}


def _uniform(*values: object) -> float:
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=6).digest()) / 2**48


class World:
    """450 tickets, a model and a proposer. It counts the calls to both."""

    def __init__(self, name: str, seed: int, cases: int = 450) -> None:
        self.rules, self.seed, random = WORLDS[name], seed, Random(seed)
        kinds = range(self.rules.kinds)
        self.shares = [1 / (kind + 1) / sum(1 / (k + 1) for k in kinds) for kind in kinds]
        self.base = [random.uniform(0.35, 0.75) for _ in kinds]
        self.victims = {
            kind: random.choice([other for other in kinds if other != kind])
            for kind in kinds
            if random.random() < self.rules.clashes
        }
        words = ["".join(random.choices("aeioubcdfgklmnprst", k=7)) for _ in range(300)]
        self.kind_of: dict[str, int] = {}
        for number, kind in enumerate(random.choices(kinds, self.shares, k=cases)):
            topic = words[kind if random.random() < self.rules.telling else random.choice(kinds)]
            self.kind_of[f"Ticket {number} on {topic}: {random.choice(words[50:])}"] = kind
        self.rows = [{"text": t, "label": LABELS[k % 4]} for t, k in self.kind_of.items()]
        self.calls = self.proposals = 0

    def rates(self, instruction: str) -> list[float]:
        rates = list(self.base)
        ruled = {int(kind): label for kind, label in _RULE.findall(instruction)}
        right = [kind for kind, label in ruled.items() if label == LABELS[kind % 4]]
        for kind in ruled:
            rates[kind] = RIGHT if kind in right else WRONG
        for kind in self.victims.keys() & right:
            rates[self.victims[kind]] -= 0.3
        return [max(rate - self.rules.cost * instruction.count("Hurry"), 0.0) for rate in rates]

    def accuracy(self, instruction: str) -> float:
        """The truth, over all tickets that could ever come."""
        return sum(s * rate for s, rate in zip(self.shares, self.rates(instruction), strict=True))

    def answer(self, prompt: str, text: str) -> str:
        self.calls += 1
        kind, steady = self.kind_of[text], _uniform(self.seed, text, "steady") < self.rules.steady
        right = _uniform(self.seed, text, "" if steady else prompt) < self.rates(prompt)[kind]
        return LABELS[(kind + (not right)) % 4]

    def edit(self, instruction: str, failures: list[str]) -> str:
        """One edit, for one of the tickets that the instruction failed."""
        self.proposals += 1
        random = Random(f"{self.seed} {self.proposals}")
        kind = self.kind_of[random.choice(failures)]
        line = random.choices(
            [
                f"Kind {kind} is {LABELS[kind % 4]}.",
                f"Take care ({self.proposals}).",
                f"Kind {kind} is {LABELS[(kind + 1) % 4]}.",
                f"Hurry ({self.proposals}).",
            ],
            self.rules.edits,
        )[0]
        replaced = f"Kind {kind} " if line.startswith("Kind") else "\n"
        return "\n".join(
            [*(x for x in instruction.split("\n") if not x.startswith(replaced)), line]
        )
