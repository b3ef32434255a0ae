"""Importing cases from an application's log of bad answers, or from promptfoo's tests."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from kurabe.core.case import Fields
from kurabe.core.errors import KurabeError
from kurabe.core.text import as_text, fold, shorten
from kurabe.data import limits
from kurabe.data.cells import is_empty, is_set, read_tags
from kurabe.data.columns import CHECK_KEYS, INPUTS, NOTES, REPLIES, find
from kurabe.data.encoding import read_text, text_file
from kurabe.data.formats.jsonl import cleaned
from kurabe.data.local import local_file
from kurabe.data.tables import open_table
from kurabe.data.yamlfile import load_yaml
from kurabe.evalsets.casefile import Row, editing, fields_of, is_input
from kurabe.evalsets.upkeep import Added, add_rows, excerpt, flaw_in, id_of, literal, new_row
from kurabe.scoring.rules import checked, meant_check

_KINDS = ("kind", "event", "signal", "feedback", "type")
_REPLIES = (*REPLIES, "answer", "回答")
_CORRECTIONS = ("correction", "corrected", "corrected_answer", "corrected_reply", "expected")
_COMMENTS = (*NOTES, "comment", "reason")
_CONTEXTS = ("context", "docs", "documents", "history", "messages", "文脈", "文書")
_NOTE_CHARS = 500

# The rest are promptfoo's names, and limits on its files.
_PHRASES = {
    "contains": "must_include_all",
    "contains-all": "must_include_all",
    "contains-any": "must_include",
    "not-contains": "must_not_include",
    "not-contains-any": "must_not_include",
}
_PATTERNS = {"regex": "(?-i:{})", "equals": r"(?-i:\A{}\Z)", "starts-with": r"(?-i:\A{})"}
_REFUSALS = {"is-refusal": "abstain", "not-is-refusal": "answer"}
_TYPED_CELL = re.compile(
    r"((?:not-)?(?:i?contains|is|starts|llm|model|answer|context|rouge|select)[\w-]*|(?:not-)?"
    r"(?:equals|regex|javascript|python|fn|eval|grade|similar|factuality|cost|latency|levenshtein|"
    r"perplexity|bleu|classifier|moderation|webhook))(?:\(([\d.]+)\))?(?::\s*(.*))?",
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


def import_cases(cases_file: Path, source: Path, inputs: Sequence[str] = ()) -> Added:
    """Add what a log or a promptfoo file holds. `inputs` names a log's input fields."""
    if source.resolve() == cases_file.resolve():
        raise KurabeError(f"{source} is the file of cases itself. Name the file to import second.")
    notes: list[str] = []
    entries = _entries(source, notes)
    from_promptfoo = any(_is_promptfoo(entry) for entry, _ in entries)
    with editing(cases_file) as file:
        if from_promptfoo:
            rows = _from_promptfoo([entry for entry, _ in entries], source, notes)
        else:
            usual = list(dict.fromkeys(name for row in file.rows for name in fields_of(row)))
            rows = [_from_log(entry, place, inputs, usual, notes) for entry, place in entries]
        return add_rows(file, rows, notes, by_checks=from_promptfoo)


def _entries(source: Path, notes: list[str]) -> list[tuple[Row, str]]:
    suffix = source.suffix.lower()
    if suffix in (".yaml", ".yml", ".json") and (config := _promptfoo_config(source)):
        return [(config, str(source))]
    try:
        return [(row.values, row.place) for row in open_table(str(source))]
    except KurabeError:
        if suffix not in (".jsonl", ".ndjson", ".log"):
            raise
        return list(_log_lines(source, notes))


def _log_lines(source: Path, notes: list[str]) -> Iterator[tuple[Row, str]]:
    """A log's JSON lines. Bad lines are skipped with a note, as a writer can die in mid-line."""
    text, read = text_file(local_file(source)), 0
    for number, line in enumerate(text.lines(), 1):
        if not (line := line.strip().strip("\ufeff\x1a").removesuffix(",")):
            continue
        try:
            entry = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            entry = None
        if isinstance(entry, dict):
            limits.check_depth(entry, text.place(number))
            read += 1
            yield cleaned(entry), text.place(number)
        else:
            notes.append(f"{text.place(number)}: skipped, as it is not a JSON object.")
    if notes and not read:
        raise KurabeError(f"{source}: no line of it is a JSON object.")


