"""Reading text in whichever encoding it was saved."""

import codecs
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.text import shorten
from kurabe.data import limits
from kurabe.data.local import File, local_file

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_UNICODE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_LEGACY = {"cp932": "Shift-JIS", "euc_jp": "EUC-JP", "cp1252": "Windows-1252"}
_ALIASES = {"shift_jis": "cp932", "utf-16": "utf-16-le"}
_WORD = re.compile(rb"[\x40-\xff]+")  # No byte of a multibyte character is below 0x40.
_HEAD = 65_536


class TextFile(Struct, frozen=True):
    """A file whose encoding is known."""

    file: File
    encoding: str = "utf-8-sig"
    guess: str = ""
    """If the encoding was detected, a sentence that names it and shows a sample."""
    fenced: bool = False
    """It was pasted with the Markdown fence around it, which is read as blank lines."""

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def has_utf8_mark(self) -> bool:
        return self.file.head(3) == codecs.BOM_UTF8

    @property
    def notes(self) -> tuple[str, ...]:
        advice = "If that is garbled, name the encoding with --encoding."
        return (f"{self.guess} {advice}",) if self.guess else ()

    def log_guess(self) -> None:
        """Warn of a detected encoding, for a file whose notes do not reach a run's warnings."""
        if self.guess:
            logging.getLogger(__name__).warning(
                "%s If that is garbled, save it as UTF-8.", self.guess
            )

    def place(self, line: int) -> str:
        return f"{self.name}, line {line}"

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        self.file.check_unchanged()
        with self.file.path.open(encoding=self.encoding, newline=newline) as stream:
            yield StringIO(_unfenced(stream.read()), newline) if self.fenced else stream

    def read(self, newline: str | None = None) -> str:
        with self.open(newline) as stream:
            return stream.read()

    def head(self, chars: int = _HEAD) -> str:
        with self.open() as stream:
            return stream.read(chars)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        """Each line with its end. Only CR and LF end one: never U+0085 or U+2028."""
        limit = limits.ROW_CHARS
        with self.open(newline) as stream:
            for number, line in enumerate(iter(partial(stream.readline, limit + 1), ""), 1):
                if len(line) > limit:
                    raise limits.too_long(self.place(number))
                yield line


def read_text(path: Path, encoding: str | None = None) -> str:
    """A whole text file, without its byte-order mark and with LF line ends."""
    file = local_file(path)
    if file.size > limits.DOCUMENT_BYTES:
        raise limits.too_large(file.name, limits.DOCUMENT_BYTES, "a file that is read whole")
    text = text_file(file, encoding)
    text.log_guess()
    return text.read()


def text_file(file: File, encoding: str | None = None) -> TextFile:
    """Settle a file's encoding, and check that all of it decodes.

    Valid UTF-8, and UTF-16 or UTF-32 with a byte-order mark, are read as such, so that one
    `encoding` can be given for all the files of a run.
    """
    encoding = encoding and _codec(encoding)
    # English in UTF-16, and everything in ISO-2022, would pass as UTF-8.
    lookalike = b"\0" in file.head(2) or (encoding or "").startswith("iso2022")
    text = TextFile(file)
    if not lookalike and _undecodable_line(text) is None:
        return text
    match = _best_match(file)
    if match and match.bom and match.encoding in _UNICODE:
        text = TextFile(file, match.encoding)
    elif encoding:
        text = TextFile(file, encoding)
    elif match and match.encoding != "utf_8" and not text.has_utf8_mark:
        example = shorten(str(match).strip(), 40)
        guess = f"{file.name} is not UTF-8, and was read as {_name(match.encoding)}, which gives"
        text = TextFile(file, match.encoding, f"{guess} {example!r}.")
    if line := _undecodable_line(text):
        raise KurabeError(
            f"{text.place(line)}: these bytes are not {_name(text.encoding)} text. The file is "
            "damaged, is not a text file, or is in another encoding. Save it as UTF-8, or name its "
            "encoding with --encoding."
        )
    return text


def _name(encoding: str) -> str:
    return _LEGACY.get(encoding) or encoding.removesuffix("-sig").replace("_", "-").upper()


def _codec(name: str) -> str:
    try:
        "".encode(name)  # Also refuses codecs that are not for text, such as `hex`.
    except (LookupError, ValueError):
        raise KurabeError(
            f"There is no encoding {name!r}. Usual ones are utf-8, {', '.join(_LEGACY)} and utf-16."
        ) from None
    name = codecs.lookup(name).name
    return _ALIASES.get(name, name)


def _best_match(file: File) -> "CharsetMatch | None":
    """Ask charset-normalizer, about the first words outside ASCII, which the rest would dilute."""
    from charset_normalizer import from_bytes

    if b"\0" in file.head(_HEAD):  # UTF-16 and UTF-32 cannot be cut into words.
        sample, encodings = file.head(limits.ROW_CHARS), _UNICODE
    else:
        with file.path.open("rb") as stream:
            lines = (line for line in stream if not line.isascii())
            words = (word for line in lines for word in _WORD.findall(line) if not word.isascii())
            sample = b" ".join(islice(words, 200)) + b" "
        encodings = ["utf_8", *_LEGACY]
    # The default threshold of 0.2 rejects ordinary Japanese prose.
    matches = from_bytes(sample, threshold=1.5, cp_isolation=encodings)
    return min(matches, key=_rank, default=None)


def _rank(match: "CharsetMatch") -> tuple[bool, bool, float, bool]:
    """Order the matches. `best()` takes any Shift-JIS that fits: it’s as it痴, and £5 as ｣5.

    Japanese words are mostly two-byte characters, or runs of half-width kana.
    """
    few_pairs = match.multi_byte_usage < 0.3
    chaos = match.chaos if re.search(rb"[\x80-\xff]{3}", match.raw) else 0
    return match.encoding != "utf_8", few_pairs, chaos, match.encoding != "cp1252"


def _undecodable_line(text: TextFile) -> int | None:
    """The number of the first line that does not decode."""
    decoder = codecs.getincrementaldecoder(text.encoding)()
    line = 1
    with text.file.path.open("rb") as stream:
        try:
            while chunk := stream.read(16 * _HEAD):
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].decode(text.encoding, "ignore").count("\n")
        except UnicodeError:
            return line
    return None


def _unfenced(text: str) -> str:
    return re.sub("```.*", "", text, count=1).rstrip().removesuffix("```")
