"""Filling the HTML, Markdown and LaTeX templates. Users' and models' text stays text in each."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from math import ceil, floor, log10
from statistics import fmean
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from kurabe.analysis import wording
from kurabe.core.table import ReportTable
from kurabe.core.text import as_text, counted, is_japanese, shorten
from kurabe.core.version import VERSION
from kurabe.report import formatting
from kurabe.report.formatting import one_line, shown
from kurabe.report.search import search_sentences

_STYLES = ("base.css", "figures.css", "cases.css")
_STEPS = (1, 2, 5, 10, 20, 25, 50, 100)
_MOST_STEPS = 5
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "–": "--"}
    # After a line break, a bracket or a star would be read as its argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}"}
    # TeX would join "--" into a dash and "?`" into ¿. A null marks where hyphens are parted.
    | {"\0": "{}", "`": r"\textasciigrave{}"}
)


def scale_for(table: ReportTable) -> dict[float, str]:
    """The labelled ticks of the tightest round axis for a table's intervals, and 0 if signed."""
    unit, spans = 100 if table.percent else 1, [row.interval for row in table.rows]
    ends = [x * unit for i in spans if i for x in (i.value, i.low, i.high) if x is not None]
    if not ends:
        return {}
    low, high = (round(end([*ends, 0] if table.signed else ends), 6) for end in (min, max))
    if low == high:
        low, high = (low - 1, high) if high > 0 else (low, high + 1)
    size = 1 if table.percent else 10 ** (floor(log10(high - low)) - 1)
    steps = [step * size for step in _STEPS]
    step = next((s for s in steps if ceil(high / s) - floor(low / s) <= _MOST_STEPS), steps[-1])
    ticks = (index * step for index in range(floor(low / step), ceil(high / step) + 1))
    return {tick / unit: f"{tick:+g}" if table.signed and tick else f"{tick:g}" for tick in ticks}


def json_text(value: Any) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(text))


def _code_span(text: str, limit: int = 300) -> str:
    """Markdown code. Unlike escaping, it also stops links, @mentions and #references."""
    if not (text := shorten(one_line(text), limit)):
        return ""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _code_cell(text: str) -> str:
    # Renderers disagree on whether a backslash can escape the one that escapes a bar.
    return _code_span(re.sub(r"\\(?=\|)", r"\\ ", text)).replace("|", r"\|")


def _latex(text: str) -> str:
    text = re.sub("-(?=-)", "-\0", one_line(text)).translate(_LATEX)
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", text)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("kurabe.report"),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: shown(value) if type(value) is str else value,
)
_ENVIRONMENT.globals |= {"version": VERSION, "scale_for": scale_for, "fmt": formatting}
_ENVIRONMENT.globals["search_sentences"] = search_sentences
_ENVIRONMENT.filters |= {
    "as_text": as_text,
    "cell": _code_cell,
    "code": _code_span,
    "counted": counted,
    "json": json_text,
    "language": lambda text: "ja" if is_japanese(text) else "en",
    "latex": _latex,
    "markdown": _markdown,
    "mean": fmean,
    "one_line": one_line,
    "percent": wording.percent,
    "shorten": shorten,
    "thousands": "{:,}".format,
}


def render(template: str, **values: Any) -> str:
    """Fill a template. HTML is escaped by itself; the other kinds must use their filters."""
    return _ENVIRONMENT.get_template(template).render(values)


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
    folder = files("kurabe.report") / "static"
    return "\n".join((folder / name).read_text("utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