def _from_log(
    entry: Row, place: str, inputs: Sequence[str], usual: Sequence[str], notes: list[str]
) -> Row:
    fields = _input_of(entry, place, inputs, usual)
    rest = {name: value for name, value in entry.items() if name not in fields}

    def first(role: Sequence[str]) -> list[str]:
        return [as_text(rest[name]) for name in find(rest, role) if not is_empty(rest[name])][:1]

    said = [
        f"{label}{excerpt(text, _NOTE_CHARS)}"
        for label, role in (
            ("", _KINDS),
            ("", _COMMENTS),
            ("the reply was: ", _REPLIES),
            ("corrected to: ", _CORRECTIONS),
        )
        for text in first(role)
    ]
    checks = {name: rest[name] for name in CHECK_KEYS if not is_empty(rest.get(name))}
    if checks.pop("function", None):
        notes.append(f"{place}: its function was left out, as a log may not name code to run.")
    if flaw := flaw_in(checks, fields, first(_REPLIES), first(_CORRECTIONS), place):
        notes.append(f"{place}: it is a draft, as its checks {flaw}.")
    tags = read_tags(rest["tags"], place) if rest.get("tags") else {}
    draft = bool(flaw) or is_set(rest.get("draft")) or is_set(rest.get("retired"))
    try:
        return new_row(
            fields, checks, id=id_of(entry), note="; ".join(said), tags=tags, draft=draft
        )
    except KurabeError as error:
        raise KurabeError(f"{place}: {error}") from None


def _input_of(entry: Row, place: str, inputs: Sequence[str], usual: Sequence[str]) -> Fields:
    """An entry's input: the fields named, a nested input, or fields with known names."""
    nested: Any = next((entry[k] for k in ("input", "inputs", "fields") if k in entry), None)
    source = nested if isinstance(nested, dict) else entry
    if inputs:
        fields = {name: source[name] for name in inputs if name in source}
    elif source is nested:
        fields = source
    elif isinstance(nested, str) and len(usual) == 1:
        fields = {usual[0]: nested}
    else:
        known = {*usual, *find(entry, (*INPUTS, *_CONTEXTS))} - {*find(entry, _COMMENTS)}
        fields = {name: value for name, value in entry.items() if name in known and is_input(name)}
    if not fields:
        raise KurabeError(
            f"{place}: cannot tell which of {', '.join(map(repr, source))} is the input. "
            "Name it with --input."
        )
    return fields


def _promptfoo_config(path: Path) -> Row | None:
    """A file's content, if it is a whole promptfoo configuration."""
    if not re.search(r"""^[\s{]*["']?(tests|scenarios)["']?\s*:|"tests":""", read_text(path), re.M):
        return None
    content = load_yaml(path)
    return content if isinstance(content, dict) else None


def _is_promptfoo(entry: Row) -> bool:
    """Whether this is a promptfoo configuration, test, or row of a sheet of tests."""
    return any(
        key in ("tests", "scenarios", "vars", "assert") or _is_expected(key) for key in entry
    )


def _from_promptfoo(entries: list[Row], source: Path, notes: list[str]) -> list[Row]:
    """A row for each test. What cannot be converted is added to `notes`."""
    config = entries[0] if entries[0].keys() & {"tests", "scenarios"} else {"tests": entries}
    if config.get("scenarios"):
        notes.append(f"{source}: not carried over: scenarios.")
    default = next(_tests(config.get("defaultTest"), source, notes), {})
    rows = []
    for number, test in enumerate(_tests(config.get("tests"), source, notes), 1):
        for fields in _combinations(_mapping(default, "vars") | _mapping(test, "vars"), source):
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
    if name == "must_include" and name in checks:
        name, value = "must_match", ["|".join(map(literal, value))]
    if isinstance(value, list):
        checks.setdefault(name, []).extend(value)
        return True
    return bool(checks.setdefault(name, value) == value)


def _as_check(kind: str, value: Any) -> tuple[str, Any]:
    if kind in _PHRASES:
        several = isinstance(value, str) and kind.endswith(("-any", "-all"))
        value = [part.strip() for part in value.split(",")] if several else value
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
    if kind == "llm-rubric":
        return "rubric", value
    raise ValueError(kind)


def _filled(value: Any, fields: Fields) -> Any:
    """Fill in plain `{{name}}`s. Anything that takes a template engine or a file is refused."""
    if isinstance(value, list):
        return [_filled(item, fields) for item in value]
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
