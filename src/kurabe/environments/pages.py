"""`search` and `lookup`, over any collection of titled pages."""

import re
from collections.abc import Sequence

from kurabe.core.case import Language
from kurabe.core.text import normalise
from kurabe.environments.base import wording
from kurabe.environments.tool import Arguments, History, Tool, text_spec

SENTENCES = 5
TITLES = 5
_SENTENCE_END = re.compile(
    r"""[「『（]|[」』）]|[。！？]++|[.!?]++["'”’)\]]*+(?:\[\d{1,3}\])*+(?=\s+[^\sa-z])|\n"""
)
_ABBREVIATION = re.compile(
    r"\b(?:[A-Z]|[A-Za-z]\.[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Col|Lt|Capt|Rev|Nos?|Vol|Inc|Ltd"
    r"|Co|Corp|Bros|vs?|ca?|b|d|approx|lit|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.\Z"
)
_LONGEST_QUOTE = 200


class PageSource:
    """A collection of titled pages. Its attributes mean what those of `Tool` do."""

    identity: str
    reusable: bool = True
    remote: bool = False

    async def page(self, title: str) -> Sequence[str] | None:
        """The sentences of the page with this title."""
        raise NotImplementedError

    async def similar(self, query: str, count: int) -> Sequence[str]:
        """The titles of the pages that best match a query."""
        raise NotImplementedError

    async def open(self) -> None:
        """Get ready. Every attempt calls it."""

    async def close(self) -> None:
        """Free what `open` or any call took."""


class _PageTool(Tool):
    def __init__(self, pages: PageSource, language: Language, name: str, parameter: str) -> None:
        self._pages = pages
        self._words = wording("pages", language)
        self.spec = text_spec(name, parameter, self._words[name])
        self.identity, self.remote = pages.identity, pages.remote
        self.reusable = pages.reusable

    async def _page(self, query: str) -> Sequence[str] | None:
        for title in dict.fromkeys((query, _unquoted(query))):
            if sentences := await self._pages.page(title):
                return sentences
        return None


class Search(_PageTool):
    """A page's first five sentences, or five similar titles."""

    def __init__(self, pages: PageSource, language: Language) -> None:
        super().__init__(pages, language, "search", "title")

    async def open(self) -> None:
        await self._pages.open()

    async def close(self) -> None:
        await self._pages.close()

    async def run(self, arguments: Arguments, history: History) -> str:
        query = arguments["title"]
        if sentences := await self._page(query):
            return re.sub("(?<=[。！？」]) ", "", " ".join(sentences[:SENTENCES]))
        titles = await self._pages.similar(_unquoted(query), TITLES)
        listed = ", ".join(f"[{title}]" for title in titles)
        return self._words["similar" if titles else "nothing"].format(query=query, titles=listed)


class Lookup(_PageTool):
    """The next sentence that holds a keyword, in the last page that a search found.

    The page and the place in it are worked out from the attempt's earlier calls, so they are
    right even when those calls were answered from the store.
    """

    def __init__(self, pages: PageSource, language: Language) -> None:
        super().__init__(pages, language, "lookup", "keyword")

    def depends_on(self, history: History) -> History:
        return [call for call in history if call[0] in ("search", "lookup")]

    async def run(self, arguments: Arguments, history: History) -> str:
        keyword, seen = _keyword(arguments), 0
        for name, earlier in reversed(history):
            if name == "lookup":
                seen += _keyword(earlier) == keyword
            elif sentences := await self._page(earlier["title"]):
                hits = [sentence for sentence in sentences if keyword in normalise(sentence)]
                if seen >= len(hits):
                    return self._words["no_more"]
                result = self._words["result"]
                return result.format(number=seen + 1, count=len(hits), sentence=hits[seen])
        return self._words["no_page"]


def split_sentences(text: str) -> list[str]:
    """English or Japanese text as sentences. A line's end always ends one."""
    sentences, start, quote = [], 0, None
    for mark in _SENTENCE_END.finditer(text):
        sign, end = mark[0], mark.end()
        if sign in "「『（」』）":
            quote = end if sign in "「『（" else None
        elif sign == "\n" or not (
            (quote and end - quote < _LONGEST_QUOTE)
            or _ABBREVIATION.search(text, max(start, end - 8), end)
        ):
            sentences.append(text[start:end])
            start, quote = end, None
    return [tidy for sentence in (*sentences, text[start:]) if (tidy := sentence.strip())]


def _keyword(arguments: Arguments) -> str:
    return normalise(_unquoted(arguments["keyword"]))


def _unquoted(text: str) -> str:
    return text.strip("\"'“”‘’「」『』[]` ") or text
