"""Wikipedia's pages, in any language, or those of any MediaWiki with TextExtracts."""

import os
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.environments.pages import PageSource, split_sentences
from kurabe.environments.service import Service
from kurabe.models.base import CallError, TransientError

_LONGEST_TITLE = 255
_KEPT_PAGES = 256
_HEADING = re.compile(r"^=+ .* =+$", re.MULTILINE)
_TRANSIENT = ("maxlag", "ratelimited", "readonly", "internal_api_error", "cirrussearch-too-busy")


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


class _Api(Service):
    def check(self, status: int, data: dict[str, Any]) -> None:
        if status == 200 and isinstance(error := data.get("error"), dict):
            transient = str(error.get("code")).startswith(_TRANSIENT)
            raise (TransientError if transient else CallError)(
                self.failure(error.get("info", error))
            )


class Wikipedia(PageSource):
    """`site` is a language's code, such as `ja`, or the address of a wiki's api.php."""

    remote = True

    def __init__(self, site: str) -> None:
        if re.fullmatch("[a-z]{2,12}(-[a-z]{1,12}){0,2}", site):
            site = f"https://{site}.wikipedia.org/w/api.php"
        elif "://" not in site:
            raise KurabeError(
                f"--tool wikipedia:{site} must name a language, as in wikipedia:ja,"
                " or the address of a wiki's api.php."
            )
        contact = " ".join(os.environ.get("KURABE_CONTACT", "").split())
        self._api = _Api("Wikipedia", site, at_once=3, contact=contact)
        self.identity = f"wikipedia 1 {self._api.url.with_user(None)}"
        self._pages: dict[str, Sequence[str] | None] = {}

    async def close(self) -> None:
        await self._api.close()

    async def page(self, title: str) -> Sequence[str] | None:
        if len(title) > _LONGEST_TITLE or re.search(r"[|\x00-\x1f]", title):  # `|` parts titles.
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
            raise KurabeError(self._api.failure("it lacks the TextExtracts extension"))
        return page

    async def _query(self, **query: str) -> _Found:
        reply = await self._api.get(
            {"action": "query", "format": "json", "formatversion": "2", **query}
        )
        try:
            return msgspec.convert(reply.get("query", {}), _Found)
        except msgspec.ValidationError as error:
            raise CallError(self._api.failure(f"its reply is not MediaWiki's: {error}")) from None
