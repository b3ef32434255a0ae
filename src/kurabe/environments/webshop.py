"""A text shop over WebShop's products and instructions, with its reward (Yao et al. 2022)."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import ClassVar

import msgspec
from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.utils import default_process

from kurabe.core.case import Case, Language
from kurabe.core.errors import KurabeError
from kurabe.core.text import fold, normalise, shorten
from kurabe.environments.base import Environment, StepResult, wording, worked_episode
from kurabe.environments.webshop_catalogue import Catalogue, Goal, Product
from kurabe.reading.steps import Action

PAGE_SIZE = 10
_TITLE_CHARS = 300
_START = "The shop's search page. Use search[WORDS]."
_BUTTON_TRIM = " <>[]\"'"
_MATCH = 85
_NOT_NOUNS = re.compile(
    "a|an|the|and|or|but|for|with|without|of|in|on|at|to|by|from|into|onto|over|under|up|down|off"
    "|out|per|as|than|is|are|be|it|its|this|that|these|you|your|my|our|all|any|each|no|not|non"
    "|very|more|most|one|two|three|four|five|six|new|best|large|small|big|long|soft|free|easy|high"
)


class Webshop(Environment):
    """Search, open a product, pick its options and buy. Buying ends the episode."""

    instruction = wording("webshop", "en")["rules"]
    steps = 15
    reusable: ClassVar[bool] = True

    def __init__(self, case: Case, language: Language = "en") -> None:
        if "shop" not in case.extra:
            raise KurabeError("--env webshop plays a shop's files: kurabe run FOLDER --env webshop")
        super().__init__(case, language)
        self.example = worked_episode("webshop")
        self._shop = Catalogue(Path(case.extra["shop"]))
        self._goal = msgspec.convert(case.checks["goal"], Goal)
        self._buttons: dict[str, Callable[[], StepResult]] = {}
        self._results: list[Product] = []
        self._page = 0
        self._chosen: dict[str, str] = {}

    @classmethod
    def episodes(cls, source: Path) -> Iterable[Case]:
        shop = Catalogue.of(source)
        if not (goals := shop.goals()):
            raise KurabeError(
                f"{source}: no product has an instruction. Put items_ins_v2*.json or"
                " items_human_ins.json beside the products."
            )
        return [
            Case(
                goal.id,
                {"request": f"Request: {goal.request}"},
                extra={"shop": str(shop.index)},
                checks={
                    "goal": msgspec.json.decode(msgspec.json.encode(goal)),
                    "shop": shop.index.stem,
                },
                tags={
                    "kind": goal.department or "other",
                    "request": "human" if goal.by_person else "template",
                },
                place=f"{source}, product {goal.asin}",
            )
            for goal in goals
        ]

    def reset(self) -> str:
        return self._start().observation

    def step(self, action: Action) -> StepResult:
        name, label = normalise(action.name), normalise(action.input)
        if name == "search":
            self._results = self._shop.search(action.input)
            return self._list(0)
        if name != "click":
            return StepResult("Invalid action. Use search[WORDS] or click[BUTTON].")
        loosely = {key.strip(_BUTTON_TRIM): press for key, press in self._buttons.items()}
        if press := self._buttons.get(label) or loosely.get(label.strip(_BUTTON_TRIM)):
            return press()
        return StepResult(f"This page has no button [{shorten(action.input, 80)}].")

    def _button(self, label: str, press: Callable[[], StepResult]) -> str:
        self._buttons.setdefault(normalise(label), press)
        return f"[{label}]"

    def _new_page(self, back: Callable[[], StepResult] | None) -> str:
        """Forget the last page's buttons, and give the top line of the next."""
        self._buttons = {}
        top = self._button("Back to Search", self._start)
        return f"{top} {self._button('< Prev', back)}" if back else top

    def _start(self) -> StepResult:
        self._buttons = {}
        return StepResult(_START)

    def _list(self, page: int) -> StepResult:
        self._page, self._chosen = page, {}
        top = self._new_page(partial(self._list, page - 1) if page else None)
        if len(self._results) > (page + 1) * PAGE_SIZE:
            top += " " + self._button("Next >", partial(self._list, page + 1))
        lines = [top, f"Page {page + 1} ({len(self._results)} results)"]
        for product in self._results[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]:
            code = self._button(product.asin, partial(self._item, product))
            lines.append(f"{code} {shorten(product.title, _TITLE_CHARS)} ${product.price:.2f}")
        return StepResult("\n".join(lines))

    def _item(self, product: Product) -> StepResult:
        top = self._new_page(partial(self._list, self._page))
        details = {"Description": product.description, "Features": "\n".join(product.bullets)}
        buttons = [
            self._button(label, partial(self._detail, product, text))
            for label, text in details.items()
        ]
        buttons.append(self._button("Buy Now", partial(self._buy, product)))
        # Options come last: there may be hundreds, and an agent cuts a long page at its end.
        lines = [top, product.title, f"Price: ${product.price:.2f}", " ".join(buttons)]
        for name, values in product.options.items():
            choices = (self._button(v, partial(self._choose, product, v)) for v in values)
            lines.append(f"{name}: {' '.join(choices)}")
        return StepResult("\n".join(lines))

    def _detail(self, product: Product, text: str) -> StepResult:
        return StepResult(f"{self._new_page(partial(self._item, product))}\n{text or '(none)'}")

    def _choose(self, product: Product, value: str) -> StepResult:
        """Where several options have this value, each click sets the next of them."""
        names = [name for name, values in product.options.items() if value in values]
        self._chosen[next((n for n in names if self._chosen.get(n) != value), names[0])] = value
        return StepResult(f"Selected: {', '.join(f'{n}: {v}' for n, v in self._chosen.items())}")

    def _buy(self, product: Product) -> StepResult:
        wanted = self._shop.product(self._goal.asin)
        score = reward(self._goal, wanted, product, self._chosen.values())
        return StepResult(f"You bought {product.asin}. Your score is {score:.2f}.", True, score)


