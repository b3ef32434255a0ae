"""promptfoo's tests as cases, and its assertions as checks."""

import csv
import re
from collections.abc import Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from kurabe.core.case import Fields
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, excerpt, fold, shorten
from kurabe.data.cells import is_empty
from kurabe.data.encoding import read_text
from kurabe.data.tables import open_table
from kurabe.data.yamlfile import load_yaml
from kurabe.evalsets.casefile import Row, is_input
from kurabe.evalsets.upkeep import literal, new_row
from kurabe.scoring.rules import checked, meant_check

_PHRASES = {
    "contains": "must_include_all",
    "contains-all": "must_include_all",
    "contains-any": "must_include",
    "not-contains": "must_not_include",
    "not-contains-any": "must_not_include",
}
_PATTERNS = {"regex": "(?-i:{})", "equals": r"(?-i:\A{}\Z)", "starts-with": r"(?-i:\A{})"}
_REFUSALS = {"is-refusal": "abstain", "not-is-refusal": "answer"}
_CRITERIA = ("llm-rubric", "model-graded-closedqa", "g-eval")
_FACTUALITY = ("factuality", "model-graded-factuality")
_READY = {"context-faithfulness": "faithful_to_context", "answer-relevance": "answers_question"}
_SEQUENCE = "trajectory:tool-sequence"
_TRAJECTORY = ("trajectory:tool-used", "trajectory:tool-args-match", _SEQUENCE)
_CALL_KEYS = {"tool": "name", "arguments": "args"}
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains|is|starts|llm|model|answer|context|rouge|select)[\w-]*|"
    r"(?:not-)?(?:finish|perplexity|trace|tool|similar|conversation|search)-[\w-]+|"
    r"(?:not-)?trajectory:[\w-]+|(?:not-)?"
    r"(?:equals|regex|javascript|python|fn|eval|grade|similar|factuality|cost|latency|levenshtein|"
    r"g-eval|perplexity|bleu|classifier|moderation|webhook))(?:\(([\d.]+)\))?(?::\s*(.*))?",
    re.DOTALL,
)
_PLAIN_KEYS = {"type", "value", "metric", "weight"}
_SET_KEYS = {*_PLAIN_KEYS, "assert"}
# These change what is checked, or how much of it must hold, so the rest cannot be trusted.
_ALTERING = (
    *("transform", "postprocess", "transformVars", "prefix", "suffix", "rubricPrompt"),
    *("threshold", "assertScoringFunction", "providerOutput", "config"),
)
_MOST_COMBINATIONS = 1000
_MOST_DEPTH = 8


def read_config(path: Path) -> Row | None:
    """A file's content, if it is a whole promptfoo configuration."""
    if not re.search(r"""^[\s{]*["']?(tests|scenarios)["']?\s*:|"tests":""", read_text(path), re.M):
        return None
    content = load_yaml(path)
    return content if isinstance(content, dict) else None


def is_promptfoo(entry: Row) -> bool:
    """Whether this is a promptfoo configuration, test, or row of a sheet of tests."""
    return any(
        key in ("tests", "scenarios", "vars", "assert") or _is_expected(key) for key in entry
    )


def rows_of(entries: list[Row], source: Path, notes: list[str]) -> list[Row]:
    """A row for each test. What cannot be converted is added to `notes`."""
    config = entries[0] if entries[0].keys() & {"tests", "scenarios"} else {"tests": entries}
    if config.get("scenarios"):
        notes.append(f"{source}: not carried over: scenarios.")
    default = next(_tests(config.get("defaultTest"), source, notes), {})
    rows = []
    for number, test in enumerate(_tests(config.get("tests"), source, notes), 1):
        given = _mapping(default, "vars") | _mapping(test, "vars")
        whole = (_mapping(default, "options") | _mapping(test, "options")).get(
            "disableVarExpansion"
        )
        for fields in [given] if whole else _combinations(given, source):
            name = as_text(test.get("description") or f"test {number}")
            if fields:
                rows.append(_row(name, fields, test, default, config, notes))
            else:
                notes.append(f"{name}: not carried over, as it has no inline vars to be its input.")
    if any(row.keys() & _PHRASES.values() for row in rows):
        notes.append("Phrases now match in any letter case, as promptfoo's icontains does.")
    if any("expected" in row for row in rows):
        notes.append("The variable `expected` is now the expected answer, and is checked too.")
    if any("json_schema" in row for row in rows):
        notes.append("Unlike promptfoo's is-json, json_schema accepts JSON inside a code block.")
    if any("latency" in row.get("note", "") for row in rows):
        notes.append("Latency is gated for a whole run, with --max-p95 SECONDS.")
    return rows


