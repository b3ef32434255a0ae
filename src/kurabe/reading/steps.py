"""Reading one step of an agent from a model's text."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from kurabe.core.text import as_text, fold
from kurabe.reading.jsontext import json_spans
from kurabe.reading.reasoning import visible_text

_KINDS = {
    "input": r"action[ _]?input|tool[ _]?input|(?:行動|アクション|ツール)の?入力",
    "action": r"action|行動|アクション",
    "final": r"final[ _]?answer|最終的?な?(?:回答|解答|答え)",
    "answer": r"answer|回答|解答|答え",
    "thought": r"thought|思考|考え",
    "subgoal": r"subgoal|小目標",
    "observation": r"observation|観察(?:結果)?|観測(?:結果)?",
    "question": r"question|質問",
}
_LABEL = re.compile(
    r"(?:^[ \t　>#*_`-]{0,12}+(?:\d{1,3}[.)] ?[*_]{0,2})?"
    # Small models run the deciding keyword on after their thought.
    r"|(?:(?<=[.!?] )|(?<=。))[*_]{0,2}(?=(?-i:Action|Final Answer|行動|最終回答)))"
    rf"(?:{'|'.join(f'(?P<{kind}>{words})' for kind, words in _KINDS.items())})"
    r"[ 　]?\d{0,3}[*_]{0,2} ?[:：]"
    r"(?:[*_]{2}(?=\s)|(?<!\*[:：])\*\*(?![^\n*]{1,200}\*\*))?[ \t　]*",
    re.IGNORECASE | re.MULTILINE,
)
_CALL = re.compile(r"[`*]{0,3}(?P<name>final answer|[\w.-]{1,64})[`*]{0,3}( ?[\[［]|[(（「])", re.I)
_BARE_CALL = re.compile(r"^[ \t`*]{0,8}+(?=[^\W\d][\w.-]{0,63}+[\[［].*[\]］][`*.。 ]*$)", re.M)
_FENCE = re.compile(r"```[\w+-]{0,20}\n(.*?)(?:\n?```|\Z)", re.DOTALL)
_CLOSERS = dict(zip("[［(（「", "]］)）」", strict=True))
_FINISH = {"finish", "finalanswer", "answer", "終了", "完了", "回答", "最終回答"}
_NO_ACTION = {"", "none", "n/a", "なし"}
_MOST_ACTIONS = 50
_NAME_IN_A_PHRASE = re.compile(
    r"(?:(?:I(?: will| should| need to|['’]ll)|let['’]s|let me) )?"
    r"(?:(?:use|using|call|calling|run|invoke|try) )?(?:the )?(?:tool |function )?"
    r"[`*\"'「]{0,2}(?P<name>[\w.-]{1,64}?)[`*\"'」]{0,2}"
    r"(?: tool| function)?(?:(?<=tool)(?: to .*)"
    r"|(?:ツール)?を(?:使う|使用する|使います|使用します))?[.。]?",
    re.IGNORECASE,
)


class Action(Struct, frozen=True):
    """An agent's action: a tool call, a world's command, or a final answer."""

    text: str
    """All of it: `search[red hat]`, or `go to desk 1`."""
    name: str
    """What comes before the brackets, as written; the whole text if there are none."""
    input: str = ""
    arguments: dict[str, Any] | None = None
    """Set by a native tool call, whose arguments are named."""

    @classmethod
    def of(cls, name: str, given: Any) -> "Action":
        """The action with this name and an input, which is text or named arguments."""
        text = "" if given is None else as_text(given)
        return cls(f"{name}[{text}]", name, text, given if isinstance(given, dict) else None)

    @property
    def final(self) -> str | None:
        """The answer, if this is the action that gives one."""
        if re.sub("[ _]", "", fold(self.name)) not in _FINISH:
            return None
        if self.arguments and len(self.arguments) == 1:
            return as_text(*self.arguments.values())
        return self.input


class AgentStep(Struct, frozen=True):
    """The first complete step of a reply."""

    action: Action
    said: str
    """The reply up to the end of the step, without private reasoning."""
    thought: str = ""


class Section(Struct, frozen=True):
    """What follows a keyword such as `Thought 2:`, up to the next one."""

    kind: str
    """A key of `_KINDS`, or "" for the text before the first keyword."""
    label: int
    """Where the keyword starts."""
    start: int
    end: int


def sections(text: str) -> Iterator[Section]:
    """A text divided at its keywords. The first section has none, and may be empty."""
    kind, label, start = "", 0, 0
    for found in _LABEL.finditer(text):
        yield Section(kind, label, start, found.start())
        kind, label, start = found.lastgroup or "", found.start(), found.end()
    yield Section(kind, label, start, len(text))


def read_step(reply: str, *, cut: bool = False) -> AgentStep | None:
    """The first complete step, or None. In a `cut` reply, the step must visibly end."""
    text = visible_text(reply).replace("\r\n", "\n")
    cut = cut and not reply.endswith("\n")
    if (whole := _without_stop_fragment(text)) != text:
        text, cut = whole, False
    parts = list(sections(text))
    # An observation is the environment's to write: all from there on is made up.
    made_up = (p for p in parts if p.kind == "observation" and text[: p.label].strip())
    if invented := next(made_up, None):
        text, parts, cut = text[: invented.label], parts[: parts.index(invented)], False
    found = _json_call(text) if text.startswith("{") else None  # Its strings may hold keywords.
    found = found or _labelled(text, parts, cut) or _json_call(text) or _bare_call(text)
    if found is None:
        return None
    action, start, end = found
    before = (text[p.start : min(p.end, start)] for p in parts if p.kind in ("", "thought"))
    return AgentStep(action, text[:end].strip(), " ".join(before).strip(" \n`"))


def _without_stop_fragment(text: str) -> str:
    """Less the start of "Observation:", which a server may send before it sees the stop word."""
    before, _, last = text.rpartition("\n")
    word = last.strip("* 　").rstrip("0123456789 ")
    is_start = word and any(
        stop.startswith(word) for stop in ("Observation", "観察結果", "観測結果")
    )
    return (
        before.rstrip()
        if is_start and not before.rstrip().endswith((":", "：")) and before
        else text
    )


_Found = tuple[Action, int, int] | None


def _labelled(text: str, parts: list[Section], cut: bool) -> _Found:
    deciding = [i for i, part in enumerate(parts) if part.kind in ("action", "final")]
    # A plain "Answer:" is often part of a thought, so it counts only where nothing else does.
    deciding = deciding or [i for i, part in enumerate(parts) if part.kind == "answer"]
    for index in deciding[:_MOST_ACTIONS]:
        part, rest = parts[index], parts[index + 1 :]
        limit = next((p.label for p in rest if p.kind in ("action", "thought")), len(text))
        if part.kind == "action":
            given = rest[0] if rest and rest[0].kind == "input" else None
            found = _action(text, part, given, limit)
        else:
            ends = (p.label for p in rest if p.kind in ("question", "final"))
            found = _final(text, part.start, min(limit, next(ends, limit)))
        if found:
            action, end, closed = found
            return None if cut and not closed and end >= len(text) else (action, part.label, end)
    return None


def _final(text: str, start: int, end: int) -> tuple[Action, int, bool] | None:
    answer = text[start:end].strip()
    if answer.count("```") % 2:  # It closes a fence around the whole step.
        answer = answer.rpartition("```")[0].strip()
    if (call := _call(answer, 0, len(answer))) and call[0].final is not None:
        return call[0], end, True
    return (Action.of("finish", answer), end, False) if answer else None


def _action(
    text: str, part: Section, given: Section | None, limit: int
) -> tuple[Action, int, bool] | None:
    """The action, where it ends, and whether that end is marked."""
    body = text[part.start : part.end]
    start = part.end - len(body.lstrip())
    if fence := _FENCE.match(text, start, part.end):
        start = fence.start(1)
    if text.startswith("{", start) and (found := _json_call(text[start:limit])):
        return found[0], start + found[2], True
    line = text[start : part.end].partition("\n")[0]
    name = line.strip().strip("`*\"' 　")
    call = _call(text, start, limit)
    if given and not (call and call[0].input):
        value, end = _input(text, given)
        if phrase := _NAME_IN_A_PHRASE.fullmatch(line.strip()):
            name = phrase["name"]
        return Action.of(call[0].name if call else name.strip("[]"), value), end, False
    if call:
        return *call, True
    action = Action(name, name)
    if _CALL.match(line) or fold(name).rstrip(".") in _NO_ACTION or action.final is not None:
        return None
    head, colon, answer = name.replace("：", ":", 1).partition(":")
    if colon and Action(head, head).final is not None:
        action = Action.of("finish", answer.strip("* "))
    return action, start + len(line), False


def _input(text: str, part: Section) -> tuple[str, int]:
    start = part.end - len(text[part.start : part.end].lstrip())
    if fence := _FENCE.match(text, start, part.end):
        return fence[1], fence.end()
    value = re.split(r"\n\s*\n|\n```", text[start : part.end], maxsplit=1)[0].rstrip()
    return value, start + len(value)


def _call(text: str, start: int, limit: int) -> tuple[Action, int] | None:
    """`name[input]` at `start`, and where it ends; None if its bracket never closes."""
    if not (head := _CALL.match(text, start, limit)):
        return None
    opener = head[2][-1]
    closer = _CLOSERS[opener]
    line = text[head.end() : limit].partition("\n")[0].rstrip(" `*.。")
    depth, close = 1, None
    for mark in re.compile(f"[{re.escape(opener + closer)}]").finditer(text, head.end(), limit):
        depth += 1 if mark[0] == opener else -1
        if not depth:
            close = mark.start()
            break
    # Brackets need not pair up within an input, as in the interval in finish[(0, 1]].
    if line.endswith(closer) and (close is None or opener not in line[close - head.end() :]):
        close = max(close or 0, head.end() + len(line) - 1)
    if close is None:
        return None
    name, given = head["name"], text[head.end() : close].strip()
    if head[2][0] == " ":  # It may be a world's free text: "take [red] mug".
        end = max(close + 1, head.end() + len(line))
        return Action(text[head.start("name") : end], name, given), end
    if opener == "(" and (quoted := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", given)):
        given = quoted[2]
    return Action.of(name, given), close + 1


def _bare_call(text: str) -> _Found:
    """An action that is alone on its line, with no "Action:" before it."""
    if (line := _BARE_CALL.search(text)) and (call := _call(text, line.end(), len(text))):
        return call[0], line.start(), call[1]
    return None


def _json_call(text: str) -> _Found:
    """A call written as JSON, as models trained for tools do when a server leaves it as text."""
    for span in json_spans(text) if "{" in text else ():
        value = span.value[0] if isinstance(span.value, list) and span.value else span.value
        if not isinstance(value, dict) or span.half_written:
            continue
        name = value.get("action") or value.get("tool") or value.get("name")
        keys = ("input", "action_input", "arguments", "parameters", "args")
        given = [value[key] for key in keys if key in value]
        if isinstance(name, str) and given:
            return Action.of(name, given[0]), span.start, span.end
    return None
