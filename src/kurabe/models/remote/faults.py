"""Reading a service's error response, and classifying it as an error of `models.base`."""

import math
import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from time import time
from typing import Any

from msgspec import Struct

from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, inert, shorten
from kurabe.models.base import CallError, PromptTooLong, SourceError, TransientError
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.transport import Response

_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|(exceeds?|longer than|greater than|larger than) (the )?(\w+'?s? ){0,3}"
    r"(context|maximum model length|maximum number of tokens)"
    r"|input (is )?too long|reduce the length of the messages|request_too_large"
    r"|max_new_tokens. must be <=|string_above_max_length"
)
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)"
    r"|billing_error|billing_hard_limit|credit balance is too low|specified (\w+ )?api usage limits"
)
_BAD_KEY = re.compile(
    r"invalid_api_key|api_key_invalid|api key not valid|(incorrect|valid) api key"
)
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|not a valid model|invalid[ _]model|unknown[ _]model"
    r"|model( \S+)? (does not exist|not found|not exist)|model_decommissioned"
)
_FILTERED = re.compile(r"content_filter|content_policy|moderation|flagged|guardrail|invalid_prompt")
_NO_MEMORY = re.compile(r"requires more system memory|unable to load model")
_STATUS_OF_KIND = {
    "rate_limit": 429,
    "resource_exhausted": 429,
    "authentication_error": 401,
    "invalid_request": 400,
    "content_filter": 400,
}


class Fault(Struct, frozen=True):
    """An error response. Its message has had keys removed."""

    endpoint: Endpoint
    status: int
    """For an error inside HTTP 200, the status that it stands for."""
    message: str
    param: str
    text: str
    """The whole error in lower case: its message, codes and details."""
    headers: Mapping[str, str]

    def __str__(self) -> str:
        said = f": {self.message.rstrip('.')}" if self.message else ""
        return f"{self.endpoint} answered HTTP {self.status}{said}."

    @property
    def too_long(self) -> bool:
        # Rate limits are often worded in tokens too.
        return self.status != 429 and bool(_TOO_LONG.search(self.text))


def find_fault(response: Response) -> Fault | None:
    """The failure in a response, which some services put inside HTTP 200."""
    data = response.data
    if isinstance(data, list) and data:
        data = data[0]
    error = _error_in(data)
    succeeded = 200 <= response.status < 300
    if succeeded and not error:
        return None
    if not error:
        page = response.raw[:20_000].decode(errors="replace")
        error = data if isinstance(data, dict) else re.sub(r"<[^<>]*>", " ", page)
    fields = error if isinstance(error, dict) else {"message": error}
    message = as_text(fields.get("message") or fields.get("detail") or error or "")
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        message += f": {as_text(metadata['raw'])}"  # OpenRouter passes on its provider's words.
    text = f"{message[:2000]} {as_text(_without_echo(fields))[:4000]}".lower()
    return Fault(
        response.endpoint,
        _implied_status(fields, text) if succeeded else response.status,
        inert(shorten(" ".join(scrub(message).split()), 400)),
        str(fields.get("param") or ""),
        text,
        response.headers,
    )


def classify(fault: Fault, no_model_advice: str, too_long_advice: str) -> Exception:
    """The error to raise for a failure that dropping a parameter cannot fix."""
    if fault.too_long:
        cause = f"The prompt does not fit the window: {fault.message.rstrip('.')}."
        return PromptTooLong(f"{cause} {too_long_advice}".strip())
    if advice := _advice(fault, no_model_advice):
        return SourceError(f"{fault} {advice}")
    retry = fault.status in (402, 408, 409, 425, 429) or fault.status >= 500
    if {"true": True, "false": False}.get(fault.headers.get("x-should-retry", ""), retry):
        throttled = fault.status in (402, 429, 529) or "server busy" in fault.text
        return TransientError(str(fault), retry_after=retry_after(fault), throttled=throttled)
    return CallError(str(fault))


def _advice(fault: Fault, no_model_advice: str) -> str | None:
    """What the user must do, when no call can succeed until then."""
    status, text = fault.status, fault.text
    if 300 <= status < 400:
        target = inert(scrub(fault.headers.get("Location", "").partition("?")[0])[:200])
        return f"Redirects are not followed: if {target!r} is right, make it the base URL."
    if _NO_CREDIT.search(text) or (status == 402 and retry_after(fault) is None):
        return "The account is out of credit. Add some or raise its limit, then run this again."
    if status == 429 and re.search(r'"quotaid":"[^"]*perday', text):
        return "The daily quota is spent. Raise it, or run this again tomorrow."
    if _NO_MEMORY.search(text):
        return "Choose a smaller model or --context-size, or free some memory."
    if status == 407:
        return "Check the proxy's login in HTTP_PROXY, or add the host to NO_PROXY."
    if status < 500 and status != 429 and _NO_MODEL.search(text):
        return no_model_advice
    if status == 401 or (status == 400 and _BAD_KEY.search(text)):
        return key_advice(fault.endpoint)
    if status == 403 and not _FILTERED.search(text):
        return f"Check that the account may use this model. {key_advice(fault.endpoint)}"
    if status in (404, 405, 410, 501):
        return f"Check the base URL and the model's name. {no_model_advice}"
    return None


def key_advice(endpoint: Endpoint) -> str:
    """How to give a server the key that it wants."""
    if endpoint.key:
        return f"Check the key in {endpoint.key_variable}."
    choose = "name the variable that holds its key with --model-option api_key_env=VARIABLE."
    if endpoint.key_variable:
        return f"Set {endpoint.key_variable}, or {choose}"
    return f"Another provider's key is not sent to this host: {choose}"


def _error_in(data: Any) -> Any:
    match data:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"object": "error"}:
            return data
    return None


def _without_echo(fields: dict[str, Any]) -> dict[str, Any]:
    """The error without its quotation of the prompt, whose words must not classify it."""
    match fields:
        case {"metadata": {"flagged_input": _}}:
            return fields | {"metadata": "flagged"}
    return {name: value for name, value in fields.items() if name != "failed_generation"}


def _implied_status(fields: dict[str, Any], text: str) -> int:
    for value in (fields.get("code"), fields.get("status")):
        if re.fullmatch(r"[45]\d\d", str(value)):
            return int(str(value))
    if _BAD_KEY.search(text) or _NO_MODEL.search(text):
        return 400
    return next((status for kind, status in _STATUS_OF_KIND.items() if kind in text), 502)


def retry_after(fault: Fault) -> float | None:
    """The seconds that the service asked for."""
    after = fault.headers.get("Retry-After", "")
    delay = re.search(r'"retrydelay":"([\d.]+)s"', fault.text)
    for written, unit in (
        (fault.headers.get("retry-after-ms", ""), 0.001),
        (after, 1.0),
        (delay[1] if delay else "", 1.0),
    ):
        try:
            if math.isfinite(seconds := float(written) * unit):
                return max(seconds, 0.0)
        except ValueError:
            continue
    try:
        return max(mktime_tz(date) - time(), 0.0) if (date := parsedate_tz(after)) else None
    except (ValueError, OverflowError):
        return None
