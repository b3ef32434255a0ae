"""Reading keys, and keeping them out of everything that is stored or shown."""

import os
import re
from io import StringIO
from pathlib import Path

from kurabe.core.errors import KurabeError

_SHORTEST = 8  # Placeholders such as "EMPTY" or "x" are not secrets, and occur in ordinary text.
_IN_TEXT = re.compile(
    r"""://[^/\s:@"]*:([^/\s@"]+)@"""
    r"""|(?:api[-_]?key|access[-_]?token|secret|password|authorization)"?[=:]\s?"?([^&"]+)""",
    re.IGNORECASE,
)
_NAMES_A_KEY = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_known: set[str] = set()
_from_env_file: dict[str, str] = {}


def secret(value: str) -> str:
    """Mark a value as a key, so that `scrub` removes it from now on."""
    if len(value) >= _SHORTEST:
        _known.add(value)
    return value


def key_from(*variables: str) -> str | None:
    """The first of these environment variables that is set, marked as a key."""
    for variable in variables:
        if value := os.environ.get(variable, "").strip():
            # A word such as "anything" is a placeholder, which replies may well contain.
            return value if re.fullmatch("[a-z]{1,11}", value) else secret(value)
    return None


def with_variables(text: str, where: str) -> str:
    """The text with each `${NAME}` filled from the environment. The values are marked as keys."""

    def value(found: re.Match[str]) -> str:
        if (key := key_from(found[1])) is None:
            raise KurabeError(
                f"{where} needs the environment variable {found[1]}, which is not set."
            )
        return key

    return _VARIABLE.sub(value, text)


def load_env_file() -> None:
    """Set the variables of `.env` in the working folder. Those set in another way are left."""
    while _from_env_file:  # The file may have been edited since it was last read.
        name, earlier = _from_env_file.popitem()
        if os.environ.get(name) == earlier:
            del os.environ[name]
    if not Path(".env").is_file():
        return
    from dotenv import dotenv_values

    try:
        text = Path(".env").read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise KurabeError(f".env: cannot read it: {error.strerror}.") from None
    for name, value in dotenv_values(stream=StringIO(text.replace("\0", ""))).items():
        # A store that moved unasked would have every call paid for again.
        if value is not None and name not in os.environ and name != "KURABE_STORE":
            os.environ[name] = _from_env_file[name] = value
            if _NAMES_A_KEY.search(name):
                key_from(name)


def find_keys(text: str) -> None:
    """Mark the passwords in a text's URLs, and the values that it gives as keys."""
    for found in _IN_TEXT.finditer(text):
        if not _VARIABLE.search(value := found[1] or found[2]):  # That only says where a key is.
            secret(value)


def without_keys(text: str) -> str:
    """Scrubbed text whose URLs are valid again, having no login at all."""
    text = re.sub(r"(?<=//)[^/\s@\"]*\[key\]@", "", text)
    return re.sub(r"(?<=[?&])[\w.-]+=\[key\]&?", "", text)


def scrub(text: str) -> str:
    """The text with every known key replaced. Services echo keys in their error messages."""
    for value in _known:
        text = text.replace(value, "//[key]@" if value.startswith("//") else "[key]")
    return text
