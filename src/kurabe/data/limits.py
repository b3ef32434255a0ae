"""Limits on the size and nesting of data files, and the errors that state them."""

from typing import Any

from kurabe.core.errors import KurabeError

ROW_CHARS = 16_000_000
DEPTH = 64
COLUMNS = 10_000
YAML_BYTES = 32_000_000
DOCUMENT_BYTES = 256_000_000
"""For what is read whole: a template, or JSON that is one object."""
UNPACKED_BYTES = 4_000_000_000
"""For a pipe or a gzip file."""


def too_long(place: str) -> KurabeError:
    return KurabeError(f"{place}: this row is longer than the limit of {ROW_CHARS:,} characters.")


def too_deep(place: str) -> KurabeError:
    return KurabeError(f"{place}: values are nested deeper than the limit of {DEPTH} levels.")


def too_wide(place: str) -> KurabeError:
    return KurabeError(f"{place}: there are more than {COLUMNS:,} columns.")


def too_large(name: str, limit: int, kind: str) -> KurabeError:
    return KurabeError(
        f"{name}: it is larger than the limit of {limit // 1_000_000:,} MB for {kind}. "
        "JSONL and CSV files may have any size."
    )


def check_depth(value: Any, place: str) -> None:
    """Refuse a value that is nested past the limit."""
    level = [value]
    for _ in range(DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise too_deep(place)
