"""Tokenising prompts, and the bytes that each token stands for."""

import re
import secrets
from functools import cached_property

import msgspec
from tokenizers import AddedToken, Tokenizer

from kurabe.core.text import encodable

_MARK = "\udc00"
"""A lone surrogate, which no encodable text holds."""
_UNGUESSABLE = secrets.token_hex(8)
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
"""Byte-level tokenizers spell each unprintable byte as a letter from U+0100 on."""
_FALLBACK_BYTE = re.compile("<0x([0-9A-F]{2})>")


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


def token_bytes(tokenizer: Tokenizer, size: int) -> list[bytes]:
    """Each token's bytes, by id. Special tokens and unused ids have none."""
    decoder = msgspec.json.decode(tokenizer.to_str(), type=dict[str, msgspec.Raw])["decoder"]
    byte_level = b'"ByteLevel"' in bytes(decoder)
    added = tokenizer.get_added_tokens_decoder()
    table = [b""] * size
    for piece, token in tokenizer.get_vocab().items():
        if token >= size:
            continue
        if token in added:
            table[token] = b"" if added[token].special else piece.encode()
        elif byte_level:
            table[token] = bytes(_BYTE_OF[letter] for letter in piece if letter in _BYTE_OF)
        elif found := _FALLBACK_BYTE.fullmatch(piece):
            table[token] = bytes.fromhex(found[1])
        else:
            table[token] = piece.replace("▁", " ").encode()
    return table