def _tests(given: Any, source: Path, notes: list[str], depth: int = 0) -> Iterator[Row]:
    for item in given if isinstance(given, list) else filter(None, [given]):
        path = source.parent / as_text(item).removeprefix("file://")
        if isinstance(item, dict) and "path" not in item:
            yield _from_sheet(item) if any(map(_is_expected, item)) else item
        elif depth > _MOST_DEPTH or not (isinstance(item, str) and _is_data(path)):
            notes.append(f"{source}: not carried over: the tests in {shorten(as_text(item), 80)}.")
        elif path.suffix in (".yaml", ".yml", ".json"):
            yield from _tests(load_yaml(path), path, notes, depth + 1)
        else:
            rows = (row.values for row in open_table(str(path), header=True))
            yield from (row if "vars" in row else _from_sheet(row) for row in rows)


def _is_data(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml", ".json", ".jsonl", ".csv", ".xlsx") and path.is_file()


def _is_expected(column: str) -> bool:
    return column.startswith("__expected")


def _from_sheet(row: Row) -> Row:
    assertions = []
    filled = {key: value for key, value in row.items() if not is_empty(value)}
    for cell in (as_text(filled[key]).strip() for key in filled if _is_expected(key)):
        typed = _TYPED_CELL.fullmatch(cell)
        plain = not typed or (typed[3] is None and "-" not in typed[1])
        kind, threshold, value = ("equals", None, cell) if plain or not typed else typed.groups()
        assertion = {"type": "llm-rubric" if kind == "grade" else kind, "value": value}
        assertions.append(assertion | ({"threshold": threshold} if threshold else {}))
    return {
        "description": row.get("__description"),
        "vars": {key: value for key, value in row.items() if not key.startswith("__")},
        "metadata": {k[11:]: v for k, v in row.items() if k.startswith("__metadata:") and v},
        "options": {k[2:].partition(":")[0]: v for k, v in filled.items() if k.startswith("__")},
        "assert": assertions,
    }


def _mapping(test: Row, key: str) -> Row:
    return value if isinstance(value := test.get(key), dict) else {}


def _combinations(variables: Fields, source: Path) -> Iterator[Fields]:
    """A test's inputs: promptfoo runs it for each value of a variable that lists texts."""
    options = [
        value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if prod(map(len, options)) > _MOST_COMBINATIONS:
        raise KurabeError(f"{source}: a test's vars make over {_MOST_COMBINATIONS:,} combinations.")
    return (dict(zip(variables, values, strict=True)) for values in product(*options))


def _row(name: str, given: Fields, test: Row, default: Row, config: Row, notes: list[str]) -> Row:
    checks: dict[str, Any] = {}
    options = _mapping(default, "options") | _mapping(test, "options")
    shared = None if options.get("disableDefaultAsserts") else default.get("assert")
    lost = []
    for each in _assertions([shared, test.get("assert")], config):
        if not _carry(each, given, checks):
            lost.append(_described(each))
        else:
            lost += [f"the {key} of {each['type']}" for key in each if key not in _PLAIN_KEYS]
    doubts = [key for key in _ALTERING if key in default | test | options]
    files = (each.get("vars") for each in (default, test))
    doubts += [f"the vars in {as_text(v)}" for v in files if v and not isinstance(v, dict)]
    doubts += [f"the file in {k}" for k, v in given.items() if as_text(v).startswith("file://")]
    fields = {}
    for key, value in given.items():
        clashes = meant_check(key) or not (is_input(key) or key == "expected")
        fields[f"var_{key}" if clashes else key] = value
        if clashes:
            notes.append(f"{name}: its variable {key} is now var_{key}.")
    left = f"not carried over: {', '.join([*lost, *doubts])}" if lost or doubts else ""
    if left:
        notes.append(f"{name}: {left}.")
    metadata = _mapping(default, "metadata") | _mapping(test, "metadata")
    slug = re.sub(r"\W+", "-", fold(name))[:48].strip("-") if test.get("description") else None
    return new_row(
        fields,
        checks,
        id=slug,
        note="; ".join(filter(None, [name if slug else "", left])),
        tags={key: as_text(v) for key, v in metadata.items() if isinstance(v, str | int | float)},
        # What only forbids would pass nearly any reply, in place of the assertions that were lost.
        draft=bool(doubts or (lost and all(name.startswith("must_not") for name in checks))),
    )


def _assertions(given: Any, config: Row, depth: int = 0) -> Iterator[Any]:
    for item in given if isinstance(given, list) else filter(None, [given]):
        if isinstance(item, dict) and "$ref" in item:
            name = as_text(item["$ref"]).removeprefix("#/assertionTemplates/")
            item = _mapping(config, "assertionTemplates").get(name, item)
        if isinstance(item, dict) and item.get("type") == "assert-set" and item.keys() <= _SET_KEYS:
            item = [item.get("assert")] if depth < _MOST_DEPTH else item
        if isinstance(item, list):
            yield from _assertions(item, config, depth + 1) if depth <= _MOST_DEPTH else [item]
        elif item:
            yield item


def _carry(assertion: Any, fields: Fields, checks: dict[str, Any]) -> bool:
    """Add an assertion's equivalent to `checks`, and return whether there is one."""
    if not isinstance(assertion, dict) or "transform" in assertion or assertion.get("weight") == 0:
        return False
    kind = fold(as_text(assertion.get("type"))).replace("icontains", "contains")
    try:
        name, value = _as_check(kind, _filled(assertion.get("value"), fields))
        if (value := checked(name, value)) is None:
            return False
    except ValueError:
        return False
    if name == "must_call":
        return _add_calls(value, checks, ordered=kind == _SEQUENCE)
    if name == "must_include" and name in checks:
        name, value = "must_match", ["|".join(map(literal, value))]
    if isinstance(value, list):
        checks.setdefault(name, []).extend(value)
        return True
    return bool(checks.setdefault(name, value) == value)


def _as_check(kind: str, value: Any) -> tuple[str, Any]:
    if kind in _PHRASES:
        several = isinstance(value, str) and kind.endswith(("-any", "-all"))
        value = _split(value) if several else value
        phrases = value if isinstance(value, list) else [value]
        if kind.startswith("not-") and any(re.search(r"\A\d|\d\Z", as_text(p)) for p in phrases):
            # As a phrase, "5" would no longer be found in "15".
            return "must_not_match", [literal(as_text(phrase)) for phrase in phrases]
        return _PHRASES[kind], phrases
    if (form := _PATTERNS.get(kind.removeprefix("not-"))) and isinstance(value, str | int | float):
        pattern = as_text(value) if kind.endswith("regex") else literal(as_text(value).strip())
        return "must_not_match" if kind.startswith("not-") else "must_match", [form.format(pattern)]
    if kind in _REFUSALS:
        return "expect", _REFUSALS[kind]
    if kind == "is-json":
        return "json_schema", value or {}
    if kind == "equals" and isinstance(value, dict | list):
        return "equals", value
    if kind in _CRITERIA:
        return "rubric", value
    if kind in _READY:
        return "rubric", _READY[kind]
    if kind in _FACTUALITY and isinstance(value, str):
        return "rubric", f"The reply does not disagree on any fact with this reference: {value}"
    if kind.removeprefix("not-") in _TRAJECTORY:
        return _as_calls(kind, value)
    raise ValueError(kind)


def _split(listed: str) -> list[str]:
    """A list in one text. A comma inside double quotes belongs to its item."""
    try:
        items = next(csv.reader([listed.strip()], skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(listed) from error
    return [item.strip() for item in items]


def _as_calls(kind: str, value: Any) -> tuple[str, Any]:
    """Only what `must_call` means exactly: no patterns, counts or exact modes."""
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if each not in ("partial", "in_order")}
        value = value["steps"] if value.keys() == {"steps"} else value
    calls: list[Any] = [
        {_CALL_KEYS.get(key, key): inner for key, inner in each.items()}
        if isinstance(each, dict)
        else each
        for each in (value if isinstance(value, list) else [value])
    ]
    # promptfoo takes a nested object's keys as a subset too, and `must_call` takes it whole.
    arguments = (_mapping(each, "args").values() for each in calls if isinstance(each, dict))
    nested = any("{" in as_text(x) and not isinstance(x, str) for each in arguments for x in each)
    if nested or kind == f"not-{_SEQUENCE}":
        raise ValueError(kind)
    return "must_not_call" if kind.startswith("not-") else "must_call", calls


def _add_calls(calls: list[Row], checks: dict[str, Any], *, ordered: bool) -> bool:
    """In promptfoo one call can meet several assertions, and in `must_call` only one item."""
    had: list[Row] = checks.get("must_call", [])
    if ordered and checks.get("calls_in_order"):
        return False
    kept, extra = ([*calls], had) if ordered else ([*had], calls)
    for call in extra:
        same = [n for n, each in enumerate(kept) if each["name"] == call["name"]]
        if same and ("args" not in call or call in kept):
            continue
        if len(same) == 1 and "args" not in kept[same[0]]:
            kept[same[0]] = call
        elif same or ordered or checks.get("calls_in_order"):
            return False  # It would ask for a further call, or for an order.
        else:
            kept.append(call)
    checks.update({"must_call": kept} | ({"calls_in_order": True} if ordered else {}))
    return True


def _filled(value: Any, fields: Fields) -> Any:
    """Fill in plain `{{name}}`s. Anything that takes a template engine or a file is refused."""
    if isinstance(value, list):
        return [_filled(item, fields) for item in value]
    if isinstance(value, dict):
        return {key: _filled(item, fields) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    pieces = re.split(r"\{\{\s*(\w+)\s*\}\}", value)
    unknown = set(pieces[1::2]) - fields.keys()
    if unknown or re.search(r"\{[{%]|\A(file://|package:)", "".join(pieces[::2])):
        raise ValueError(value)
    pieces[1::2] = [as_text(fields[name]) for name in pieces[1::2]]
    return "".join(pieces)


def _described(assertion: Any) -> str:
    if not isinstance(assertion, dict) or "type" not in assertion:
        return shorten(as_text(assertion), 60)
    value = assertion.get("value", assertion.get("threshold"))
    shown = "" if value is None else f" ({excerpt(as_text(value), 60)})"
    return f"{as_text(assertion['type'])}{shown}"
