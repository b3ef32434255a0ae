"""Numbers and lists as sentences and tables write them."""

from collections.abc import Sequence
from math import floor, log10

from kurabe.core.table import hundredths as hundredths


def percent(fraction: float) -> str:
    """A fraction as "95.0%"."""
    return f"{hundredths(fraction)}%"


def points(gap: float) -> str:
    """The size of a gap, as "2.5 points"."""
    size = abs(gap) * 100
    text = f"{size:.1g}" if 0.001 <= size < 0.1 else f"{size:.1f}".removesuffix(".0")
    return f"{text} point" if text == "1" else f"{text} points"


def signed(gap: float) -> str:
    """A gap in points, as "+2.5"."""
    return f"{gap * 100:+.1f}" if abs(gap) > 1e-12 else "0.0"


def level(confidence: float) -> str:
    """A confidence, with more digits as it nears 1, where likelihoods crowd together."""
    nines = floor(-log10(1 - confidence)) if confidence < 1 else 0
    return f"{confidence:.{3 + nines}g}"


def counted(number: float, noun: str) -> str:
    """A number with its noun, as "1 case" or "1,200 cases"."""
    return f"{number:,.0f} {noun}{'' if round(number) == 1 else 's'}"


def listing(names: Sequence[str], most: int = 4, word: str = "and") -> str:
    """Names as "a, b and c", or "a, b, c and 5 others"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)
