"""JSON records as pairs of field and value: comparing them, and voting on them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from random import Random
from typing import Any

from kurabe.core.text import as_text, normalise
from kurabe.data.cells import is_empty
from kurabe.scoring.items import Item
from kurabe.tasks.items import majority_items

_TYPE_KEYS = ("type", "label", "entity_type")


def pairs(record: dict[str, Any], path: str = "") -> Iterator[Item]:
    """Each field that has a value. A list gives a pair for each item, which counts as a whole."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from pairs(value, f"{path}{name}.")
            continue
        for item in value if isinstance(value, list) else [value]:
            if (key := value_key(item)) is not None:
                yield Item(path + name + _entity_type(item), key, as_text(item))


def value_key(value: Any, *, ordered: bool = True) -> Hashable:
    """Equal for values that are the same, and None for one that says nothing.

    A field's list is in any order, but a list directly inside one is a tuple, such as a span.
    """
    if is_empty(value):
        return None
    if isinstance(value, dict):
        keys = ((name, value_key(each, ordered=False)) for name, each in value.items())
        return frozenset(pair for pair in keys if pair[1] is not None) or None
    if isinstance(value, list):
        items = tuple(map(value_key, value))
        bag = frozenset(Counter(key for key in items if key is not None).items())
        return items if ordered else bag or None
    if isinstance(value, float):
        return format(Decimal(repr(value + 0.0)).normalize(), "f")
    return normalise(as_text(value))


def vote_by_field(records: Sequence[Any], rng: Random) -> tuple[Any, int]:
    """Each field's commonest value, and the votes on the closest decision.

    Leaving a field out is a vote too. A list keeps the items that most records have.
    """
    given = [value for value in records if not is_empty(value)]
    if given and all(isinstance(value, dict) for value in given):
        names = dict.fromkeys(name for value in given for name in value)
        objects = [value if isinstance(value, dict) else {} for value in records]
        fields = {name: vote_by_field([each.get(name) for each in objects], rng) for name in names}
        # A field that lost is null only where some record wrote it so.
        kept = {
            name: value
            for name, (value, _) in fields.items()
            if value is not None or any(each.get(name, "") is None for each in given)
        }
        return kept, min(votes for _, votes in fields.values())
    if any(isinstance(value, list) for value in records):
        lists = [v if isinstance(v, list) else [] if is_empty(v) else [v] for v in records]
        return majority_items(lists, value_key, rng)
    keys = list(map(value_key, records))
    counts = Counter(keys)
    most = max(counts.values())
    return records[keys.index(rng.choice([k for k, n in counts.items() if n == most]))], most


def _entity_type(item: Any) -> str:
    """What sets a list's item apart in the scores by field, if it names its own type."""
    types = (item.get(key) for key in _TYPE_KEYS) if isinstance(item, dict) else ()
    return next((f" ({normalise(each)})" for each in types if isinstance(each, str)), "")
