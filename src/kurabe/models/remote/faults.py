"""What went wrong with a call: an error response, a refused parameter or an abandoned reply."""

import math
import re
from collections.abc import Collection, Mapping
from email.utils import mktime_tz, parsedate_tz
from time import time
from typing import Any

from msgspec import UNSET, Struct

from kurabe.core.request import Completion
from kurabe.core.secrets import scrub
from kurabe.core.text import as_text, excerpt, inert, shorten
from kurabe.models.base import Adapted, CallError, PromptTooLong, SourceError, TransientError
from kurabe.models.remote.endpoint import Endpoint
from kurabe.models.remote.services import SERVICES, Finish, Reason, finish_of, says
from kurabe.models.remote.transport import Response, decode

_FEWER_ALTERNATIVES = 5
_LIMITS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_LEAST_NEEDED_FIRST = ("seed", "stop", "temperature", *SERVICES.essential_parameters)
_SYSTEM = "the system role"
_SHORT_ANSWER = re.compile(r"[!-~]+|\S{1,12}|[^:：]{1,30}[:：].{1,40}")
"""One word, or a last line such as "Answer: New York"."""
_SENTENCE_END = re.compile(r"([.!?。！？」]|```)[\"'”*)）]*$")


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
        return self.status != 429 and says("too_long", self.text)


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
        inert(excerpt(scrub(message), 400)),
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
    if says("no_credit", text) or (status == 402 and retry_after(fault) is None):
        return "The account is out of credit. Add some or raise its limit, then run this again."
    if status == 429 and re.search(r'"quotaid":"[^"]*perday', text):
        return "The daily quota is spent. Raise it, or run this again tomorrow."
    if says("no_memory", text):
        return "Choose a smaller model or --context-size, or free some memory."
    if status == 407:
        return "Check the proxy's login in HTTP_PROXY, or add the host to NO_PROXY."
    if status < 500 and status != 429 and says("no_model", text):
        return no_model_advice
    if status == 401 or (status == 400 and says("bad_key", text)):
        return key_advice(fault.endpoint)
    if status == 403 and not says("filtered", text):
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
    if says("bad_key", text) or says("no_model", text):
        return 400
    return next((code for kind, code in SERVICES.implied_statuses.items() if kind in text), 502)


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


