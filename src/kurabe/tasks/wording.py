"""The words of the built-in prompts, which are kept in `prompts/*.toml`."""

from functools import cache
from pathlib import Path
from typing import Any

from kurabe.core.case import Language


@cache
def wording(name: str, language: Language) -> dict[str, Any]:
    """One language's table of `prompts/NAME.toml`, read when a prompt first needs it."""
    import tomllib

    with (Path(__file__).parent / "prompts" / f"{name}.toml").open("rb") as file:
        table: dict[str, Any] = tomllib.load(file)[language]
    return table
