"""Filling the templates. Every value is escaped, and a page may load nothing but itself."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from math import ceil, floor
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup
from msgspec import Struct

from kurabe.analysis import wording
from kurabe.core.table import Interval
from kurabe.core.text import is_japanese
from kurabe.core.version import VERSION
from kurabe.report.formatting import about, shown

_STYLES = ("base.css", "figures.css", "cases.css")
_STEPS = (1, 2, 5, 10, 20, 25, 50, 100)
_MOST_STEPS = 5


class Scale(Struct, frozen=True):
    """The axis that a table's intervals share, in hundredths. It starts and ends on a tick."""

    ticks: range
    signed: bool

    def at(self, fraction: float) -> str:
        """Where a score lies, as an SVG length. The ends leave room for their labels."""
        first, last = self.ticks[0], self.ticks[-1]
        return f"{6 + 88 * (fraction * 100 - first) / (last - first):.1f}%"

    def label(self, tick: int) -> str:
        return f"{tick:+}" if self.signed and tick else str(tick)


def scale_for(intervals: Iterable[Interval | None], signed: bool = False) -> Scale | None:
    """The tightest round axis that holds every interval, and zero if they are differences."""
    ends = [x * 100 for i in intervals if i for x in (i.value, i.low, i.high) if x is not None]
    if not ends:
        return None
    low, high = (round(end([*ends, 0] if signed else ends), 6) for end in (min, max))
    if low == high:
        low, high = (low - 1, high) if high > 0 else (low, high + 1)
    step = next((s for s in _STEPS if ceil(high / s) - floor(low / s) <= _MOST_STEPS), _STEPS[-1])
    return Scale(range(floor(low / step) * step, ceil(high / step) * step + 1, step), signed)


def json_text(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def render_page(template: str, scripts: Sequence[str], *, served: bool, **values: Any) -> str:
    """A whole page. Only one that is `served` may make requests, and only to its own server."""
    style, script = _joined(_STYLES), _joined(("common.js", *scripts))
    own = "'self'" if served else "'none'"
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)};"
        f" img-src data:; connect-src {own}; form-action {own}; base-uri 'none'"
    )
    inline = {"style": Markup(style), "script": Markup(script), "policy": Markup(policy)}
    return render(template, served=served, **inline, **values)


@cache
def _joined(names: tuple[str, ...]) -> str:
    folder = files("kurabe.report.html") / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kurabe.report.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: shown(value) if type(value) is str else value,
    )
    environment.globals |= {"version": VERSION, "scale_for": scale_for, "about": about}
    environment.filters |= {
        "counted": wording.counted,
        "thousands": "{:,}".format,
        "json": json_text,
        "language": lambda text: "ja" if is_japanese(text) else "en",
    }
    return environment
