"""A metric's range and direction, and how its values are written."""

from math import ceil, log10
from typing import Any

from msgspec import Struct

from kurabe.core.table import hundredths


class Scale(Struct, frozen=True):
    """The values that a metric can take. The default is a fraction, of which more is better."""

    low: float = 0.0
    high: float = 1.0
    higher_is_better: bool = True
    percent: bool = True
    """It is shown out of 100, and not in its own units."""

    @property
    def width(self) -> float:
        return self.high - self.low

    def fraction(self, value: Any) -> Any:
        """Where a value lies, from 0 at `low` to 1 at `high`."""
        return (value - self.low) / self.width

    def value(self, fraction: float) -> float:
        """The inverse of `fraction`."""
        return self.low + fraction * self.width

    def merit(self, value: float) -> float:
        """Where a value lies, from 0 at the worst end to 1 at the best."""
        fraction: float = self.fraction(value)
        return fraction if self.higher_is_better else 1 - fraction

    def gain(self, difference: float) -> float:
        """A difference, signed so that an improvement is positive."""
        return difference if self.higher_is_better else -difference

    def figure(self, value: float) -> str:
        """A value in a table, as "82.0" or "0.612"."""
        if self.percent:
            return hundredths(value)
        return f"{value:z.{max(4 - ceil(log10(max(self.width, 1.1))), 0)}f}"

    def amount(self, value: float) -> str:
        """A value in a sentence, as "82.0%" or "0.612"."""
        return self.figure(value) + "%" * self.percent

    def size(self, gap: float) -> str:
        """The size of a gap, as "2.5 points" or "0.12"."""
        if not self.percent:
            return f"{float(self.figure(abs(gap))) or float(f'{abs(gap):.1g}'):g}"
        size = abs(gap) * 100
        text = f"{size:.1g}" if 0.001 <= size < 0.1 else f"{size:.1f}".removesuffix(".0")
        return f"{text} point" if text == "1" else f"{text} points"

    def signed(self, gap: float) -> str:
        """A gap with its sign, as "+2.5" points or "+0.120"."""
        text = f"{abs(gap) * 100:.1f}" if self.percent else self.figure(abs(gap))
        return text if abs(gap) <= 1e-12 else f"{'+' if gap > 0 else '-'}{text}"


FRACTION = Scale()
