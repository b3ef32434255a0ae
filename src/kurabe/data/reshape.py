"""Published layouts whose rows are not yet cases, as tables with the usual columns."""

from collections.abc import Callable, Iterator
from itertools import islice
from string import ascii_uppercase
from typing import Any

from msgspec.structs import replace

from kurabe.core.errors import KurabeError
from kurabe.core.text import normalise
from kurabe.data import columns as names
from kurabe.data.cells import structured
from kurabe.data.columns import column_key, find
from kurabe.data.formats.base import Row, Table
from kurabe.data.formats.grid import is_exam
from kurabe.data.formats.jsonl import table_of
from kurabe.data.source import Source

_SAMPLE_ROWS = 200
_ANSWER = "expected_answer"
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def reshaped(table: Table, source: Source) -> Table:
    """A table with a case in each row. One whose own columns the user named stays as it is."""
    named = {column_key(name.partition(".")[0]) for name in (*source.input, source.expected or "")}
    if table.headerless:
        return table if any(map(str.isdigit, named)) else _exam(table)
    if find(table.columns, ("paragraphs", "qas")) and named.isdisjoint(("paragraphs", "qas")):
        return _squad(table)
    for column in find(table.columns, names.CHATS):
        if not source.input or source.input == (column,) == ("messages",):
            first = next(iter(table), None)
            if first and _turns(first.values.get(column), first.place):
                return _chat(table, column, source)
    return table


def _mapped(
    table: Table, columns: tuple[str, ...], change: Callable[[Row], dict[str, Any]]
) -> Table:
    def rows() -> Iterator[Row]:
        return (Row(change(row), row.place) for row in table)

    return replace(table, columns=columns, rows=rows, headerless=False)


def _exam(table: Table) -> Table:
    """MMLU's own files: the question, each option and the right letter, with no header."""
    if not is_exam([list(row.values.values()) for row in islice(table, _SAMPLE_ROWS)]):
        return table

    def change(row: Row) -> dict[str, Any]:
        question, *choices, answer = row.values.values()
        return {"question": question, "choices": choices, "answer": answer}

    last = ascii_uppercase[len(table.columns) - 3]
    note = f"{table.name} has no header, and was read as question, options A to {last}, answer."
    return replace(
        _mapped(table, ("question", "choices", "answer"), change), notes=(*table.notes, note)
    )


def _squad(table: Table) -> Table:
    """SQuAD's articles, which hold paragraphs, which hold questions; MRQA has the last two."""

    def questions(row: Row) -> Iterator[dict[str, Any]]:
        article = dict(row.values)
        for paragraph in _objects(article.pop("paragraphs", [{}]), "paragraphs", row):
            around = article | paragraph
            for question in _objects(around.pop("qas", []), "qas", row):
                yield around | question | _answers(question)

    def rows() -> Iterator[Row]:
        for row in table:
            for number, values in enumerate(questions(row), 1):
                yield Row(values, f"{row.place}, question {number}")

    def has_questions(values: dict[str, Any]) -> bool:
        inner = values.get("paragraphs")
        parts = inner if isinstance(inner, list) else [values]
        return any(isinstance(part, dict) and isinstance(part.get("qas"), list) for part in parts)

    if not any(has_questions(row.values) for row in islice(table, 2)):  # MRQA has a header line.
        return table
    return table_of(table.name, table.format, rows, table.notes)


def _objects(value: Any, name: str, row: Row) -> list[dict[str, Any]]:
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise KurabeError(f"{row.place}: {name!r} should be a list of objects, as in other rows.")
    return value


def _answers(question: dict[str, Any]) -> dict[str, Any]:
    """The answers as the Hub's copy of SQuAD has them, where an empty list means unanswerable."""
    if not isinstance(answers := question.get("answers"), list):
        return {}
    texts = [each.get("text") if isinstance(each, dict) else each for each in answers]
    return {"answers": {"text": [] if question.get("is_impossible") is True else texts}}


def _chat(table: Table, column: str, source: Source) -> Table:
    """A conversation as `messages`. A last turn of the assistant's may be the expected answer."""
    others = [name for name in table.columns if name != column]
    if not source.input and find(others, names.INPUTS) and column_key(column) != "messages":
        return table  # It is only a record of how the question was once asked.
    gold = source.expected or next(
        iter([*filter(names.is_expected, others), *find(others, names.EXPECTED)]), ""
    )
    head = list(islice(table, _SAMPLE_ROWS))
    ends = [(_turns(row.values.get(column), row.place) or [{}])[-1] for row in head]
    answers = [end.get("content") if end.get("role") == "assistant" else None for end in ends]
    if gold:  # Then a last turn is something to be judged, unless it gives the answer away.
        given = [normalise(str(row.values.get(gold))) for row in head]
        splits = given == [answer and normalise(str(answer)) for answer in answers]
    else:
        splits = any(answers)
    # As in TRL's files, whose `prompt` and `completion` are both lists of turns.
    reply = "" if gold or splits else next(iter(find(others, ["completion"])), "")

    def change(row: Row) -> dict[str, Any]:
        if not (turns := _turns(row.values.get(column), row.place)):
            raise KurabeError(
                f"{row.place}: {column!r} is not a list of turns with `role` and `content`, as it "
                "is in the first row."
            )
        answer = None
        if splits and turns[-1]["role"] == "assistant":
            *turns, answer = turns
        elif reply and (replies := _turns(row.values.get(reply), row.place)):
            answer = replies[-1]
        values = {name: value for name, value in row.values.items() if name != reply}
        values |= {"messages": turns}
        if column != "messages" and splits:
            values[column] = turns
        return values if gold else values | {_ANSWER: answer and answer["content"]}

    reply = reply if reply and _turns(head[0].values.get(reply), head[0].place) else ""
    added = ("messages", _ANSWER) if not gold and (splits or reply) else ("messages",)
    columns = dict.fromkeys(name for name in (*table.columns, *added) if name != reply)
    return _mapped(table, tuple(columns), change)


def _turns(value: Any, place: str) -> list[dict[str, Any]]:
    """A conversation's turns in OpenAI's form, from that or ShareGPT's; empty if it is none."""
    value = structured(value, place)
    if not (isinstance(value, list) and all(isinstance(turn, dict) for turn in value)):
        return []
    turns = []
    for turn in value:
        if "from" in turn and "value" in turn:
            turn = {"role": turn["from"], "content": turn["value"]}
        if not isinstance(role := turn.get("role"), str) or not {"content", "tool_calls"} & {*turn}:
            return []
        content = turn.get("content")
        if isinstance(content, list) and all(map(_is_text_part, content)):
            content = "\n".join(part["text"] for part in content)
        turns.append(turn | {"role": _ROLES.get(role, role), "content": content})
    return turns


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)
