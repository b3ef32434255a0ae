"""Comparing, hashing and safely showing text."""

import hashlib
import re
import unicodedata
from typing import Any

import msgspec

_WIDTHS = {
    code: chr(int(parts[1], 16))
    for code in (0x3000, *range(0xFF01, 0xFFEF))
    if (parts := unicodedata.decomposition(chr(code)).split())
}
_WIDE = re.compile("[\u3000\uff01-\uffee]")
_JAPANESE = re.compile("[\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATES = re.compile("[\ud800-\udfff]")
encode_canonical = msgspec.json.Encoder(order="deterministic").encode


def fold_width(text: str) -> str:
    """Fold character width and compose marks. Unlike NFKC, this keeps `2½` and `m²`."""
    if text.isascii():
        return text
    # Translating is slow, and most text has nothing to translate.
    return unicodedata.normalize("NFC", text.translate(_WIDTHS) if _WIDE.search(text) else text)


def fold(text: str) -> str:
    """Fold letter case too: the form in which all text is compared."""
    return fold_width(text).casefold()


def normalise(text: str) -> str:
    """Fold, and make each run of white space one space: the test for "the same text"."""
    return " ".join(fold(text).split())


def is_japanese(text: str) -> bool:
    """Whether at least a fifth of the text is kana or kanji."""
    return not text.isascii() and len(_JAPANESE.findall(text)) * 5 >= len(text)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, ending in an ellipsis when some were dropped."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def excerpt(text: str, limit: int = 80) -> str:
    """The start of a text, on one line."""
    return shorten(" ".join(text[: 50 * limit].split()), limit)


def counted(number: float, noun: str) -> str:
    """A number with its noun, as "1 case" or "1,200 cases"."""
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def paragraphs(*texts: str) -> str:
    """The texts that are not empty, with a blank line between each two."""
    return "\n\n".join(text for text in texts if text)


def inert(text: str) -> str:
    """Spell out control characters, so that a terminal shows them instead of obeying them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def encodable(text: str) -> str:
    """Replace lone surrogates, which JSON escapes can carry but UTF-8 cannot."""
    return text if text.isascii() else _SURROGATES.sub("\ufffd", text)


def as_text(value: Any) -> str:
    """A field's value as a prompt or a table shows it: a string as it is, the rest as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def digest(*values: Any) -> str:
    """A stable 128-bit hash of JSON-like values, in hex. Stored data depends on it."""
    return hashlib.blake2b(encode_canonical(values), digest_size=16).hexdigest()


def seed_from(*values: Any) -> int:
    """A stable 31-bit seed, which every service accepts."""
    return int(digest(*values)[:8], 16) >> 1


def unescaped(text: str) -> str:
    r"""With `\n`, `\t` and `\\` read as a line end, a tab and a backslash."""
    escapes = {"n": "\n", "t": "\t", "\\": "\\"}
    return re.sub(r"\\([nt\\])", lambda found: escapes[found[1]], text)
