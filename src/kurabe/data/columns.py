"""The usual names of columns, and finding the one that the user means."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import fold, shorten
from kurabe.data import limits

# Within each role, the first name that a file has wins.
QUESTIONS = ("question", "claim", "query", "problem", "質問", "質問文", "問題", "問題文", "問い")
INPUTS = (
    *QUESTIONS,
    *("text", "input", "inputs", "prompt", "review", "review_text", "review_body", "sentence"),
    *("tweet", "utterance", "comment", "message", "content", "body", "instruction", "goal"),
    *("テキスト", "本文", "文章", "文", "入力", "レビュー", "レビュー本文", "コメント", "内容"),
    *("document", "doc", "passage"),
)
INPUT_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("question1", "question2"),
    ("sentence", "question"),
    ("instruction", "input"),
)
CONTEXTS = ("context", "passage", "doc", "document", "text", "文脈", "文書", "本文")
STORIES = ("body", "story", "article", "paragraph", "scenario")
"""Beside a question, these hold what it asks about."""
STARTS = ("ctx", "context", "startphrase")
"""Beside `endings`, these hold the text that each would finish."""
CHATS = ("messages", "conversations", "conversation", "input", "prompt")
"""These may hold a list of turns."""
CHOICES = ("choices", "options", "選択肢")
ANSWERS = (
    *("expected", "gold", "gold_label", "gold_answer", "ground_truth", "expected_output"),
    *("expected_answer", "correct_answer", "label", "answer", "target", "answers", "answerkey"),
    *("answer_key", "labels", "正解", "正解ラベル", "ラベル", "答え", "解答"),
)
"""These say that they hold the right answer; the rest of `EXPECTED` only may."""
EXPECTED = (
    *ANSWERS,
    *("sentiment", "polarity", "class", "intent", "category", "reference", "ideal", "rating"),
    *("ner_tags", "回答", "感情", "極性", "分類", "カテゴリ", "カテゴリー", "評価"),
)
IDS = ("id", "_id")
SOLUTIONS = ("solution", "rationale", "explanation", "reason", "解説", "理由")
NOTES = ("note", "備考")
TAGS = ("tags", "タグ")
REPLIES = ("output", "completion", "completions", "prediction", "response", "reply", "出力")
CHECK_KEYS = (
    "must_include",
    "must_not_include",
    "must_include_all",
    "must_match",
    "must_not_match",
    "max_chars",
    "min_chars",
    "json_schema",
    "function",
    "rubric",
    "expect",
    "must_call",
    "must_not_call",
    "calls_in_order",
    "equals",
)
USUAL = frozenset().union(
    INPUTS, *INPUT_PAIRS, CONTEXTS, CHOICES, EXPECTED, IDS, SOLUTIONS, TAGS, REPLIES, CHECK_KEYS
)
MISSING: Any = object()
_OPTION = re.compile(r"(?:choice|option|ending|選択肢)_?([a-j0-9])|([a-j])")
_CORRECT = "expected|gold|goldens?|ground_?truths?|gt|correct"
_EXEMPLARY = "ideal|canonical|desired|true|ref|reference"
_ANSWER = "(?:answer|output|response|reply|result|completion|label)s?"
_EXPECTED_NAME = re.compile(
    rf"expected|gold|ground_?truths?|ideal|(?:{_CORRECT}|{_EXEMPLARY})_?{_ANSWER}"
    r"|正解(?:ラベル)?|(?:正解|模範|想定|期待(?:する|される)?)の?(?:[回解]答|答え|出力|結果)|期待値"
)
_ANSWER_NAME = re.compile(
    rf"(?!is_)(?:\w+_)?(?:{_CORRECT}|(?:tool|function)_?calls?)(?:_\w+|\d+)?"
    r"|(?:(?:\w+_)?(?:solution|truth)|ref|reference|target|answer|label|rationale|explanation"
    r"|expectation|oracle|canonical|desired)s?_?\d*"
    r"|(?:answer|label|target|solution)_?"
    r"(?:key|text|name|str|idx|index|letter|number|value|aliases|code|sql|step|ref|reference)s?"
    r"|(?:answer|label)_?ids?|(?:best|final|right|accepted|official|standard|std|actual|oracle"
    rf"|model|sample|example|long|short|human|teacher|expert)_{_ANSWER}(?:_\w+)?"
    rf"|(?:{_EXEMPLARY}|target)_(?:{_ANSWER}|texts?|summary|translation|sql|query|code|form"
    r"|contexts?|trajectory|steps|tools|behaviou?r)(?:_\w+)?"
    r"|.*(?:正解|正答|模範|期待(?!度)|解答|答案|解説).*|答え|回答例?|ラベル"
)
_KEY_NAME = re.compile(
    r"(?:\w*_)?(?:id|idx|index|key|uu?id|guid|no|num|number)|qid|#|unnamed:_0|.*番号"
)
_INVISIBLE = str.maketrans("", "", "\ufeff\u200b\u200e\u200f")


def column_key(name: str) -> str:
    """A name in the form in which names are compared: `Gold Label` is `gold_label`."""
    return "_".join(fold(name).replace("-", " ").translate(_INVISIBLE).split())


@lru_cache(maxsize=4096)
def is_expected(name: str) -> bool:
    """Whether a name says outright that its column holds the expected answer."""
    return _EXPECTED_NAME.fullmatch(_snake_case(name)) is not None


def gives_answer(name: str) -> bool:
    """Whether a column of this name may give the answer away, as `tool_calls` or `gold_sql` may."""
    return is_expected(name) or _ANSWER_NAME.fullmatch(_snake_case(name).strip("_")) is not None


def is_key(name: str) -> bool:
    """Whether a column of this name may identify its row, as `question_id` or `idx` may."""
    return _KEY_NAME.fullmatch(_snake_case(name)) is not None and not gives_answer(name)


def _snake_case(name: str) -> str:
    return column_key(re.sub(r"(?<=[a-z])(?=[A-Z])|[./()]", " ", name))


def option_columns(columns: Iterable[str]) -> dict[str, str]:
    """The columns that hold one option each, such as `A` or `option1`, with their marks."""
    marks = {c: m[1] or m[2] for c in columns if (m := _OPTION.fullmatch(column_key(c)))}
    return marks if sorted(marks.values())[:2] in (["a", "b"], ["0", "1"], ["1", "2"]) else {}


def find(columns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that have one of these usual names, best first."""
    found = [column for column in columns if column_key(column) in names]
    return sorted(found, key=lambda column: names.index(column_key(column)))


