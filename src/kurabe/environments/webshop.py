"""A text shop over WebShop's products and instructions, with its reward (Yao et al. 2022)."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from typing import Any, ClassVar, TypeVar

import msgspec
from msgspec import Struct
from rapidfuzz.fuzz import token_set_ratio
from rapidfuzz.utils import default_process

from kurabe.core.case import Case, Language
from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, replacing
from kurabe.core.text import digest, fold, normalise, seed_from, shorten
from kurabe.data.encoding import read_text
from kurabe.data.tables import open_table
from kurabe.environments.base import Environment, StepResult, wording, worked_episode
from kurabe.environments.corpus import fingerprint
from kurabe.reading.steps import Action

MOST_RESULTS = 50
_VERSION = 1
_MOST_TERMS = 64
_DEFAULT_PRICE = 100.0
_HIGHEST_PRICE_LIMIT = 990
_PRODUCT_FILES = ("items_shuffle*.json", "products*.json", "products*.jsonl")
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE products (id INTEGER PRIMARY KEY, asin UNIQUE, product);
CREATE TABLE goals (goal);
CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter unicode61');
"""
T = TypeVar("T")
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


class Product(Struct, frozen=True):
    """One listing. Option names and values are in lower case."""

    asin: str
    title: str
    price: float
    description: str = ""
    bullets: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    options: dict[str, tuple[str, ...]] = {}
    query: str = ""
    """The search by which it was collected."""
    categories: tuple[str, ...] = ()
    department: str = ""


class Goal(Struct, frozen=True):
    """A request, and what it is scored on."""

    id: str
    asin: str
    request: str
    attributes: tuple[str, ...]
    options: tuple[str, ...]
    price_limit: float | None
    department: str = ""
    by_person: bool = False


class _Request(Struct):
    instruction: str | None = None
    instruction_attributes: list[str] | None = None
    instruction_options: list[str] = []
    attributes: list[str] = []


class _Choice(Struct):
    value: str


class _Listing(Struct):
    """A product as crawled, or as WebShop's own loader leaves it."""

    asin: str
    name: str
    pricing: str | float | list[float] | None = None
    full_description: str | None = None
    small_description: str | list[str] | None = None
    customization_options: dict[str, list[_Choice] | None] | str | None = None
    options: dict[str, list[str]] = {}
    attributes: list[str] = msgspec.field(default=[], name="Attributes")
    instructions: list[_Request] = []
    query: str | None = None
    category: str | None = None
    product_category: str | None = None


class Catalogue:
    """A shop's index. Each look-up has its own connection, so any thread may make one."""

    def __init__(self, index: Path) -> None:
        self.index = index

    @classmethod
    def of(cls, source: Path) -> "Catalogue":
        """The shop in a folder, or in a product file with the instruction files beside it."""
        products = _product_file(source)
        own = products.with_name(products.name.replace("items_shuffle", "items_ins_v2"))
        beside = sorted(products.parent.glob("items_ins*.json"))
        attributes = [own] if own in beside else beside
        human = sorted(products.parent.glob("items_human_ins*.json"))
        name = digest(_VERSION, [fingerprint(file) for file in (products, *attributes, *human)])
        index = (cache_dir() / "shops" / f"{name}.sqlite").resolve()
        if not index.exists():
            try:
                with replacing(index) as scratch, closing(sqlite3.connect(scratch)) as database:
                    _fill(database, _read_products(products, attributes, human))
            except sqlite3.Error as error:
                raise KurabeError(f"{products}: cannot index it in {index}: {error}") from error
        return cls(index)

    def goals(self) -> list[Goal]:
        return self._select(Goal, "SELECT goal FROM goals ORDER BY rowid")

    def product(self, asin: str) -> Product:
        return self._select(Product, "SELECT product FROM products WHERE asin = ?", asin)[0]

    def search(self, query: str) -> list[Product]:
        """The products that best match any of a query's words, by BM25."""
        terms = list(dict.fromkeys(re.findall(r"[^\W_]+", fold(query))))[:_MOST_TERMS]
        if not terms:
            return []
        return self._select(
            Product,
            "SELECT product FROM products JOIN (SELECT rowid, rank FROM words WHERE words MATCH ?"
            f" ORDER BY rank, rowid LIMIT {MOST_RESULTS}) AS hits ON hits.rowid = id"
            " ORDER BY hits.rank, id",
            " OR ".join(f'"{term}"' for term in terms),
        )

    def _select(self, kind: type[T], query: str, *values: str) -> list[T]:
        address = f"{self.index.as_uri()}?mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                rows = database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise KurabeError(f"{self.index}: {error}. Delete it to index afresh.") from error
        return [msgspec.json.decode(row[0], type=kind) for row in rows]


