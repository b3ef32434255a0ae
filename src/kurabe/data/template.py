"""Compiling a user's prompt template, and filling it in within limits."""

import json
import operator
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from difflib import get_close_matches
from functools import partialmethod
from typing import Any, Self, TypeVar

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text
from kurabe.data.columns import column_key, gives_answer

T = TypeVar("T")
MOST_TEMPLATE_CHARS = 1_000_000
MOST_STEPS = 200_000
"""Turns of loops, calls and operations, in filling in a template once."""
MOST_CHARS = 20_000_000
"""Characters and list items made along the way."""
MOST_BITS = 10_000
_PLACEHOLDER = re.compile(r"(?<!\{)\{(\w+)\}")
_NEAR_PLACEHOLDER = re.compile(
    r"(?<!\\boxed)(?<!\\text)\{ *(\w[\w -]{0,60}?)(?:(?:[.\[!]|:[<>^.\d])[^{}\s\"]{0,30})? *\}"
)
"""Such as `{ text }` or `{text!r}`, but not LaTeX's, or a type such as `{text:string}`."""
_IN_LATEX = re.compile(r"(?:\\[a-zA-Z]+|[}^_])\Z")
_YES_OR_NO = ("yes", "no", "y", "n", "はい", "いいえ")
_RETURN = "\ufdd3"  # Jinja would make a line feed of a carriage return, so this stands in for it.
_BUDGET = "kurabe budget"  # No template can spell this name.
_TAKE_A_SIZE = ("center", "indent", "ljust", "rjust", "zfill", "expandtabs", "batch", "slice")
_COMPUTES = (nodes.Call, nodes.Filter, nodes.Concat, nodes.Add, nodes.Mul, nodes.Mod)
_WRITES = (nodes.Template, nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const)


class Row(dict[str, Any]):
    """An item of a list that a template loops over. A column called `items` is still a column."""


class Answer(str):
    """An answer's text, which as a truth or a number is the value that its file has.

    Plain text would make "false" true, and "1" unequal to 1.
    """

    _value: Any

    def __new__(cls, text: str, value: Any) -> Self:
        answer = super().__new__(cls, text)
        answer._value = value
        if isinstance(value, str):  # A spreadsheet has only text.
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value.lower())
                answer._value = parsed if isinstance(parsed, int | float) else value
        return answer

    def _typed(self) -> Any:
        if isinstance(self._value, str):
            raise TypeError(
                f"the answer {self._value[:40]!r} is text, not a truth or a number. Compare it"
                f" with text in quotes, as in `e.answer == {self[:40]!r}`."
            )
        return self._value

    def _compare(self, other: Any, how: Callable[[Any, Any], bool]) -> bool:
        return how(self._typed() if isinstance(other, int | float) else str(self), other)

    def __bool__(self) -> bool:
        is_text = isinstance(self._value, str) and self._value.lower() not in _YES_OR_NO
        return bool(self._value if is_text else self._typed())

    def __index__(self) -> int:
        return int(operator.index(self._typed()))

    __hash__ = str.__hash__
    __eq__: Any = partialmethod(_compare, how=operator.eq)
    __ne__: Any = partialmethod(_compare, how=operator.ne)
    __lt__: Any = partialmethod(_compare, how=operator.lt)
    __le__: Any = partialmethod(_compare, how=operator.le)
    __gt__: Any = partialmethod(_compare, how=operator.gt)
    __ge__: Any = partialmethod(_compare, how=operator.ge)


