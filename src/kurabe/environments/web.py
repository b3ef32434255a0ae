"""The tools behind a web service: Wikipedia or another MediaWiki, and SerpApi."""

import os
import re
from collections.abc import Sequence
from typing import Any

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from kurabe.core.case import Language
from kurabe.core.errors import KurabeError
from kurabe.core.secrets import key_from, scrub
from kurabe.core.text import shorten
from kurabe.core.version import VERSION
from kurabe.environments.base import PerLoopSemaphore, wording
from kurabe.environments.pages import PageSource, split_sentences
from kurabe.environments.tool import Arguments, History, Tool, text_spec
from kurabe.models.base import CallError, SourceError, TransientError
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.faults import find_fault, retry_after
from kurabe.models.remote.transport import Transport

_TIMEOUT = 30.0
_LONGEST_TITLE = 255
_KEPT_PAGES = 256
_HEADING = re.compile(r"^=+ .* =+$", re.MULTILINE)
_TRANSIENT = ("maxlag", "ratelimited", "readonly", "internal_api_error", "cirrussearch-too-busy")
RESULTS = 5
_ANSWERS = ("result", "answer", "snippet", "snippet_highlighted_words", "list", "definitions")
_LINK_FIELDS = ("link", "kgmid", "image", "thumbnail", "stick", "url", "entity_type")


class Service:
    """A JSON service at one address. Its errors never quote a key; `Context.use_tool` retries."""

    remote = True

    def __init__(self, name: str, address: str, *, at_once: int, contact: str = "") -> None:
        if not address.lower().startswith(("http://", "https://")):
            raise KurabeError(f"{name}: its address must begin with http:// or https://.")
        endpoint, self.url = Endpoint(address), URL(address)
        self.name = f"{name} at {endpoint.host}"
        about = f" ({contact})" if contact else ""
        headers = {"User-Agent": f"kurabe/{VERSION}{about} aiohttp/{aiohttp.__version__}"}
        route = "/" if self.url.path.endswith("/") else ""  # An endpoint drops a final slash.
        self._transport = Transport([endpoint], route, headers, None, _TIMEOUT)
        self._slots = PerLoopSemaphore(at_once)

    async def get(self, query: dict[str, str]) -> dict[str, Any]:
        """Send one request. Raises `TransientError` if another try could work."""
        try:
            async with self._slots.current():
                response = await self._transport.get(query)
        except TransientError as error:
            # Not `unreachable`, which stops a run: an arm without this tool can still finish.
            raise TransientError(str(error).replace(" (see --timeout)", "")) from None
        status, data = response.status, response.data
        try:
            self.check(status, data if isinstance(data, dict) else {})
            if status != 200:
                kind = TransientError if status in (408, 429) or status >= 500 else CallError
                raise kind(self.failure(f"HTTP {status}"))
            if not isinstance(data, dict):
                raise TransientError(self.failure("its reply is not a JSON object"))
        except TransientError as error:
            fault = find_fault(response)
            error.retry_after = retry_after(fault) if fault else None
            raise
        return data

    def check(self, status: int, data: dict[str, Any]) -> None:
        """Raise for a failure that this service reports in a way of its own."""

    def failure(self, cause: object) -> str:
        """An error message that names the service."""
        return f"{self.name}: {shorten(scrub(str(cause)), 200).rstrip('.')}."

    async def close(self) -> None:
        await self._transport.close()


class _Page(Struct):
    title: str = ""
    extract: str | None = None
    missing: bool = False
    invalid: bool = False
    special: bool = False
    pageprops: dict[str, Any] = {}


class _Found(Struct):
    pages: list[_Page] = []
    search: list[_Page] = []