def reward(goal: Goal, wanted: Product, bought: Product, chosen: Iterable[str]) -> float:
    """type × (attributes matched + options matched + price within limit) / (how many in all)."""
    texts = [fold(text) for text in (bought.title, " ".join(bought.bullets), bought.description)]
    chosen = list(chosen)
    attributes = sum(
        _among(attribute, bought.attributes) or any(fold(attribute) in text for text in texts)
        for attribute in goal.attributes
    )
    options = sum(_among(option, chosen) for option in goal.options)
    affordable = goal.price_limit is None or bought.price <= goal.price_limit
    share = (attributes + options + affordable) / (len(goal.attributes) + len(goal.options) + 1)
    return type_match(wanted, bought) * share


def type_match(wanted: Product, bought: Product) -> float:
    """How far two products are the same kind of thing: 0, 0.1, 0.5 or 1."""
    nouns = _nouns(wanted.title)
    shared = len(nouns & _nouns(bought.title)) / len(nouns) if nouns else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    same_query = bool(wanted.query) and wanted.query == bought.query
    same_shelf = len({*wanted.categories} & {*bought.categories}) >= 2
    return 1.0 if same_query or same_shelf or shared > 0.2 or wanted == bought else 0.5


def _nouns(title: str) -> set[str]:
    """Approximate a title's nouns by its words, less common ones that are not nouns."""
    words = re.findall(r"\b[^\W\d_]{2,}\b", fold(title))
    return {word for word in words if not _NOT_NOUNS.fullmatch(word)}


def _among(wanted: str, offered: Iterable[str]) -> bool:
    return any(
        fold(wanted) == fold(text)
        or round(token_set_ratio(wanted, text, processor=default_process)) > _MATCH
        for text in offered
    )