def locate(columns: Sequence[str], wanted: str) -> tuple[str, ...] | None:
    """The path to what the user named: a column, then any keys inside it, as in `answers.text`."""
    if wanted in columns:
        return (wanted,)
    if found := find(columns, [column_key(wanted)]):
        return (found[0],)
    outer, dot, key = wanted.rpartition(".")
    if dot and outer.count(".") < limits.DEPTH and (path := locate(columns, outer)):
        return (*path, key)
    if wanted.isascii() and wanted.isdigit() and 0 < int(wanted[:9]) <= len(columns):
        return (columns[int(wanted) - 1],)
    return None


def require(columns: Sequence[str], wanted: str, file: str) -> tuple[str, ...]:
    """Like `locate`, but an unknown name is an error that suggests the nearest."""
    if path := locate(columns, wanted):
        return path
    raise KurabeError(f"{file} has no column {wanted!r}. {suggest(wanted, columns)}")


def listing(names: Sequence[str], most: int = 20) -> str:
    """Some columns or ids, for a message."""
    shown = [repr(shorten(name, 40)) for name in names[:most]]
    return ", ".join(shown + ["..."] * (len(names) > most))


def input_flags(columns: Iterable[str]) -> str:
    """The flags that name these columns as the input, for a message."""
    return " ".join(f"--input {shlex.quote(column)}" for column in columns)


def own_check_advice(expected: str | None) -> str:
    """How to score answers that no task can compare, for a message."""
    return (
        "Compare them in a function that takes `reply` and `expected`: "
        f"--task checks --expected {shlex.quote(expected or 'COLUMN')} --check FILE.py:NAME."
    )


def pick(values: dict[str, Any], path: tuple[str, ...]) -> Any:
    """The value at a path, or `MISSING`. Rows of JSON or YAML may spell a key differently."""
    value: Any = values
    for key in path:
        if isinstance(value, dict):
            if key not in value:
                key = next(iter(find(value, [column_key(key)])), key)
            value = value.get(key, MISSING)
        elif isinstance(value, list) and key.isdecimal() and int(key[:9]) < len(value):
            value = value[int(key[:9])]
        else:
            return MISSING
    return value