class Wikipedia(Service, PageSource):
    """`site` is a language's code, such as `ja`, or the address of a wiki's api.php."""

    def __init__(self, site: str) -> None:
        if re.fullmatch("[a-z]{2,12}(-[a-z]{1,12}){0,2}", site):
            site = f"https://{site}.wikipedia.org/w/api.php"
        elif "://" not in site:
            raise KurabeError(
                f"--tool wikipedia:{site} must name a language, as in wikipedia:ja,"
                " or the address of a wiki's api.php."
            )
        contact = " ".join(os.environ.get("KURABE_CONTACT", "").split())
        super().__init__("Wikipedia", site, at_once=3, contact=contact)
        self.identity = f"wikipedia 1 {self.url.with_user(None)}"
        self._pages: dict[str, Sequence[str] | None] = {}

    def check(self, status: int, data: dict[str, Any]) -> None:
        if status == 200 and isinstance(error := data.get("error"), dict):
            transient = str(error.get("code")).startswith(_TRANSIENT)
            raise (TransientError if transient else CallError)(
                self.failure(error.get("info", error))
            )

    async def page(self, title: str) -> Sequence[str] | None:
        if len(title) > _LONGEST_TITLE or re.search(r"[|\x00-\x1f]", title):  # `|` lists titles.
            return None
        if title in self._pages:
            return self._pages[title]
        page = await self._fetch(title)
        if page is None or page.missing:
            # As in the site's own search box, letter case may differ.
            near = await self._query(list="search", srsearch=title, srwhat="nearmatch")
            page = await self._fetch(near.search[0].title) if near.search else None
        sentences = None
        if page and page.extract and "disambiguation" not in page.pageprops:
            sentences = split_sentences(_HEADING.sub("", page.extract))
        if len(self._pages) >= _KEPT_PAGES:
            del self._pages[next(iter(self._pages))]
        self._pages[title] = sentences
        return sentences

    async def similar(self, query: str, count: int) -> Sequence[str]:
        # Only the words are sent: quotes, dashes and colons are the search engine's operators.
        if not (words := " ".join(re.findall(r"\w+(?:'\w+)?", query))[:_LONGEST_TITLE]):
            return ()
        found = await self._query(
            list="search", srsearch=words, srwhat="text", srlimit=str(count + 1), srprop=""
        )
        titles = [hit.title for hit in found.search if hit.title.casefold() != query.casefold()]
        return titles[:count]

    async def _fetch(self, title: str) -> _Page | None:
        found = await self._query(
            titles=title,
            redirects="1",
            prop="extracts|pageprops",
            explaintext="1",
            ppprop="disambiguation",
        )
        page = next(iter(found.pages), None)
        if page and page.extract is None and not (page.missing or page.invalid or page.special):
            raise KurabeError(self.failure("it lacks the TextExtracts extension"))
        return page

    async def _query(self, **query: str) -> _Found:
        reply = await self.get({"action": "query", "format": "json", "formatversion": "2", **query})
        try:
            return msgspec.convert(reply.get("query", {}), _Found)
        except msgspec.ValidationError as error:
            raise CallError(self.failure(f"its reply is not MediaWiki's: {error}")) from None


class WebSearch(Service, Tool):
    """SerpApi's answer box, else the knowledge graph, else the first few results."""

    def __init__(self, address: str, language: Language) -> None:
        self._key = key_from("SERPAPI_API_KEY", "SERPAPI_KEY") or ""
        if not self._key:
            raise KurabeError("--tool serpapi needs a key: set SERPAPI_API_KEY.")
        super().__init__("SerpApi", address or "https://serpapi.com/search", at_once=8)
        self._language = language
        self._words = wording("serpapi", language)
        self.spec = text_spec("web_search", "query", self._words["description"])
        self.identity = f"serpapi 1 {self.url.with_user(None).without_query_params('api_key')}"

    def check(self, status: int, data: dict[str, Any]) -> None:
        error = str(data.get("error", ""))
        if status in (401, 403):
            raise SourceError(f"{self.failure(error or 'refused')} Check SERPAPI_API_KEY.")
        if status == 429 and "run out of searches" in error:
            raise SourceError(self.failure(error))
        # A search that found nothing has an `error` too, but its status is Success.
        if status == 200 and _first(data.get("search_metadata")).get("status") == "Error":
            raise TransientError(self.failure(error or "the search failed"))

    async def run(self, arguments: Arguments, history: History) -> str:
        query = {"engine": "google", "hl": self._language, **self.url.query}
        page = await self.get(query | {"q": arguments["query"], "api_key": self._key})
        box = _first(page.get("answer_box") or page.get("answer_box_list"))
        return (
            next((text for name in _ANSWERS if (text := _text(box.get(name)))), "")
            or _facts(box)
            or _facts(_first(page.get("knowledge_graph")))
            or _results(page.get("organic_results"))
            or self._words["nothing"]
        )


def _first(section: Any) -> dict[str, Any]:
    """A section of a reply, which may be missing, an object, or a list of objects."""
    section = section[0] if isinstance(section, list) and section else section
    return section if isinstance(section, dict) else {}


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(item for item in value if isinstance(item, str))
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _facts(section: dict[str, Any]) -> str:
    facts = {
        name: text
        for name, value in section.items()
        if (text := _text(value))
        and not name.removesuffix("s").endswith(_LINK_FIELDS)
        and not text.startswith(("http", "data:"))
    }
    if not facts.keys() - {"title", "type"}:  # A bare name answers nothing.
        return ""
    return "\n".join(f"{name.replace('_', ' ')}: {text}" for name, text in facts.items())


def _results(results: Any) -> str:
    hits = map(_first, results[:RESULTS] if isinstance(results, list) else ())
    lines = (": ".join(filter(None, map(_text, (h.get("title"), h.get("snippet"))))) for h in hits)
    return "\n".join(f"- {line}" for line in lines if line)
