"""What is known of hosted services, their errors and their models, from services.toml."""

import re
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, UnsetType

Finish = Literal["stop", "length", "refusal"]
Reason = str | UnsetType | None
"""Why generation ended, as the server wrote it. UNSET when the reply has no such field."""


class Provider(Struct, frozen=True):
    """A hosted service."""

    domains: tuple[str, ...]
    key_variables: tuple[str, ...]
    openai_path: str = ""


class _Tables(Struct, frozen=True):
    providers: dict[str, Provider]
    phrases: dict[str, list[str]]
    implied_statuses: dict[str, int]
    parameter_names: dict[str, list[str]]
    optional_parameters: dict[str, str]
    essential_parameters: dict[str, str]
    finish_reasons: dict[Finish, set[str]]
    reasoning_tokens: dict[str, int]
    own_fields: dict[str, str]
    unenforced_keywords: tuple[str, ...]


SERVICES = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Tables)


def provider_at(host: str) -> str | None:
    """The id of the service that a host belongs to."""
    dotted = f".{host.rstrip('.')}"
    for name, provider in SERVICES.providers.items():
        if any(dotted.endswith(f".{domain}") for domain in provider.domains):
            return name
    return None


def says(kind: str, text: str) -> bool:
    """Whether lower-case text holds any of the phrases of this kind."""
    return any(re.search(phrase, text) for phrase in SERVICES.phrases[kind])


def finish_of(reason: Reason) -> Finish | None:
    """What a server's finish reason means; None if it is missing, a failure or unknown."""
    word = (reason or "").partition(":")[0].strip().lower()
    return next((end for end, words in SERVICES.finish_reasons.items() if word in words), None)


def thinking_tokens(model: str, options: dict[str, Any]) -> int:
    """The tokens to allow for reasoning, by the user's options or else the model's name."""
    usual = SERVICES.reasoning_tokens["medium"]
    match options:
        case {"thinking": {"budget_tokens": int(budget)}} | {
            "reasoning": {"max_tokens": int(budget)}
        }:
            return max(budget, 0)
        case (
            {"think": False}
            | {"thinking": {"type": "disabled"}}
            | {"reasoning": {"enabled": False}}
            | {"chat_template_kwargs": {"enable_thinking": False}}
        ):
            return 0
        case (
            {"reasoning_effort": str(effort)}
            | {"reasoning": {"effort": str(effort)}}
            | {"think": str(effort)}
        ):
            return SERVICES.reasoning_tokens.get(effort, usual)
        case (
            {"think": True}
            | {"thinking": dict()}
            | {"reasoning": dict()}
            | {"chat_template_kwargs": {"enable_thinking": True}}
        ):
            return usual
    name = model.lower()
    return usual if says("reasoning_model", name) and not says("plain_variant", name) else 0
