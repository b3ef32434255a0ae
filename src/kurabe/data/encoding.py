"""Reading text in whichever encoding it was saved."""

import codecs
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import filterfalse, islice
from pathlib import Path
from typing import TextIO

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.text import shorten
from kurabe.data import limits
from kurabe.data.local import File, local_file

# UTF-32's byte-order mark starts with UTF-16's, so it comes first.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_LEGACY = {"cp932": "Shift-JIS", "euc_jp": "EUC-JP", "cp1252": "Windows-1252"}
_ALIASES = {"shift_jis": "cp932", "utf-16": "utf-16-le", "utf-8-sig": "utf-8"}
_MESS_THRESHOLD = 1.5  # charset-normalizer's default of 0.2 rejects ordinary Japanese prose.
_HEAD = 65_536


class TextFile(Struct, frozen=True):
    """A file whose encoding is known."""

    file: File
    encoding: str
    mark: bytes = b""
    """Its byte-order mark, which is not read as text."""
    guess: str = ""
    """If the encoding was detected, a sentence that names it and shows a sample."""
    fenced: bool = False
    """It was pasted with the Markdown fence around it, which is read as blank lines."""

    @property
    def name(self) -> str:
        return self.file.name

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
        with TextIOWrapper(self.file.path.open("rb"), self.encoding, newline=newline) as stream:
            stream.buffer.seek(len(self.mark))
            yield StringIO(_unfenced(stream.read()), newline) if self.fenced else stream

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
    with text.open() as stream:
        return stream.read()


def text_file(file: File, encoding: str | None = None) -> TextFile:
    """Settle a file's encoding, and check that all of it decodes.

    A file with a byte-order mark, or in valid UTF-8, is read as such, so that one `encoding` can
    be given for all the files of a run. Any other is read in `encoding`, else in the one detected.
    """
    encoding = encoding and _codec(encoding)
    head = file.head(_HEAD)
    for name in _UNICODE:
        if head.startswith(mark := "\ufeff".encode(name)):
            return _checked(TextFile(file, name, mark))
    zeros = head.count(0) / max(len(head), 1)
    # English in UTF-16 is valid UTF-8 too, as is everything in ISO-2022.
    other = zeros > 0.2 or (encoding or "").startswith("iso2022")
    if not other and _undecodable_line(file, "utf-8") is None:
        return TextFile(file, "utf-8")
    return _checked(TextFile(file, encoding) if encoding else _detected(file, wide=zeros > 0.005))


def _codec(name: str) -> str:
    try:
        "".encode(name)  # Also refuses codecs that are not for text, such as `hex`.
    except (LookupError, ValueError):
        raise KurabeError(
            f"There is no encoding {name!r}. Usual ones are utf-8, {', '.join(_LEGACY)} and utf-16."
        ) from None
    name = codecs.lookup(name).name
    return _ALIASES.get(name, name)


def _detected(file: File, *, wide: bool) -> TextFile:
    """Ask charset-normalizer. Plain ASCII lines would dilute its sample, and are left out."""
    from charset_normalizer import from_bytes

    with file.path.open("rb") as stream:
        lines = filterfalse(bytes.isascii, iter(partial(stream.readline, 16 * _HEAD), b""))
        sample = file.head(_HEAD) if wide else b"".join(islice(lines, 100))
    best = from_bytes(
        sample,
        threshold=_MESS_THRESHOLD,
        cp_isolation=list(_UNICODE if wide else _LEGACY),
        preemptive_behaviour=False,
    ).best()
    if best is None and wide:
        raise KurabeError(f"{file.name}: this is not a text file. If it is, give --encoding.")
    if best is None or best.encoding == "utf_8" or (not wide and _is_damaged_utf8(sample)):
        return TextFile(file, "utf-8")  # `_checked` then names the first bad line.
    name = codecs.lookup(best.encoding).name
    example = re.search(r"[^\n]{0,12}[^\0-\x7f][^\r\n]{0,24}", str(best)) or [str(best)]
    guess = (
        f"{file.name} is not UTF-8, and was read as {_LEGACY.get(name, name.upper())}, which gives "
        f"{shorten(example[0], 40)!r}."
    )
    return TextFile(file, name, guess=guess)


def _is_damaged_utf8(sample: bytes) -> bool:
    """Whether most of the bytes outside ASCII are UTF-8, which any other reading would garble."""
    plain = len(sample.decode("ascii", "ignore"))
    return len(sample.decode(errors="ignore").encode()) - plain > 2 * (len(sample) - plain) / 3


def _checked(text: TextFile) -> TextFile:
    if line := _undecodable_line(text.file, text.encoding):
        raise KurabeError(
            f"{text.place(line)}: these bytes are not "
            f"{_LEGACY.get(text.encoding, text.encoding.upper())} text. The file is damaged, or in "
            "another encoding. Save it as UTF-8, or name its encoding with --encoding."
        )
    return text


def _undecodable_line(file: File, encoding: str) -> int | None:
    """The number of the first line that does not decode."""
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    with file.path.open("rb") as stream:
        try:
            while chunk := stream.read(16 * _HEAD):
                line += decoder.decode(chunk).count("\n")
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return line + error.object[: error.start].decode(encoding, "ignore").count("\n")
        except UnicodeError:
            return line
    return None


def _unfenced(text: str) -> str:
    return re.sub("```.*", "", text, count=1).rstrip().removesuffix("```")
