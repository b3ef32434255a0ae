"""Compiling a user's prompt template, and filling it in within limits."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from difflib import get_close_matches
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, meta, nodes, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from kurabe.core.errors import KurabeError, suggest
from kurabe.core.text import as_text
from kurabe.data.columns import column_key, gives_answer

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
_BUDGET = "kurabe budget"  # No template can spell this name.
_TAKE_A_SIZE = ("center", "indent", "ljust", "rjust", "zfill", "expandtabs", "batch", "slice")
_COMPUTES = (nodes.Call, nodes.Filter, nodes.Concat, nodes.Add, nodes.Mul, nodes.Mod)
_WRITES = (nodes.Template, nodes.Output, nodes.TemplateData, nodes.Name, nodes.Const)


class Template:
    """A template in Jinja, or with `{text}` placeholders, that may use the `offered` variables.

    `withheld` names the columns that it may not use, so that `{target}` is not taken for text.
    """

    def __init__(
        self, name: str, source: str, offered: Sequence[str], withheld: Sequence[str] = ()
    ) -> None:
        if not source or len(source) > MOST_TEMPLATE_CHARS:
            raise KurabeError(
                f"{name}: a prompt must have 1 to {MOST_TEMPLATE_CHARS:,} characters."
            )
        self.name = name
        if not re.search(r"\{\{\s*\w|\{%", source):
            source = _from_single_braces(name, source, offered, withheld)
        environment = _Sandbox(undefined=StrictUndefined, finalize=_shown, optimized=False)
        del environment.globals["lipsum"]  # Random filler, of any length.
        environment.filters |= {"kurabe_spend": _spend, "kurabe_loop": _loop, "kurabe_size": _size}
        try:
            _refuse_unfilled(name, environment.lex(source), offered)
            tree = environment.parse(source)
            if not all(isinstance(node, _WRITES) for node in tree.find_all(nodes.Node)):
                tree = _Metering().visit(tree).set_environment(environment)
            self.uses = meta.find_undeclared_variables(tree)
            self._template = environment.from_string(tree)
        except TemplateSyntaxError as error:
            raise KurabeError(f"{name}, line {error.lineno}: {error.message}") from None
        except (RecursionError, SyntaxError):
            raise KurabeError(f"{name}: the template is nested too deeply.") from None
        for variable in sorted(self.uses - set(offered)):
            raise _unknown(name, source, variable, offered)

    def render(self, values: Mapping[str, Any]) -> str:
        """The text, or a `KurabeError` if the template fails or passes a limit."""
        try:
            return self._template.render(values, **{_BUDGET: [MOST_STEPS, MOST_CHARS]})
        except RecursionError:
            raise KurabeError(f"{self.name}: its macros call one another past the limit.") from None
        except Exception as error:  # A template can fail in any way that its expressions can.
            raise KurabeError(f"{self.name}: cannot fill in the template: {error}") from None


class _Sandbox(ImmutableSandboxedEnvironment):
    """Refuses a product or a power that is too large before computing it."""

    intercepted_binops = frozenset(["*", "**"])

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
def _spend(context: Context, value: Any) -> Any:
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


def _shown(value: Any) -> Any:
    return as_text(value) if isinstance(value, list | dict) else value


def _from_single_braces(
    name: str, source: str, offered: Sequence[str], withheld: Sequence[str]
) -> str:
    """Rewrite `{text}` as Jinja, leaving every other brace, such as JSON's, as text."""
    pieces = _PLACEHOLDER.split(source)
    variables = pieces[1::2]
    for unknown in (variable for variable in variables if variable not in offered):
        near = get_close_matches(unknown, offered, cutoff=0.75)
        if near or unknown in withheld or not set(variables) & set(offered):
            raise _unknown(name, source, unknown, offered)
    _refuse_unfilled(name, [(1, "data", _PLACEHOLDER.sub("", source))], offered)
    if variables and "{{" in source:  # As in str.format, where doubled braces are literal.
        pieces[::2] = [text.replace("{{", "{").replace("}}", "}") for text in pieces[::2]]
    pieces[::2] = [text.replace("{", "{{ '{' }}") for text in pieces[::2]]
    pieces[1::2] = [f"{{{{ {v if v in offered else repr('{' + v + '}')} }}}}" for v in variables]
    return "".join(pieces)


def _refuse_unfilled(
    name: str, tokens: Iterable[tuple[int, str, str]], offered: Sequence[str]
) -> None:
    """Refuse what looks like a placeholder but would be sent as it is written."""
    variables = {column_key(variable): variable for variable in offered}
    previous = ""
    for line, kind, text in tokens:
        for found in _NEAR_PLACEHOLDER.finditer(text) if kind == "data" else ():
            if previous != "raw_begin" and (variable := variables.get(column_key(found[1]))):
                line += text.count("\n", 0, found.start())
                variable = variable if variable.isidentifier() else "input"
                raise KurabeError(
                    f"{name}, line {line}: {found[0]} would be sent as it is. Write "
                    f"{{{{ {variable} }}}} throughout, or put {{% raw %}} and {{% endraw %}} "
                    "around text that is meant so."
                )
        previous = kind


def _unknown(name: str, source: str, variable: str, offered: Sequence[str]) -> KurabeError:
    found = re.search(rf"\{{[^}}]*\b{re.escape(variable)}\b", source)
    line = source.count("\n", 0, found.end() if found else 0) + 1
    hint = suggest(variable, offered)
    if gives_answer(variable):
        hint = "A column that may give the answer away is shown only if --input names it."
    return KurabeError(f"{name}, line {line}: the cases have no input {variable!r}. {hint}")
