"""The checks on an attempt's tool calls: `must_call`, `must_not_call` and `calls_in_order`."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from kurabe.core.errors import suggest
from kurabe.core.text import as_text, fold, shorten
from kurabe.scoring.base import ScoringError
from kurabe.scoring.reply import json_difference

Call = dict[str, Any]
CALL_CHECKS = frozenset(("must_call", "must_not_call", "calls_in_order"))
ANY_TOOL = "*"
MOST_WANTED = 100
_KEYS = ("name", "args")
_NAME = re.compile(r"[^\s,;、，()\[\]{}*]+(?: [^\s,;、，()\[\]{}*]+)*|\*")
_MOST_SHOWN = 6


def wanted_calls(value: Any) -> list[Call]:
    """A check's calls, each as its `name` and any `args`. A bad one raises `ValueError`."""
    items = value if isinstance(value, list) else [value]
    if isinstance(value, str) and not re.search("[({]", value):  # A list typed in a cell.
        items = [name.strip(" '\"") for name in re.split("[,;、，\n]", value.strip("[] \n"))]
    for spaced in (item for item in items if isinstance(item, str) and len(item.split()) > 1):
        raise ValueError(
            f"has {shorten(spaced, 80)!r}. Write a list of names, or {{name: NAME, args: {{...}}}}"
            " for arguments or a name with a space."
        )
    if len(items) > MOST_WANTED:
        raise ValueError(f"lists {len(items):,} calls, and may list {MOST_WANTED}.")
    return [_wanted(item if isinstance(item, dict) else {"name": item}) for item in items]


def _wanted(call: Call) -> Call:
    form = "Write a list of names, or of {name: NAME, args: {ARGUMENT: VALUE}}."
    for key in (key for key in call if key not in _KEYS):
        hint = suggest(str(key), _KEYS)
        raise ValueError(f"has the key {key!r}. {hint if hint.endswith('?') else form}")
    name, args = call.get("name"), call.get("args")
    if not (isinstance(name, str) and _NAME.fullmatch(name := name.strip())):
        raise ValueError(f"has {shorten(repr(name), 80)}, which is not one tool's name. {form}")
    if not isinstance(args, dict | None):
        raise ValueError(f"has `args` that are not a mapping. {form}")
    try:
        return {"name": name} | ({"args": msgspec.json.decode(as_text(args))} if args else {})
    except TypeError as error:
        raise ValueError(f"has `args` that are not JSON data: {error}.") from None


def unworkable(checks: dict[str, Any]) -> str | None:
    """Why some call checks, in their standard form, could never fail or never pass."""
    wanted = checks.get("must_call", ())
    if checks.get("calls_in_order") and not wanted:
        return "calls_in_order is about the calls of a must_call beside it, and there is none"
    for call in wanted:
        if any(_matches(each, call) for each in checks.get("must_not_call", ())):
            return (
                f"no reply can pass, because must_not_call forbids {show_call(call)} of must_call"
            )
    return None


def call_failures(checks: dict[str, Any], made: Sequence[Call] | None) -> list[str]:
    """How an attempt's calls miss some checks. `made` is None if they were not reported."""
    wanted, forbidden = checks.get("must_call", []), checks.get("must_not_call", [])
    if made is None and wanted:
        return [f"does not call {show_call(wanted[0])}: no tool calls were reported"]
    if made is None and forbidden:
        raise ScoringError(unreported("must_not_call", "tool_calls"))
    made = made or ()
    failures = [
        f"calls the forbidden {show_call(call)}"
        for call in made
        if any(_matches(each, call) for each in forbidden)
    ][:_MOST_SHOWN]
    ran = [call for call in made if "rejected" not in call]
    for call in _unmatched(wanted, ran):
        again = " again" if any(_matches(call, each) for each in ran) else ""
        alike = [each for each in made if _matches({"name": call["name"]}, each)]
        failures.append(f"does not call {show_call(call)}{again}; it calls {_list(alike or made)}")
    if not failures and checks.get("calls_in_order") and not _in_order(wanted, ran):
        failures.append(f"calls {_list(ran)}, where the order must be {_list(wanted)}")
    return failures


def unreported(check: str, part: str) -> str:
    """Why a check cannot be applied to an arm that does not report its context or calls."""
    if part == "steps":
        return f"{check} needs `steps`, which replies that were made elsewhere do not have"
    return (
        f"{check} needs `{part}`, which this reply did not report. A function returns"
        f" kurabe.Output(answer, {part}=[...]), with an empty list for none; for an endpoint,"
        f" give --model-option {part}=PATH"
    )


def show_call(call: Call, limit: int = 160) -> str:
    """A call as `refund(order_id="123")`."""
    given = (f"{k}={msgspec.json.encode(v).decode()}" for k, v in call.get("args", {}).items())
    text = f"{call['name']}({', '.join(given)})" if call.get("args") else call["name"]
    return shorten(text, limit) + " (rejected)" * ("rejected" in call)


def _list(calls: Sequence[Call]) -> str:
    more = f" and {len(calls) - _MOST_SHOWN:,} more" if len(calls) > _MOST_SHOWN else ""
    return ", ".join(map(show_call, calls[:_MOST_SHOWN])) + more if calls else "nothing"


def _matches(wanted: Call, call: Call) -> bool:
    if wanted["name"] != ANY_TOOL and fold(wanted["name"]) != fold(call["name"]):
        return False
    given = call.get("args", {})
    return all(
        k in given and not json_difference(v, given[k]) for k, v in wanted.get("args", {}).items()
    )


def _unmatched(wanted: Sequence[Call], made: Sequence[Call]) -> list[Call]:
    """The wanted calls that are left when as many as possible each have a call of their own."""
    fits = [[n for n, call in enumerate(made) if _matches(each, call)] for each in wanted]
    owner: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for number in fits[index]:
            if number not in tried:
                tried.add(number)
                if number not in owner or place(owner[number], tried):
                    owner[number] = index
                    return True
        return False

    return [each for index, each in enumerate(wanted) if not place(index, set())]


def _in_order(wanted: Sequence[Call], made: Sequence[Call]) -> bool:
    left = iter(made)
    return all(any(_matches(each, call) for call in left) for each in wanted)
