"""Reading and writing the YAML of a `*.prompt.yaml` file."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import unescaped
from kurabe.data.template import MOST_TEMPLATE_CHARS
from kurabe.data.yamlfile import parse_document
from kurabe.tasks.exact import VARIABLES, Loop, Part, Turn
from kurabe.tasks.prompt import MAIN, PLAN_ROLES

MOST_MESSAGES = 1000
_KEYS = ("messages", "text", "stop", "max_tokens")
_SPEAKERS = ("system", "user", "assistant")
_LOOP = re.compile(r"([^\W\d]\w*) in (\w+)")
_UNWRITABLE = re.compile("[\x85\u2028\u2029]")


def read_parts(name: str, source: str, *, inline: bool = False) -> dict[str, Part]:
    """The main prompt and each role's. The lines of an `inline` one are not the user's own."""
    return _Reader(name, inline).parts(source)


def write_prompt(keys: Mapping[str, Any]) -> str:
    """A prompt's keys as YAML that reads back to the very same texts."""
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Asked for a block, the library still quotes what a block could not hold.
        block = "\n" in data.strip() and not _UNWRITABLE.search(data)
        style = "|" if block else None if re.fullmatch("[a-z_ ]+", data) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


class _Reader:
    """Walks the YAML's nodes, which know their lines and keep `007` or `no` as they are written."""

    def __init__(self, name: str, inline: bool) -> None:
        self._name, self._inline = name, inline
        self._messages = self._chars = 0

    def parts(self, source: str) -> dict[str, Part]:
        root = parse_document(source, lambda line: f"{self._name}, line {line}")[1]
        keys = self._mapping(root, "a prompt", (*_KEYS, "roles"))
        roles = [role for role in VARIABLES if role != MAIN]
        written = self._mapping(keys.pop("roles"), "`roles`", roles) if "roles" in keys else {}
        parts = {}
        if keys.keys() & {"messages", "text"} or not written:
            parts[MAIN] = self._part(MAIN, root, keys)
        limits = {key: keys[key] for key in keys.keys() & {"stop", "max_tokens"}}
        for role, node in written.items():
            own = self._mapping(node, f"the {role}", _KEYS)
            parts[role] = self._part(role, node, own if MAIN in parts else limits | own)
        return parts

    def _part(self, role: str, node: Any, keys: Mapping[str, Any]) -> Part:
        if ("messages" in keys) == ("text" in keys):
            raise self._error(node, "give either `messages` or, for a plain completion, `text`.")
        if "text" in keys:
            loops = [Loop([self._turn("user", keys["text"], role)])]
        else:
            loops = [self._loop(role, item) for item in self._list(keys["messages"], "`messages`")]
        if all(turn.role == "assistant" for loop in loops for turn in loop.turns):
            raise self._error(node, "a prompt needs a turn before the assistant's, or `text`.")
        stops = keys.get("stop")
        listed = stops.value if isinstance(stops, yaml.SequenceNode) else [stops] if stops else []
        stop = tuple(map(self._stop, listed))
        if "" in stop:
            raise self._error(
                stops, 'a stop cannot be empty. A line end is "\\n", in double quotes.'
            )
        limit = self._text(keys["max_tokens"], "`max_tokens`") if "max_tokens" in keys else None
        if limit is not None and not re.fullmatch("[1-9][0-9]{0,8}", limit):
            raise self._error(keys["max_tokens"], "`max_tokens` must be a whole number from 1.")
        return Part(loops, "text" in keys, stop, int(limit) if limit else None)

    def _stop(self, node: Any) -> str:
        """YAML reads escapes only in double quotes, and elsewhere they are meant all the same."""
        text = self._text(node, "a stop")
        return text if node.style in ('"', "|", ">") else unescaped(text)

    def _loop(self, role: str, node: Any) -> Loop:
        if "for" not in self._mapping(node, "a message", ("role", "content", "for", "messages")):
            return Loop([self._message(role, node)])
        keys = self._mapping(node, "a loop", ("for", "messages"), required=True)
        lists = ["examples", "steps", *["turns"] * (role in PLAN_ROLES)]
        found = _LOOP.fullmatch(self._text(keys["for"], "`for`"))
        if not found or found[2] not in lists:
            cause = f"write `for: NAME in LIST`, where LIST is one of: {', '.join(lists)}."
            raise self._error(keys["for"], cause)
        turns = [self._message(role, item) for item in self._list(keys["messages"], "`messages`")]
        return Loop(turns, found[1], found[2])

    def _message(self, role: str, node: Any) -> Turn:
        keys = self._mapping(node, "a message", ("role", "content"), required=True)
        if (speaker := self._text(keys["role"], "`role`")) not in _SPEAKERS:
            cause = f"there is no role {speaker!r}. Choose from: {', '.join(_SPEAKERS)}."
            raise self._error(keys["role"], cause)
        return self._turn(speaker, keys["content"], role)

    def _turn(self, speaker: Any, node: Any, role: str) -> Turn:
        source = self._text(node, "a message's text")
        self._messages, self._chars = self._messages + 1, self._chars + len(source)
        if self._messages > MOST_MESSAGES or self._chars > MOST_TEMPLATE_CHARS:
            limits = f"{MOST_MESSAGES:,} messages and {MOST_TEMPLATE_CHARS:,} characters"
            raise self._error(node, f"a prompt may have {limits}.")
        if self._inline:
            return Turn(speaker, source, f"{self._name}, message {self._messages}")
        first = node.start_mark.line + 1 + (node.style in ("|", ">"))
        return Turn(
            speaker, source, self._name, range(first, max(first, node.end_mark.line + 1) + 1)
        )

    def _mapping(
        self, node: Any, what: str, known: Sequence[str], *, required: bool = False
    ) -> dict[str, Any]:
        listed = ", ".join(known)
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, f"{what} must be a mapping. Its keys are: {listed}.")
        for key, _ in node.value:
            if key.value not in known:
                near = suggest(key.value, known)
                hint = f"{near} Choose from: {listed}." if near.endswith("?") else near
                raise self._error(key, f"{what} has no key {key.value!r}. {hint}")
        keys = {key.value: value for key, value in node.value}
        for name in (name for name in known if required and name not in keys):
            raise self._error(node, f"{what} needs `{name}`.")
        return keys

    def _list(self, node: Any, what: str) -> list[Any]:
        if not isinstance(node, yaml.SequenceNode) or not node.value:
            raise self._error(node, f"{what} must be a list of {{role: ..., content: ...}}.")
        return list(node.value)

    def _text(self, node: Any, what: str) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, f"{what} must be text. Quote text that starts with {{ or [.")
        return str(node.value)

    def _error(self, node: Any, cause: str) -> KurabeError:
        line = node.start_mark.line + 1 if node.start_mark else 1
        return KurabeError(f"{self._name}{'' if self._inline else f', line {line}'}: {cause}")