class Adaptations:
    """What one model's service has refused so far.

    Each change removes the very thing that was refused from all later calls, and `Adapted` is
    raised only for a call that carried it. So the sender's resending always comes to an end.
    """

    def __init__(self, options: Collection[str]) -> None:
        self._options = options
        self.notes: dict[str, str] = {}
        """What the user was told, by the thing that was refused."""
        self.alternatives = 20
        """How many of the likeliest tokens to ask for."""

    def refused(self, parameter: str) -> bool:
        return parameter in self.notes

    def adopt(self, refused: str, note: str) -> Adapted:
        """Do without something from now on."""
        return Adapted(self.notes.setdefault(refused, note))

    def apply(self, body: dict[str, Any]) -> str:
        """Change a body to suit the service, and return a note if that can change the reply."""
        notes = []
        for parameter, note in self.notes.items():
            if parameter in body:
                value = body.pop(parameter)
                if parameter in _LIMITS:
                    body[_LIMITS[parameter]] = value
                elif parameter in ("temperature", "tools"):
                    notes.append(note)
        if _SYSTEM in self.notes and _has_system_turn(body):
            system, first, *rest = body["messages"]
            joined = first | {"content": f"{system['content']}\n\n{first['content']}"}
            body["messages"] = [joined, *rest]
            notes.append(self.notes[_SYSTEM])
        return " ".join(notes)

    def learn(self, fault: Fault, sent: dict[str, Any]) -> Exception | None:
        """The error to raise if a failure is the refusal of something that was sent."""
        if fault.status not in (400, 403, 404, 422, 500, 501) or fault.too_long:
            return None
        if self._too_many_alternatives(fault, sent):
            self.alternatives = _FEWER_ALTERNATIVES
            return Adapted(
                f"The service lists only its {_FEWER_ALTERNATIVES} likeliest tokens, "
                "so labels outside them get no probability."
            )
        if _has_system_turn(sent) and says("no_system_role", fault.text):
            note = "The model has no system role, so the instruction opens the first message."
            return self.adopt(_SYSTEM, note)
        parameter = self._refused_parameter(fault, sent)
        return self._drop(parameter, fault, sent[parameter]) if parameter else None

    def _drop(self, parameter: str, fault: Fault, value: Any) -> Exception:
        if parameter == "temperature" and value and says("out_of_range", fault.text):
            return SourceError(f"{fault} Choose a temperature within that range.")
        if parameter in self._options:
            return SourceError(f"{fault} Change or remove --model-option {parameter}.")
        if parameter in SERVICES.essential_parameters:
            return SourceError(f"{fault} {SERVICES.essential_parameters[parameter]}")
        if parameter in _LIMITS:
            other = _LIMITS[parameter]
            if self.refused(other) or not says("refused", fault.text):
                return SourceError(f"{fault} Try another --max-tokens, or another model.")
            consequence = f"the limit is sent as {other}"
        else:
            consequence = SERVICES.optional_parameters[parameter]
        note = f"The service refused the parameter {parameter!r}, so {consequence}."
        return self.adopt(parameter, note)

    def _too_many_alternatives(self, fault: Fault, sent: dict[str, Any]) -> bool:
        asked = sent.get("top_logprobs", sent.get("logprobs", 0))
        return (
            "logprobs" in fault.text
            and not {"logprobs", "top_logprobs"} & set(self._options)
            and asked > _FEWER_ALTERNATIVES
            and says("out_of_range", fault.text)
        )

    def _refused_parameter(self, fault: Fault, sent: dict[str, Any]) -> str | None:
        known = (*SERVICES.optional_parameters, *_LIMITS, *SERVICES.essential_parameters)
        suspects = [name for name in (*known, *self._options) if name in sent]
        message = fault.message.lower()
        if "can handle the requested parameters" in message:  # OpenRouter does not say which.
            return next((name for name in _LEAST_NEEDED_FIRST if name in sent), None)
        refusal = says("refused", fault.text)
        named = {}
        for name in suspects:
            words = "|".join(SERVICES.parameter_names.get(name, [re.escape(name)]))
            if found := re.search(rf"\b({words})\b", message):
                named[name] = found.start()
        # Some models refuse tools in the name of another parameter that they clash with.
        if refusal and "tools" in named:
            return "tools"
        if {"temperature", "top_p"} <= named.keys() and says("exclusive", message):
            return "temperature"  # Of the two, only top_p can be the user's option.
        if (field := re.split(r"[.\[]", fault.param)[0]) in suspects:
            return field
        if named and (refusal or says("out_of_range", message)):
            return min(named, key=named.__getitem__)
        return None


def _has_system_turn(body: dict[str, Any]) -> bool:
    """Whether the conversation opens with a lone system turn that can join the next."""
    roles = [turn["role"] for turn in body.get("messages", ())[:2]]
    return roles == ["system", "user"]


class FinishCheck:
    """Judges one model's replies by their finish reasons.

    A missing reason marks an abandoned reply on most servers, but some never give one. So such a
    reply is judged by its text, and by what the server's other replies have had.
    """

    def __init__(self, name: str, *, lenient: bool) -> None:
        self._name = name
        self._lenient = lenient
        self._gives_reasons: bool | None = None

    def __call__(self, completion: Completion, reason: Reason, limit: int | None) -> Finish:
        """How the reply ended. Raises `TransientError` if the service abandoned it."""
        self._gives_reasons = bool(reason) or self._gives_reasons
        if completion.finish != "stop":
            return completion.finish
        if finish := finish_of(reason):
            return finish
        if not reason and limit and completion.usage and completion.usage.output >= limit:
            return "length"
        failed = says("abandoned", (reason or "").lower())
        if not failed and (self._lenient or (not reason and self._is_whole(completion, reason))):
            return "stop"
        said = repr(inert(shorten(scrub(reason), 60))) if reason else "missing"
        advice = " If such replies are whole, add --model-option unknown_finish=stop."
        raise TransientError(
            f"{self._name} did not finish its reply: the finish reason is {said}."
            + ("" if failed else advice)
        )

    def _is_whole(self, completion: Completion, reason: Reason) -> bool:
        if reason is UNSET and not self._gives_reasons:
            return True
        text = completion.tool_calls[-1].arguments if completion.tool_calls else completion.text
        text = text.strip().removeprefix("```json").removesuffix("```").strip()
        if not text or re.match(r'\[?\s*\{|\[\s*"', text):
            return decode(text.encode()) is not None
        if self._gives_reasons is None:
            if _SENTENCE_END.search(text):
                self._gives_reasons = False
            elif _SHORT_ANSWER.fullmatch(text.splitlines()[-1]):
                return True
        return self._gives_reasons is False
