"""Exact arithmetic. An expression's syntax tree is evaluated here, never by Python."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context, Decimal
from fractions import Fraction

from kurabe.core.case import Language
from kurabe.core.text import fold, shorten
from kurabe.environments.base import ToolInputError, wording
from kurabe.environments.tool import Arguments, History, Tool, text_spec

MOST_CHARS = 1000
MOST_DIGITS = 1000
_MOST_BITS = math.ceil(MOST_DIGITS * math.log2(10))
_WORKING = Context(prec=50)
_SHOWN = Context(prec=12)
_SIGNS = str.maketrans(
    {"×": "*", "·": "*", "÷": "/", "−": "-", "^": "**", "²": "**2", "³": "**3", "π": "pi"}
    | dict.fromkeys("$¥€£`\"'", "")
)
_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,4}(?!\d))?")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_LISTING = re.compile(r"(?:min|max|round)\s*\(")
_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction | int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_HELP = "Write only numbers, + - * / // % ** ( ) and sqrt, abs, round, floor, ceil, min, max."


class Calculator(Tool):
    """The `calculator` tool."""

    identity = "calculator 1"

    def __init__(self, language: Language) -> None:
        description = wording("calculator", language)["description"]
        self.spec = text_spec("calculator", "expression", description)

    async def run(self, arguments: Arguments, history: History) -> str:
        return calculate(arguments["expression"])


def calculate(expression: str) -> str:
    """An expression's value as text, marked where it is not exact. Raises `ToolInputError`."""
    if len(expression) > MOST_CHARS:
        raise ToolInputError(f"an expression may have at most {MOST_CHARS} characters.")
    text = " ".join(fold(expression).translate(_SIGNS).split()).rstrip("=? ")
    if not _LISTING.search(text):  # There, a comma separates arguments.
        text = _GROUPED.sub(lambda found: found[0].replace(",", ""), text)
    text = re.sub(r"(?<=[\d)]) ?x ?(?=[\d(])", "*", text)
    text = re.sub(r"([\d.]+)%(?! ?[\d(.])(?: of\b)?", _percentage, text)
    evaluator = _Evaluator()
    try:
        # Numbers become strings, which Python would otherwise read as floats.
        tree = ast.parse(_NUMBER.sub(r'("\g<0>")', text), mode="eval")
        value = evaluator.value(tree.body)
    except ZeroDivisionError:
        raise ToolInputError("division by zero.") from None
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ToolInputError(f"cannot calculate {shorten(expression, 80)!r}. {_HELP}") from None
    return _show(value, exact=evaluator.exact)


def _percentage(found: re.Match[str]) -> str:
    return f"({found[1]}/100)" + ("*" if found[0].endswith("of") else "")


class _Evaluator:
    def __init__(self) -> None:
        self.exact = True

    def value(self, node: ast.expr) -> Fraction:
        value = Fraction(self._value(node))
        if _bits(value) > _MOST_BITS:
            raise _too_large()
        return value

    def _value(self, node: ast.expr) -> Fraction | int:
        match node:
            case ast.Constant(str(number)):
                return Fraction(number)
            case ast.Name("pi"):
                self.exact = False
                return Fraction("3.14159265358979323846264338327950288419716939937511")
            case ast.UnaryOp(ast.USub(), operand):
                return -self.value(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.BinOp(left, ast.Pow(), right):
                return self._power(self.value(left), self.value(right))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self.value(left), self.value(right))
            case ast.Call(ast.Name("sqrt"), [operand], []):
                return self._power(self.value(operand), Fraction(1, 2))
            case ast.Call(ast.Name(name), operands, []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*map(self.value, operands))
        raise ValueError

    def _power(self, base: Fraction, exponent: Fraction) -> Fraction:
        if (_bits(base) - 1) * abs(exponent) > _MOST_BITS:
            raise _too_large()
        if exponent.denominator == 1:
            return base**exponent.numerator
        if base < 0:
            raise ToolInputError("a negative number has no real root here.")
        if base in (0, 1):
            return base if exponent > 0 else 1 / base
        near = Fraction(_WORKING.power(_decimal(base, _WORKING), _decimal(exponent, _WORKING)))
        neat, degree = near.limit_denominator(10**15), exponent.denominator
        if degree <= 12 and neat**degree == base**exponent.numerator:
            return neat
        self.exact = False
        return near


def _round(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Round half away from zero."""
    if places.denominator != 1 or abs(places) > MOST_DIGITS:
        raise ValueError
    scale = Fraction(10) ** places.numerator
    return math.floor(abs(value) * scale + Fraction(1, 2)) / scale * (-1 if value < 0 else 1)


_FUNCTIONS: dict[str, Callable[..., Fraction | int]] = {
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "min": min,
    "max": max,
}


def _show(value: Fraction, *, exact: bool) -> str:
    rounded = f"{_SHOWN.normalize(_decimal(value, _SHOWN)):f}"
    if not exact:
        return f"about {rounded}"
    whole = _decimal(value, Context(prec=MOST_DIGITS + _MOST_BITS))
    return f"{whole:f}" if whole == value else f"{value} (about {rounded})"


def _decimal(value: Fraction, context: Context) -> Decimal:
    return context.divide(Decimal(value.numerator), Decimal(value.denominator))


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _too_large() -> ToolInputError:
    return ToolInputError(f"the result would have more than {MOST_DIGITS} digits.")
