"""WebShop's product and instruction files, indexed once with SQLite's FTS5."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.files import cache_dir, replacing
from kurabe.core.text import digest, fold, normalise, seed_from
from kurabe.data.encoding import read_text
from kurabe.data.tables import open_table
from kurabe.environments.documents import fingerprint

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
