"""The process in which Math-Verify and SymPy run. It is run as a script, and imports no kurabe.

It answers a line of JSON with a line of JSON. The system ends it when one request has used its
processor time, since no Python code can interrupt arithmetic on a huge integer.
"""

import importlib
import json
import logging
import math
import re
import signal
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

_MOST_BYTES = 2 * 2**30
_PLACES = 6
_DIGITS = 10
_LITERAL = re.compile(r"[-+]?(?:\d+(/\d+)?|(\d*\.?\d*(?:[eE][-+]?\d+)?))")


def _without_eval() -> None:
    """SymPy turns strings into expressions with `eval`. Here it may read only literals."""
    import sympy

    def literal(text: str, *_: Any, **__: Any) -> Any:
        if number := _LITERAL.fullmatch(text := text.strip()):
            return sympy.Float(text) if number[2] else sympy.Rational(text)
        return sympy.Symbol(text) if text.isidentifier() else refuse()

    def refuse(*_: Any, **__: Any) -> Any:
        raise ValueError("text is never run as code")

    parser = importlib.import_module("sympy.parsing.sympy_parser")
    vars(parser).update(parse_expr=literal, eval=refuse)
    vars(importlib.import_module("sympy.utilities.lambdify")).update(eval=refuse, exec=refuse)


@lru_cache(maxsize=1024)
def _parsed(latex: str) -> list[Any]:
    """The expression, if it parses, and then its normalised text."""
    import math_verify

    # Its own removal of units takes 2m, 2s and 2t all for 2.
    rules = replace(math_verify.LatexExtractionConfig().normalization_config, units=False)
    only_latex = [
        math_verify.LatexExtractionConfig(boxed_match_priority=0, normalization_config=rules)
    ]
    found: list[Any] = math_verify.parse(rf"\boxed{{{latex}}}", only_latex, parsing_timeout=0)
    if len(found) < 2 and "=" in latex and "," not in latex:  # What it equals may still parse.
        return _parsed(latex.rpartition("=")[2])
    return found


def same(expected: str, given: str) -> bool:
    """Whether an answer is equivalent to the expected one."""
    import math_verify
    import sympy

    gold, answer = _parsed(expected), _parsed(given)
    if (
        gold
        and answer
        and isinstance(gold[0], sympy.MatrixBase) != isinstance(answer[0], sympy.MatrixBase)
    ):
        gold, answer = [_as_tuple(gold[0])], [_as_tuple(answer[0])]
    places = _PLACES
    with suppress(Exception):  # Rounded to six places, all small numbers would equal zero.
        places += max(0, -1 - math.floor(math.log10(abs(complex(gold[0].doit())))))

    def verify(target: Any) -> bool:
        return bool(
            math_verify.verify(
                gold, target, places, allow_set_relation_comp=True, timeout_seconds=0
            )
        )

    if verify(answer):
        return True
    # One value in two forms, as in "1/2, or 0.5".
    return (
        bool(answer)
        and isinstance(answer[0], sympy.FiniteSet)
        and len(answer[0].args) > 1
        and all(map(verify, answer[0].args))
    )


def _as_tuple(value: Any) -> Any:
    """A vector as the point that it stands for."""
    import sympy

    is_vector = isinstance(value, sympy.MatrixBase) and 1 in value.shape
    return sympy.Tuple(*value) if is_vector else value


def fingerprint(latex: str) -> str:
    """Equal for equivalent answers: their values at a few fixed points."""
    found = _parsed(latex)
    with suppress(Exception):
        return _values(found[0])
    return "".join(str(found[-1] if found else latex).split())


def _values(value: Any) -> str:
    import sympy
    from math_verify.grader import is_assignment_relation, take_last_relation

    if is_assignment_relation(value):
        return _values(take_last_relation(value).rhs)
    if isinstance(value, sympy.MatrixBase):
        return f"{value.shape}{list(map(_values, value))}"
    if isinstance(value, sympy.Rel):
        sides = value.lhs - value.rhs, value.rhs - value.lhs
        forms = value.rel_op + _values(sides[0]), value.reversed.rel_op + _values(sides[1])
        return str(min(forms))
    if isinstance(value, sympy.Interval):
        return f"{value.left_open}{value.right_open}{_values(value.start)}:{_values(value.end)}"
    if not isinstance(value, sympy.Expr):
        parts = list(map(_values, value.args))
        ordered = isinstance(value, sympy.Tuple | sympy.Complement)
        return f"{type(value).__name__}{parts if ordered else sorted(parts)}"
    value = value.doit()
    symbols = value.free_symbols
    points = [{symbol: _point(symbol.name, sign) for symbol in symbols} for sign in (1, -1)]
    numbers = [_number(value.subs(point)) for point in points]
    return " ".join(dict.fromkeys(numbers))


def _point(name: str, sign: int) -> Any:
    import sympy

    return sympy.Rational(sign * (1009 + int.from_bytes(name.encode()) ** 3 % 997), 787)


def _number(value: Any) -> str:
    """A whole number with all its digits, and any other with the first few."""
    if value.is_Integer:
        return hex(int(value))  # Decimal digits take quadratic time.
    parts = value.evalf(30, chop=True).as_real_imag()
    if (
        not parts[1]
        and abs(parts[0]) < 1e15
        and parts[0].round()
        and abs(parts[0] - parts[0].round()) < 1e-12
    ):
        return hex(int(parts[0].round()))
    return "+".join(f"{float(part):.{_DIGITS}g}" for part in parts) if any(parts) else hex(0)


def serve(seconds: float) -> None:
    """Answer requests until the input ends."""
    replies, sys.stdout = sys.stdout, sys.stderr
    warnings.simplefilter("ignore")
    logging.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    import math_verify  # noqa: F401

    _without_eval()
    same(r"\frac{x}{2}", "x/3")  # What is loaded late is not charged to the first answer.
    print("null", file=replies, flush=True)
    for line in sys.stdin:
        texts = json.loads(line)
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, seconds)
        result = same(*texts) if len(texts) == 2 else fingerprint(*texts)
        print(json.dumps(result), file=replies, flush=True)


if __name__ == "__main__":
    serve(float(sys.argv[1]))
