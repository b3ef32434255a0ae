"""Web search through SerpApi."""

from typing import Any

from kurabe.core.case import Language
from kurabe.core.errors import KurabeError
from kurabe.core.secrets import key_from
from kurabe.environments.base import wording
from kurabe.environments.service import Service
from kurabe.environments.tool import Arguments, History, Tool, text_spec
from kurabe.models.base import SourceError, TransientError

RESULTS = 5
_ANSWERS = ("result", "answer", "snippet", "snippet_highlighted_words", "list", "definitions")
_LINK_FIELDS = ("link", "kgmid", "image", "thumbnail", "stick", "url", "entity_type")


class _Api(Service):
    def check(self, status: int, data: dict[str, Any]) -> None:
        error = str(data.get("error", ""))
        if status in (401, 403):
            raise SourceError(f"{self.failure(error or 'refused')} Check SERPAPI_API_KEY.")
        if status == 429 and "run out of searches" in error:
            raise SourceError(self.failure(error))
        # A search that found nothing has an `error` too, but its status is Success.
        if status == 200 and _first(data.get("search_metadata")).get("status") == "Error":
            raise TransientError(self.failure(error or "the search failed"))


class WebSearch(Tool):
    """The answer box, else the knowledge graph, else the first few results."""

    remote = True

    def __init__(self, address: str, language: Language) -> None:
        self._key = key_from("SERPAPI_API_KEY", "SERPAPI_KEY") or ""
        if not self._key:
            raise KurabeError("--tool serpapi needs a key: set SERPAPI_API_KEY.")
        self._api = _Api("SerpApi", address or "https://serpapi.com/search", at_once=8)
        self._language = language
        self._words = wording("serpapi", language)
        self.spec = text_spec("web_search", "query", self._words["description"])
        self.identity = f"serpapi 1 {self._api.url.with_user(None).without_query_params('api_key')}"

    async def close(self) -> None:
        await self._api.close()

    async def run(self, arguments: Arguments, history: History) -> str:
        query = {"engine": "google", "hl": self._language, **self._api.url.query}
        page = await self._api.get(query | {"q": arguments["query"], "api_key": self._key})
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
