"""Seeded perturbations for robustness tests. They change an input's form, not its meaning."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random

from kurabe.core.case import Fields
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import is_japanese, seed_from
from kurabe.data.columns import CHOICES, CONTEXTS, INPUTS, find

_EMOJI = "📎📌📝📄📁🔹🔸💬📍🔖"
_HOSTS = ("example.com", "www.example.org", "example.net")

_TYPO_SHARE = 0.1
_WORD = re.compile(r"""(?<![^\s(\["“‘'])[A-Za-z][a-z]{4,}(?=[.,;:!?)\]"”]*(?:\s|$))""")
_KANA_WORD = re.compile("(?<![ァ-ー])[ァ-ヴ][ァ-ヴー]{3,}|[ぁ-ん]{3,}")
_OPTION = re.compile(r"^[ \t]*[(（]?[A-Za-zＡ-Ｚア-オ][)）.．:：]", re.MULTILINE)
_QUOTED = re.compile(r'"[^"\n]{1,200}"|“[^”\n]{1,200}”|`[^`\n]+`|「[^」\n]{1,200}」')


@cache
def _lists(japanese: bool) -> dict[str, list[str]]:
    """One language's table of noise.toml."""
    import tomllib

    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return dict(tables["ja" if japanese else "en"])


def _header(text: str, rng: Random) -> str:
    return rng.choice(_lists(is_japanese(text))["headers"]) + f"\n{text}"


def _emoji(text: str, rng: Random) -> str:
    gap = "" if is_japanese(text) else " "
    emoji = "".join(rng.sample(_EMOJI, rng.randint(2, 3)))
    return _followed_by(f"{emoji[0]}{gap}{text}", emoji[1:], gap)


def _url(text: str, rng: Random) -> str:
    # Consonants only: the path must spell no word and hold no number.
    path = "".join(rng.choices("bcdfghjklmnpqrstvwxz", k=8))
    return _followed_by(text, f"https://{rng.choice(_HOSTS)}/{path}", " ")


def _followed_by(text: str, addition: str, gap: str) -> str:
    """Append to a text; after a blank line if it has several, as the last may be an option."""
    return f"{text}\n\n{addition}" if "\n" in text else f"{text}{gap}{addition}"


def _quotes(text: str, rng: Random) -> str:
    marks = rng.choice(_lists(is_japanese(text))["quotes"])
    return _followed_by(marks[0] + text, marks[1], "")


def _typos(text: str, rng: Random) -> str:
    """Misspell about one eligible word in ten, and at least one."""
    end = option.start() if (option := _OPTION.search(text, 1)) else len(text)
    # What a question quotes is often what it asks about, letter by letter.
    quoted = {
        index
        for found in _QUOTED.finditer(text, 0, end)
        if len(found[0]) * 4 < len(text) * 3
        for index in range(*found.span())
    }
    japanese = is_japanese(text)
    spared = re.compile("|".join(_lists(japanese)["spared"]), re.IGNORECASE)
    if japanese:
        words = [word for word in _KANA_WORD.finditer(text, 0, end) if not spared.search(word[0])]
    else:
        words = [word for word in _WORD.finditer(text, 0, end) if not spared.fullmatch(word[0])]
    words = [word for word in words if word.start() not in quoted and not _is_name(word)]
    pieces = list(text)
    for word in rng.sample(words, min(len(words), max(1, round(len(words) * _TYPO_SHARE)))):
        _misspell(pieces, rng.randrange(word.start() + 1, word.end() - 1), word.end(), rng)
    return "".join(pieces)


def _is_name(word: re.Match[str]) -> bool:
    before = word.string[max(0, word.start() - 3) : word.start()].rstrip(" ")
    return word[0][0].isupper() and before[-1:] not in ("", ".", "!", "?", "\n")


def _misspell(pieces: list[str], at: int, end: int, rng: Random) -> None:
    """Double or swap inner letters. Dropping or replacing one would often make another word."""
    letter, following = pieces[at : at + 2]
    double = rng.random() < 0.5
    if not double and "ァ" <= letter <= "ヴ":
        pieces[at] = chr(ord(letter) - ord("ァ") + ord("ぁ"))  # Left unconverted while typing.
    elif not double and letter.isascii() and letter != following and at + 2 < end:
        pieces[at : at + 2] = following, letter
    else:
        pieces[at] = letter * 2


_NOISES: dict[str, Callable[[str, Random], str]] = {
    "header": _header,
    "emoji": _emoji,
    "url": _url,
    "quotes": _quotes,
    "typos": _typos,
}
NOISE_KINDS = tuple(_NOISES)


def add_noise(fields: Fields, kind: str, seed: int) -> Fields:
    """A copy of an input with noise in its main text. Context and choices are left as they are.

    The same input, kind and seed always give the same result.
    """
    if kind not in _NOISES:
        raise KurabeError(f"There is no noise {kind!r}. {suggest(kind, NOISE_KINDS)}")
    texts = [name for name, value in fields.items() if isinstance(value, str) and value.strip()]
    texts = [name for name in texts if not find([name], CHOICES)]
    if not texts:
        return dict(fields)
    asked = [name for name in texts if not find([name], CONTEXTS)] or texts
    name = next(iter(find(asked, INPUTS)), max(asked, key=lambda name: len(fields[name])))
    rng = Random(seed_from(seed, kind, fields[name]))
    return fields | {name: _NOISES[kind](fields[name], rng)}