def _product_file(source: Path) -> Path:
    if source.is_file():
        return source
    found = [file for pattern in _PRODUCT_FILES for file in sorted(source.glob(pattern))]
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise KurabeError(f"{source}: it has several product files ({names}). Name the one to use.")
    if not found:
        raise KurabeError(
            f"{source}: webshop needs a folder with items_shuffle*.json or products*.json in it."
        )
    return found[0]


def _fill(database: sqlite3.Connection, products: Iterator[tuple[Product, list[Goal]]]) -> None:
    database.executescript(_SCHEMA)
    for product, goals in products:
        row = (product.asin, msgspec.json.encode(product))
        added = database.execute("INSERT OR IGNORE INTO products VALUES (NULL, ?, ?)", row)
        if added.rowcount:
            values = (value for values in product.options.values() for value in values)
            text = " ".join([product.title, product.description, *product.bullets[:1], *values])
            database.execute(
                "INSERT INTO words (rowid, text) VALUES (?, ?)", (added.lastrowid, fold(text))
            )
            rows = [(msgspec.json.encode(goal),) for goal in goals]
            database.executemany("INSERT INTO goals VALUES (?)", rows)
    database.commit()


def _read_products(
    products: Path, attributes: list[Path], human: list[Path]
) -> Iterator[tuple[Product, list[Goal]]]:
    templates, requests = _by_asin(attributes, _Request), _by_asin(human, list[_Request])
    for row in open_table(str(products)):
        try:
            listing = msgspec.convert(row.values, _Listing, strict=False)
        except msgspec.ValidationError as error:
            raise KurabeError(f"{row.place}: this is not a WebShop product: {error}.") from None
        if listing.asin != "nan":
            template = templates.get(listing.asin, _Request())
            product = _product(listing, template.attributes or listing.attributes)
            written = requests.get(listing.asin, listing.instructions)
            yield product, list(_goals(product, written, template))


def _by_asin(paths: list[Path], kind: Any) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for path in paths:
        try:
            entries |= msgspec.json.decode(read_text(path), type=dict[str, kind])
        except (msgspec.DecodeError, RecursionError) as error:
            raise KurabeError(f"{path}: these are not WebShop instructions: {error}.") from None
    return entries


def _product(listing: _Listing, attributes: list[str]) -> Product:
    options = listing.options
    if isinstance(listing.customization_options, dict):
        options = {
            name: [choice.value.replace("/", " | ") for choice in choices or ()]
            for name, choices in listing.customization_options.items()
        }
    tidy = {
        normalise(name): tuple(dict.fromkeys(filter(None, map(normalise, values))))
        for name, values in options.items()
    }
    bullets = listing.small_description or ()
    return Product(
        listing.asin,
        " ".join(listing.name.split()),
        _price(listing.pricing),
        listing.full_description or "",
        (bullets,) if isinstance(bullets, str) else tuple(bullets),
        tuple(attributes),
        {name: values for name, values in tidy.items() if values},
        normalise(listing.query or ""),
        tuple(filter(None, map(str.strip, (listing.product_category or "").split("›")))),
        listing.category or "",
    )


def _price(pricing: str | float | list[float] | None) -> float:
    """The middle of a range such as "$8.99 - $12.99"."""
    if isinstance(pricing, str):
        pricing = [float(n) for n in re.findall(r"\d{1,9}(?:\.\d+)?", pricing.replace(",", ""))]
    ends = pricing[:2] if isinstance(pricing, list) else [pricing] if pricing else []
    return round(sum(ends) / len(ends), 2) if ends else _DEFAULT_PRICE


def _goals(product: Product, written: list[_Request], template: _Request) -> Iterator[Goal]:
    """People's requests, then the template's. Options and price limits are seeded by the id."""
    for number, request in enumerate([*written, template], 1):
        if not (request.instruction and request.instruction_attributes):
            continue
        by_person = request is not template
        name = f"{product.asin}-{number if by_person else 'template'}"
        rng = Random(seed_from(name))
        text, options = request.instruction.strip(". "), request.instruction_options
        if not by_person and product.options:
            chosen = {key: rng.choice(values) for key, values in sorted(product.options.items())}
            text += " with " + ", and ".join(f"{key}: {value}" for key, value in chosen.items())
            options = list(chosen.values())
        limit: float | None = 10.0 * (product.price // 10 + rng.randint(2, 4))
        if limit and limit <= _HIGHEST_PRICE_LIMIT:
            text += f", and price lower than {limit:.2f} dollars"
        else:
            limit = None
        wanted = tuple(request.instruction_attributes), tuple(options)
        yield Goal(name, product.asin, text, *wanted, limit, product.department, by_person)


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
