"""Dropping or renaming the request parameters that a service refuses."""

import re
from collections.abc import Collection
from typing import Any

from kurabe.models.base import Adapted, SourceError
from kurabe.models.remote.faults import Fault

FEWER_ALTERNATIVES = 5
_LIMITS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_CONSEQUENCES = {
    "temperature": "it samples at its own default temperature, and replies can vary between calls",
    "seed": "its samples are not seeded",
    "stop": "replies are cut at the stop strings after they arrive",
    "stop_sequences": "replies are cut at the stop strings after they arrive",
    "tools": "agents write their steps as text",
}
_NO_SCHEMA = "Use a strategy that does not constrain the output, or another model."
_NO_LOGPROBS = "The logprob strategy needs log-probabilities: use another strategy or model."
_ESSENTIAL = {
    "response_format": _NO_SCHEMA,
    "structured_outputs": _NO_SCHEMA,
    "output_config": _NO_SCHEMA,
    "format": _NO_SCHEMA,
    "logprobs": _NO_LOGPROBS,
    "top_logprobs": _NO_LOGPROBS,
}
_LEAST_NEEDED_FIRST = ("seed", "stop", "temperature", *_ESSENTIAL)
_WORDS = {
    "tools": r"tools|tool[ _]choice|tool[ -](use|call\w*)|function[ -]call\w*",
    "response_format": r"response[ _]format|json[ _]schema|json mode|structured outputs?",
    "output_config": r"output_config|output format|structured outputs?",
    "format": r"schema",
    "logprobs": r"logprobs|log[ -]probabilit\w+",
    "think": r"think(ing)?",
}
_REFUSED = re.compile(
    r"unsupported|not (\w+ ){0,2}(support|allow|permitt|enabl|accept|implement|availabl)"
    r"|n't support|unknown (name|field|param|arg)|unknown_param|unrecogni[sz]ed|unexpected"
    r"|extra_forbidden|deprecated|removed|requires --|no endpoints found|may only be"
    r"|only .{0,30}(support|allow)|invalid (json )?schema"
)
_OUT_OF_RANGE = re.compile(r"less than|at most|maximum|between|greater than|<=|\brange\b")
_SYSTEM = "the system role"
_NO_SYSTEM_ROLE = re.compile(
    r"system (role|messages?) (is |are )?not supported|does not support 'system'"
    r"|developer instruction is not enabled|roles must alternate"
)


class Adaptations:
    """What one model's service has refused so far.

    Each change removes the very thing that was refused from all later calls, and `Adapted` is
    raised only for a call that carried it. So the sender's resending always comes to an end.
    """

    def __init__(self, options: Collection[str]) -> None:
        self._options = options
        self._notes: dict[str, str] = {}
        self.alternatives = 20
        """How many of the likeliest tokens to ask for."""

    def refused(self, parameter: str) -> bool:
        return parameter in self._notes

    def apply(self, body: dict[str, Any]) -> str:
        """Change a body to suit the service, and return a note if that can change the reply."""
        notes = []
        for parameter, note in self._notes.items():
            if parameter in body:
                value = body.pop(parameter)
                if parameter in _LIMITS:
                    body[_LIMITS[parameter]] = value
                elif parameter in ("temperature", "tools"):
                    notes.append(note)
        if _SYSTEM in self._notes and _has_system_turn(body):
            system, first, *rest = body["messages"]
            joined = first | {"content": f"{system['content']}\n\n{first['content']}"}
            body["messages"] = [joined, *rest]
            notes.append(self._notes[_SYSTEM])
        return " ".join(notes)

    def learn(self, fault: Fault, sent: dict[str, Any]) -> Exception | None:
        """The error to raise if a failure is the refusal of something that was sent."""
        if fault.status not in (400, 403, 404, 422, 500, 501) or fault.too_long:
            return None
        if self._too_many_alternatives(fault, sent):
            self.alternatives = FEWER_ALTERNATIVES
            return Adapted(
                f"The service lists only its {FEWER_ALTERNATIVES} likeliest tokens, "
                "so labels outside them get no probability."
            )
        if _has_system_turn(sent) and _NO_SYSTEM_ROLE.search(fault.text):
            note = "The model has no system role, so the instruction opens the first message."
            return Adapted(self._notes.setdefault(_SYSTEM, note))
        parameter = self._refused_parameter(fault, sent)
        return self._drop(parameter, fault, sent[parameter]) if parameter else None

    def _drop(self, parameter: str, fault: Fault, value: Any) -> Exception:
        if parameter == "temperature" and value and _OUT_OF_RANGE.search(fault.text):
            return SourceError(f"{fault} Choose a temperature within that range.")
        if parameter in self._options:
            return SourceError(f"{fault} Change or remove --model-option {parameter}.")
        if parameter in _ESSENTIAL:
            return SourceError(f"{fault} {_ESSENTIAL[parameter]}")
        if parameter in _LIMITS:
            other = _LIMITS[parameter]
            if self.refused(other) or not _REFUSED.search(fault.text):
                return SourceError(f"{fault} Try another --max-tokens, or another model.")
            consequence = f"the limit is sent as {other}"
        else:
            consequence = _CONSEQUENCES[parameter]
        note = f"The service refused the parameter {parameter!r}, so {consequence}."
        return Adapted(self._notes.setdefault(parameter, note))

    def _too_many_alternatives(self, fault: Fault, sent: dict[str, Any]) -> bool:
        asked = sent.get("top_logprobs", sent.get("logprobs", 0))
        return (
            "logprobs" in fault.text
            and not {"logprobs", "top_logprobs"} & set(self._options)
            and asked > FEWER_ALTERNATIVES
            and bool(_OUT_OF_RANGE.search(fault.text))
        )

    def _refused_parameter(self, fault: Fault, sent: dict[str, Any]) -> str | None:
        known = (*_CONSEQUENCES, *_LIMITS, *_ESSENTIAL, *self._options)
        suspects = [name for name in known if name in sent]
        message = fault.message.lower()
        if "can handle the requested parameters" in message:  # OpenRouter does not say which.
            return next((name for name in _LEAST_NEEDED_FIRST if name in sent), None)
        refusal = _REFUSED.search(fault.text)
        named = {
            name: found.start()
            for name in suspects
            if (found := re.search(rf"\b({_WORDS.get(name, re.escape(name))})\b", message))
        }
        # Some models refuse tools in the name of another parameter that they clash with.
        if refusal and "tools" in named:
            return "tools"
        if (field := re.split(r"[.\[]", fault.param)[0]) in suspects:
            return field
        if named and (refusal or _OUT_OF_RANGE.search(message)):
            return min(named, key=named.__getitem__)
        return None


def _has_system_turn(body: dict[str, Any]) -> bool:
    """Whether the conversation opens with a lone system turn that can join the next."""
    roles = [turn["role"] for turn in body.get("messages", ())[:2]]
    return roles == ["system", "user"]