class Template:
    """A template in Jinja, or with `{text}` placeholders, that may use the `offered` variables.

    `withheld` names the columns that it may not use, so that `{target}` is not taken for text.
    For an exact prompt, `jinja` says which of the two it is, and every line end is kept; with
    `doubled`, a doubled brace is a literal one. `lines` are those that it takes up in its file.
    """

    def __init__(
        self,
        name: str,
        source: str,
        offered: Sequence[str],
        withheld: Sequence[str] = (),
        *,
        jinja: bool | None = None,
        doubled: bool = False,
        lines: range | None = None,
    ) -> None:
        self.name, self._exact, self._lines = name, jinja is not None, lines
        self._source, self._offered = source, offered
        if not (source or self._exact) or len(source) > MOST_TEMPLATE_CHARS:
            raise KurabeError(
                f"{name}: a prompt must have 1 to {MOST_TEMPLATE_CHARS:,} characters."
            )
        if not (jinja or is_jinja(source)):
            source = self._from_single_braces(withheld, doubled)
        environment = _Sandbox(
            undefined=StrictUndefined,
            finalize=_shown,
            optimized=False,
            keep_trailing_newline=self._exact,
        )
        del environment.globals["lipsum"]  # Random filler, of any length.
        environment.filters |= {"kurabe_spend": _spend, "kurabe_loop": _loop, "kurabe_size": _size}
        environment.tests |= {"true": lambda v: _is(v, True), "false": lambda v: _is(v, False)}
        try:
            self._refuse_unfilled(environment.lex(source))
            tree = environment.parse(source.replace("\r", _RETURN) if self._exact else source)
            for text in tree.find_all(nodes.TemplateData) if self._exact else ():
                text.data = text.data.replace(_RETURN, "\r")
            printed = (node for output in tree.find_all(nodes.Output) for node in output.nodes)
            self.prints = {node.name for node in printed if isinstance(node, nodes.Name)}
            """The variables that it writes out whole."""
            if not all(isinstance(node, _WRITES) for node in tree.find_all(nodes.Node)):
                tree = _Metering().visit(tree).set_environment(environment)
            self.uses = meta.find_undeclared_variables(tree)
            self._template = environment.from_string(tree)
        except TemplateSyntaxError as error:
            raise KurabeError(f"{self._place(error.lineno)}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise KurabeError(f"{name}: the template is nested too deeply.") from None
        for variable in sorted(self.uses - set(offered)):
            raise self._unknown(variable)

    def render(self, values: Mapping[str, Any], budget: list[int] | None = None) -> str:
        """The text, or a `KurabeError` if it fails or passes a limit, which several may share."""
        budget = budget or new_budget()
        try:
            text = self._template.render(values, **{_BUDGET: budget})
            return _spend({_BUDGET: budget}, text) if self._exact else text
        except RecursionError:
            raise KurabeError(f"{self.name}: its macros call one another past the limit.") from None
        except Exception as error:  # A template can fail in any way that its expressions can.
            frames = traceback.extract_tb(error.__traceback__) if self._exact else []
            lines = [frame.lineno for frame in frames if frame.filename == "<template>"]
            place = self._place(lines[-1] or 1) if lines else self.name
            raise KurabeError(f"{place}: cannot fill in the template: {error}") from None

    def start(self, values: Mapping[str, Any], budget: list[int]) -> str:
        """The text up to where it first needs a variable that is not among `values`."""
        pieces: list[str] = []
        with suppress(Exception):  # A filter may fail on what is missing in any way.
            pieces += self._template.generate(values, **{_BUDGET: budget})
        return "".join(pieces)

    def _place(self, line: int) -> str:
        if self._lines:  # Where line ends are written as escapes, the text has more than the file.
            line = self._lines[min(line, len(self._lines)) - 1]
        return f"{self.name}, line {line}"

    def _from_single_braces(self, withheld: Sequence[str], doubled: bool) -> str:
        """Rewrite `{text}` as Jinja, leaving every other brace, such as JSON's, as text."""
        source, offered = self._source, self._offered
        pieces = _PLACEHOLDER.split(source)
        variables = pieces[1::2]
        for before, unknown in zip(pieces[::2], variables, strict=False):
            if self._exact:
                meant = unknown.isidentifier() and not _IN_LATEX.search(before[-30:] or "}")
                meant = meant or source.startswith(f"{{{unknown}}}")
            else:
                near = get_close_matches(unknown, offered, cutoff=0.75)
                meant = bool(near or unknown in withheld or not set(variables) & set(offered))
            if meant and unknown not in offered:
                raise self._unknown(unknown)
        self._refuse_unfilled([(1, "data", _PLACEHOLDER.sub("", source))])
        if doubled or (variables and "{{" in source):  # As in str.format.
            pieces[::2] = [text.replace("{{", "{").replace("}}", "}") for text in pieces[::2]]
        pieces[::2] = [text.replace("{", "{{ '{' }}") for text in pieces[::2]]
        pieces[1::2] = [
            f"{{{{ {v if v in offered else repr('{' + v + '}')} }}}}" for v in variables
        ]
        return "".join(pieces)

    def _refuse_unfilled(self, tokens: Iterable[tuple[int, str, str]]) -> None:
        """Refuse what looks like a placeholder but would be sent as it is written."""
        variables = {column_key(variable): variable for variable in self._offered}
        previous = ""
        for line, kind, text in tokens:
            for found in _NEAR_PLACEHOLDER.finditer(text) if kind == "data" else ():
                if previous != "raw_begin" and (variable := variables.get(column_key(found[1]))):
                    line += text.count("\n", 0, found.start())
                    variable = variable if variable.isidentifier() else "input"
                    raise KurabeError(
                        f"{self._place(line)}: {found[0]} would be sent as it is. Write "
                        f"{{{{ {variable} }}}} throughout, or put {{% raw %}} and {{% endraw %}} "
                        "around text that is meant so."
                    )
            previous = kind

    def _unknown(self, variable: str) -> KurabeError:
        found = re.search(rf"\{{[^}}]*\b{re.escape(variable)}\b", self._source)
        place = self._place(self._source.count("\n", 0, found.end() if found else 0) + 1)
        hint = _on_offer(variable, self._offered)
        if gives_answer(variable):
            away = "A column that may give the answer away is shown only if --input names it."
            hint = f"{away} Choose from: {', '.join(self._offered)}."
        missing = "there is no column or variable" if self._exact else "the cases have no input"
        return KurabeError(f"{place}: {missing} {variable!r}. {hint}")


def is_jinja(source: str) -> bool:
    return re.search(r"\{\{\s*\w|\{%", source) is not None


def variables_in(source: str) -> set[str]:
    """The variables that a template uses; none if it cannot be compiled."""
    if not is_jinja(source):
        return set(_PLACEHOLDER.findall(source))
    try:
        return meta.find_undeclared_variables(_Sandbox().parse(source[:MOST_TEMPLATE_CHARS]))
    except (TemplateSyntaxError, RecursionError):
        return set()


def new_budget() -> list[int]:
    """The steps and the characters that filling in one prompt may take."""
    return [MOST_STEPS, MOST_CHARS]


def _on_offer(name: str, offered: Iterable[str]) -> str:
    near = suggest(name, names := list(offered), most=100)
    return f"{near} Choose from: {', '.join(names[:100])}." if near.endswith("?") else near


class _Sandbox(ImmutableSandboxedEnvironment):
    """Looks a row's columns up first, and refuses too large a product or power in advance."""

    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not isinstance(obj, Row):
            return super().getattr(obj, attribute)
        try:
            return obj[attribute]
        except KeyError:
            if hasattr(dict, attribute):
                return super().getattr(obj, attribute)
            return self.undefined(f"an item has no {attribute!r}. {_on_offer(attribute, obj)}")

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length()
            if (bits * right if operator == "**" else bits + right.bit_length()) > MOST_BITS:
                raise OverflowError(f"it makes a number past the limit of {MOST_BITS:,} bits.")
        for items, times in ((left, right), (right, left)):
            if isinstance(items, Sized) and isinstance(times, int):
                _size(context, len(items) * times)
        return super().call_binop(context, operator, left, right)


class _Metering(NodeTransformer):
    """Rewrites a template so that its loops, operations and output spend the budget."""

    def generic_visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _filtered(node.iter, "kurabe_loop")
        elif isinstance(node, nodes.Output):
            node.nodes = [_filtered(child, "kurabe_spend") for child in node.nodes]
        elif isinstance(node, nodes.CallBlock):
            node.call = node.call.node  # type: ignore[assignment]  # It must stay a bare call.
        elif isinstance(node, nodes.Call | nodes.Filter):
            called = node.node if isinstance(node, nodes.Call) else node
            if getattr(called, "attr", getattr(called, "name", "")) in _TAKE_A_SIZE:
                node.args = [_filtered(argument, "kurabe_size") for argument in node.args]
                for keyword in node.kwargs:
                    keyword.value = _filtered(keyword.value, "kurabe_size")
        return _filtered(node, "kurabe_spend") if isinstance(node, _COMPUTES) else node


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


@pass_context
def _spend(context: Any, value: T) -> T:
    budget = context[_BUDGET]
    budget[0] -= 1
    budget[1] -= len(value) if isinstance(value, str | list | tuple | range) else 0
    if budget[0] < 0:
        raise OverflowError(f"it takes more than the limit of {MOST_STEPS:,} steps.")
    _size(context, MOST_CHARS - budget[1])
    return value


@pass_context
def _loop(context: Context, items: Iterable[Any]) -> Iterator[Any]:
    return (_spend(context, None) or item for item in items)


@pass_context
def _size(context: Context, value: Any) -> Any:
    if isinstance(value, int) and value > MOST_CHARS:
        raise OverflowError(f"it makes more than the limit of {MOST_CHARS:,} characters.")
    return value


def _is(value: Any, truth: bool) -> bool:
    return value == truth if isinstance(value, Answer) else value is truth


def _shown(value: Any) -> Any:
    return as_text(value) if isinstance(value, list | dict) else value
