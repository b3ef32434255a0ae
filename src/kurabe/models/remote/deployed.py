"""The user's deployed application as the model: each case's fields are posted to it as JSON."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from kurabe.core.case import Fields
from kurabe.core.conversation import written
from kurabe.core.errors import KurabeError, suggest
from kurabe.core.request import Completion, Request
from kurabe.core.secrets import scrub, secret, with_variables
from kurabe.core.text import as_text, digest, encodable, excerpt, inert
from kurabe.data.columns import MISSING, pick
from kurabe.models.base import CallError, ModelSettings, SourceError, TransientError
from kurabe.models.function import DEFAULT_TIMEOUT, Application
from kurabe.models.plain import plain_text
from kurabe.models.remote.endpoint import Endpoint, names_a_key
from kurabe.models.remote.faults import find_fault, retry_after
from kurabe.models.remote.transport import Response, Transport
from kurabe.models.reported import reported

_PARTS = ("context", "tool_calls", "usage")
_OPTIONS = ("reply", *_PARTS, "headers", "body")
_ANSWERS = ("answer", "reply", "response", "output")
_BESIDE = (*_PARTS, "id", "model", "role", "sources", "status", "error", "errors", "detail")
_FIELD = re.compile(r"\{\{\s*(.+?)\s*\}\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HTML = re.compile(r"\s*<(!doctype|html|head|body)\b", re.IGNORECASE)
_SHOWN_CHARS = 300


class DeployedModel(Application):
    """Posts to an address, and finds the answer, context and tool calls in the response."""

    deployed = True

    def __init__(self, name: str, settings: ModelSettings) -> None:
        address = with_variables(name, "The endpoint's address")
        endpoint = Endpoint(address)
        route = "/" if re.split("[?#]", address)[0].endswith("/") else ""
        super().__init__(name if address != name else _without_keys(endpoint, route), settings)
        options = settings.options
        for key in (key for key in options if key not in _OPTIONS):
            raise KurabeError(
                f"{self.name} has no --model-option {key!r}. {suggest(key, _OPTIONS)} An option of"
                " another model goes in its own entry of an experiment's `models`."
            )
        self._paths = {
            key: _path(key, options[key]) for key in ("reply", *_PARTS) if key in options
        }
        self._body = options.get("body")
        if not isinstance(self._body, dict | list | None):
            raise KurabeError('--model-option body must be JSON, such as {"q": "{{ question }}"}.')
        self._named = set(_names_in(self._body))
        headers = _headers(options.get("headers", {}))
        self._transport = Transport(
            [endpoint], route, headers, None, settings.timeout or DEFAULT_TIMEOUT
        )

    @property
    def identity(self) -> str:
        options = scrub(as_text(dict(sorted(self.settings.options.items()))))
        return f"{self.name}, options hash {digest(options)[:12]}"

    def check_case(self, fields: Fields, extra: Fields) -> None:
        known = [*fields, *extra, "prompt", "messages"]
        for name in sorted(self._named - {*known}):
            raise KurabeError(
                f"--model-option body has {{{{ {name} }}}}, which is not among a case's input"
                f" fields. {suggest(name, known)}"
            )
        asks = bool(self._named & {"prompt", "messages"} - {*fields, *extra})
        if self._body is not None and not asks and self._named.isdisjoint(fields):
            raise KurabeError(
                "--model-option body names no input field, so every case would be posted alike."
                f" Put {{{{ {known[0]} }}}} in it."
            )
        self.reads_prompts = asks

    async def close(self) -> None:
        await self._transport.close()

    async def complete(self, request: Request) -> Completion:
        body = request.fields
        if self._body is not None:
            asked = {"prompt": plain_text(request), "messages": [*map(written, request.messages)]}
            body = _filled(self._body, asked | request.extra | request.fields)
        response = await self._transport.post(body)
        self._require_success(response)
        try:
            return self._read(response)
        except (ValueError, RecursionError) as error:
            raise CallError(f"{self.name} {error}. It sent: {_shown(response)}") from None

    def _require_success(self, response: Response) -> None:
        if 200 <= (status := response.status) < 300:
            return
        said = f"{self.name} answered HTTP {status}: {_shown(response)}"
        if status in (408, 425, 429) or status >= 500:
            fault = find_fault(response)
            raise TransientError(
                said, retry_after=retry_after(fault) if fault else None, throttled=status == 429
            )
        if status in (401, 407):
            login = """headers='{"Authorization": "Bearer ${TOKEN}"}'"""
            raise SourceError(f"{said}. Check its login, which is given as --model-option {login}.")
        if status < 400:
            target = inert(scrub(response.headers.get("Location", "").partition("?")[0])[:200])
            raise SourceError(
                f"{self.name} redirects to {target!r}. If that is right, give it to -m."
            )
        raise CallError(said)

    def _read(self, response: Response) -> Completion:
        data, kind = response.data, response.headers.get("Content-Type", "").lower()
        if (
            "reply" not in self._paths
            and kind.startswith("text/plain")
            and not isinstance(data, dict)
        ):
            charset = re.search(r"charset=\"?([\w-]+)", kind)
            try:
                text = response.raw.decode(charset[1] if charset else "utf-8-sig", "replace")
            except LookupError:
                raise ValueError(f"answered in an unknown encoding, {kind[:80]!r}") from None
            if not _HTML.match(text):
                return Completion(scrub(text))
        if data is None:
            raise ValueError(f"answered {inert(kind[:80]) or 'something'} that is not a JSON reply")
        answer = self._answer(data)
        parts = {part: self._part(data, part) for part in _PARTS}
        text = scrub(encodable("" if answer is None else as_text(answer)))
        for part, value in parts.items():
            try:
                reported("", **dict.fromkeys(_PARTS) | {part: value})
            except ValueError as error:
                if part in self._paths or part == "tool_calls":
                    raise ValueError(f"sent a response whose {error}") from None
                parts[part] = None  # It only shares the name, and nobody asked for it.
        return reported(text, **parts)

    def _answer(self, data: Any) -> Any:
        if (path := self._paths.get("reply")) is None:
            if not isinstance(data, dict | list):
                return data
            path = _plain_path(data)
        answer = pick(data, path)
        if answer is MISSING:
            raise ValueError(f"has nothing at the reply's path {'.'.join(path)!r}")
        if not answer and isinstance(data, dict) and data.get("error"):
            raise ValueError("reported an error in place of a reply")
        return answer

    def _part(self, data: Any, part: str) -> Any:
        """A part of a response, or None if it is not reported."""
        path = self._paths.get(part, (part,))
        if (value := pick(data, path)) is not MISSING:
            return [] if value is None and part != "usage" else value
        if part not in self._paths:
            return None
        around = pick(data, path[:-1])
        misspelt = isinstance(around, dict) and get_close_matches(path[-1], around, cutoff=0.8)
        if around is MISSING or misspelt:
            raise ValueError(f"has nothing at the path of {part}, {'.'.join(path)!r}")
        return None if part == "usage" else []  # Many services leave out an empty list.


def _plain_path(data: dict[str, Any] | list[Any]) -> tuple[str, ...]:
    """Where the answer is, if a response leaves no doubt of it."""
    keys = [key for key in data if key not in _BESIDE] if isinstance(data, dict) else []
    if len(found := [key for key in keys if key.lower() in _ANSWERS] or keys) == 1:
        value = pick(data, (found[0],))  # type: ignore[arg-type]
        if isinstance(value, dict) and {"role", "content"} <= value.keys():
            return (found[0], "content")
        if found[0].lower() in _ANSWERS or not isinstance(value, dict | list):
            return (found[0],)
    raise ValueError(
        "has no one key that plainly holds its answer. Name it with --model-option reply=a.b.0,"
        " or give reply=. for the whole response"
    )


def _without_keys(endpoint: Endpoint, route: str) -> str:
    base, mark, query = str(endpoint).partition("?")
    return f"{base.rstrip('/')}{route}{mark}{query}"


def _path(option: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        raise KurabeError(f"--model-option {option} must be a path in the response, such as a.b.0.")
    return tuple(key for key in re.split(r"[.\[\]]", str(value).removeprefix("$.")) if key)


def _headers(given: Any) -> dict[str, str]:
    """The headers to send, with each `${NAME}` filled from the environment."""
    if not isinstance(given, dict):
        raise KurabeError(
            """--model-option headers must be JSON: '{"Authorization": "Bearer ${TOKEN}"}'."""
        )
    headers = {}
    for name, value in given.items():
        text = with_variables(as_text(value), f"The header {name}").strip()
        if not (_HEADER_NAME.fullmatch(str(name)) and text.isprintable()):
            raise KurabeError(f"The header {name!r} holds characters that HTTP does not allow.")
        if text == as_text(value).strip() and (names_a_key(name) or name.lower() == "cookie"):
            for written_key in (text, text.rpartition(" ")[2]):
                secret(written_key)
            if text and scrub(as_text([text])) == as_text([text]):
                raise KurabeError(
                    f"The header {name} looks like a key, and could not be kept out of the store."
                    " Put it in the environment, and write ${NAME} in its place, in single quotes."
                )
        headers[name] = text
    return headers


def _names_in(body: Any) -> Iterator[str]:
    if isinstance(body, str):
        yield from _FIELD.findall(body)
    elif isinstance(body, dict | list):
        for value in body.values() if isinstance(body, dict) else body:
            yield from _names_in(value)


def _filled(body: Any, values: Fields) -> Any:
    """A text that is only one `{{ field }}` becomes that field's value, whatever its type."""
    if isinstance(body, dict):
        return {key: _filled(value, values) for key, value in body.items()}
    if isinstance(body, list):
        return [_filled(value, values) for value in body]
    if not isinstance(body, str):
        return body
    if (alone := _FIELD.match(body)) and alone.end() == len(body):
        return values[alone[1]]
    return _FIELD.sub(lambda found: as_text(values[found[1]]), body)


def _shown(response: Response) -> str:
    text = scrub(response.raw[:100_000].decode(errors="replace"))
    return inert(excerpt(text, _SHOWN_CHARS)) or "(nothing)"
