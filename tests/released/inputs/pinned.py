"""`pinned:` is a model that can do everything, and whose reply follows from the request alone."""

import json

from msgspec.structs import replace

import kurabe

STEPS = (
    "Thought: I will work it out.\nAction: calculator[6*7]",
    "I am not sure what to do.",
    "Thought: Perhaps this.\nAction: guess[4]",
    "Thought: Now I know.\nAction: finish[42]",
)


def instance(schema):
    """A value that follows a JSON Schema."""
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type")
    if kind == "object":
        return {name: instance(part) for name, part in schema["properties"].items()}
    if kind == "array":
        return [instance(schema["items"])]
    return {"boolean": True, "number": 1, "integer": 1}.get(str(kind), "42")


class Pinned(kurabe.Model):
    source = "pinned"
    capabilities = replace(
        kurabe.Model.capabilities, tools=True, schema=True, pattern=True, logprobs=True, until=True
    )

    async def complete(self, request):
        if request.candidates:
            scores = tuple(-1.0 - index for index in range(len(request.candidates)))
            return kurabe.Completion("", logprobs=scores)
        if self.name.endswith(":judge"):
            return kurabe.Completion('{"reason": "It does.", "pass": true}')
        if request.schema:
            return kurabe.Completion(json.dumps(instance(request.schema)))
        if "\nObservation:" in request.stop:
            turns = [m for m in request.messages[request.shared :] if m.role == "assistant"]
            return kurabe.Completion(STEPS[min(len(turns), 3)])
        return kurabe.Completion(f"Answer: {request.seed or 42}")


class Plain(Pinned):
    """Text only, with no tools or constraints."""

    source = "plain"
    capabilities = kurabe.Model.capabilities
