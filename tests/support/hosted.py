"""Scripted OpenAI and Anthropic services with batches, held to their official SDKs' types.

A mock that we wrote could share a mistake of ours, so each request and reply is checked.
"""

import json
import random
from collections.abc import Iterator
from email.parser import BytesParser
from functools import cache
from importlib import import_module

from pydantic import TypeAdapter
from support.cli import truthful
from support.server import ScriptedServer, Status, error

_TIME = "2026-12-01T00:00:00Z"


@cache
def _adapter(name):
    module, _, attribute = name.rpartition(".")
    return TypeAdapter(getattr(import_module(module), attribute))


def _keys(value, path=""):
    """Every key's path. Pydantic checks an iterable only as it is walked."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from _keys(inner, f"{path}.{key}")
    elif isinstance(value, list | Iterator):
        for index, inner in enumerate(value):
            yield from _keys(inner, f"{path}.{index}")


def check_request(name, body):
    """Raise unless a body fits the SDK's type, and has no field that the type lacks."""
    unknown = set(_keys(body)) - set(_keys(_adapter(name).validate_python(body)))
    assert not unknown, f"{name} has no {sorted(unknown)}"


def checked(name, reply):
    _adapter(name).validate_python(reply)
    return reply


def response(*items, status="completed", **more):
    """A reply of the Responses API. Text stands for a message."""
    output = [said(item) if isinstance(item, str) else item for item in items]
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 10,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": 110,
    }
    made = {"id": "resp", "object": "response", "created_at": 0, "model": "m", "status": status}
    made |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": usage}
    return checked("openai.types.responses.Response", made | {"output": output} | more)


def said(text, **more):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    made = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    return made | {"content": content} | more


class Hosted(ScriptedServer):
    """`answer` gets a call's body, and gives its text, a whole reply, a `Status` or "expired".

    `at` may hold a function for each stage: upload, create, created, status and results. If it
    returns something, that is the response. A batch ends at its second poll unless `holding`.
    """

    def __init__(self, answer=truthful):
        super().__init__(self._route)
        self.answer, self.at, self.holding, self.refusing = answer, {}, False, ""
        self.direct, self.batches, self.files = [], {}, {}

    @property
    def sizes(self):
        return [len(batch["calls"]) for batch in self.batches.values()]

    @property
    def options(self):
        return "-m", f"{self.source}:m", "--base-url", self.url

    def _stage(self, name):
        return self.at[name]() if name in self.at else None

    def _route(self, body):
        request = self.received[-1]
        path, _, query = request.path.partition("?")
        match request.method, path.removeprefix("/v1/").replace("messages/", "").split("/"):
            case "POST", ["files"]:
                return self._stage("upload") or self._upload(request)
            case "GET", ["files", file, "content"]:
                return self._stage("results") or Status(200, self.files[file])
            case "POST", ["batches"]:
                return self._stage("create") or self._create(body)
            case "GET", ["batches"]:
                listed = [self._described(name) for name in reversed(self.batches)]
                return {"data": listed[:1] if query == "limit=1" else listed, "has_more": False}
            case _, ["batches", name, *rest]:
                return self._one(name, *rest) if name in self.batches else error(404, "no batch")
        self.direct.append(body)
        return self._reply(path, body)

    def _one(self, name, action=None):
        batch = self.batches[name]
        if action == "results":
            return self._stage("results") or Status(200, self.files[name])
        if action is None and (instead := self._stage("status")):
            return instead
        batch["polls"] += 1
        batch["cancelled"] |= action == "cancel"
        due = batch["cancelled"] or (batch["polls"] > 1 and not self.holding)
        if due and not batch["ended"]:
            calls = list(batch["calls"].items())
            half = len(calls) // 2 if batch["cancelled"] else len(calls)
            results = [(key, self._reply(batch["path"], body)) for key, body in calls[:half]]
            results += [(key, "cancelled") for key, _ in calls[half:]]
            random.Random(0).shuffle(results)
            self._write(name, results)
            batch["ended"] = True
        return self._described(name)

    def _create(self, body):
        path, calls = self._calls(body)
        batch = {"calls": dict(calls), "path": path, "metadata": body.get("metadata")}
        assert len(batch["calls"]) == len(calls)
        name = f"batch_{len(self.batches)}"
        self.batches[name] = batch | {"polls": 0, "ended": False, "cancelled": False}
        return self._stage("created") or self._described(name)


def _jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


class OpenAI(Hosted):
    source = "openai"

    def _reply(self, path, body):
        if path.endswith("/responses"):
            kind = "responses.response_create_params.ResponseCreateParamsNonStreaming"
        else:
            kind = "chat.completion_create_params.CompletionCreateParamsNonStreaming"
        check_request(f"openai.types.{kind}", body)
        if not isinstance(text := self.answer(body), str) or text == "expired":
            return text
        if path.endswith("/responses"):
            return response(text)
        message = {"role": "assistant", "content": text}
        made = {"id": "c", "object": "chat.completion", "created": 0, "model": "m"}
        made["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        made["usage"] = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return checked("openai.types.chat.ChatCompletion", made)

    def _upload(self, request):
        head = f"Content-Type: {request.headers['Content-Type']}\n\n".encode()
        parts = BytesParser().parsebytes(head + request.body).get_payload()
        form = {p.get_param("name", header="content-disposition"): p for p in parts}
        assert form["purpose"].get_payload() == "batch"
        assert form["file"].get_filename().endswith(".jsonl")
        self.files[name := f"file-{len(self.files)}"] = form["file"].get_payload(decode=True)
        made = {"id": name, "bytes": 1, "created_at": 0, "filename": "f", "object": "file"}
        return checked("openai.types.FileObject", made | {"purpose": "batch", "status": "uploaded"})

    def _calls(self, body):
        check_request("openai.types.BatchCreateParams", body)
        lines = list(map(json.loads, self.files[body["input_file_id"]].splitlines()))
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        return body["endpoint"], [(line["custom_id"], line["body"]) for line in lines]

    def _write(self, name, results):
        good, bad = [], []
        for key, reply in results:
            line = {"id": "r", "custom_id": key, "response": None, "error": None}
            if isinstance(reply, str):
                bad.append(line | {"error": {"code": f"batch_{reply}", "message": reply}})
            elif isinstance(reply, Status):
                bad.append(line | {"response": {"status_code": reply.code, "body": reply.body}})
            else:
                good.append(line | {"response": {"status_code": 200, "body": reply}})
        self.files |= {f"{name}-out": _jsonl(good), f"{name}-err": _jsonl(bad)}

    def _described(self, name):
        batch = self.batches[name]
        ended = "cancelled" if batch["cancelled"] else "completed"
        made = {"id": name, "object": "batch", "completion_window": "24h", "created_at": 0}
        made |= {"endpoint": batch["path"], "input_file_id": "f", "metadata": batch["metadata"]}
        made["status"] = ended if batch["ended"] else "in_progress"
        if self.refusing:
            made |= {"status": "failed", "errors": {"data": [{"message": self.refusing}]}}
        for field, file in (("output_file_id", f"{name}-out"), ("error_file_id", f"{name}-err")):
            made[field] = file if self.files.get(file) else None
        return checked("openai.types.Batch", made)


class Anthropic(Hosted):
    source = "anthropic"

    def _reply(self, path, body):
        # The SDK has the later version of the API, which dropped the sampling parameters.
        known = {key: body[key] for key in body.keys() - {"temperature", "top_p"}}
        check_request(
            "anthropic.types.message_create_params.MessageCreateParamsNonStreaming", known
        )
        turns = [{"content": m["content"][-1].get("text", "")} for m in body["messages"]]
        if (
            not isinstance(text := self.answer(body | {"messages": turns}), str)
            or text == "expired"
        ):
            return text
        made = {"id": "m", "type": "message", "role": "assistant", "model": "m"}
        made |= {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
        made["usage"] = {"input_tokens": 100, "output_tokens": 10}
        return checked("anthropic.types.Message", made)

    def _calls(self, body):
        assert body.keys() == {"requests"}
        assert all(len(call["custom_id"]) <= 64 for call in body["requests"])
        return "/v1/messages", [(call["custom_id"], call["params"]) for call in body["requests"]]

    def _write(self, name, results):
        def result(reply):
            if isinstance(reply, str):
                return {"type": reply.replace("cancelled", "canceled")}
            if not isinstance(reply, Status):
                return {"type": "succeeded", "message": reply}
            kind = "invalid_request_error" if reply.code == 400 else "api_error"
            inner = {"type": kind, "message": reply.body["error"]["message"]}
            return {"type": "errored", "error": {"type": "error", "error": inner}}

        kind = "anthropic.types.messages.MessageBatchIndividualResponse"
        lines = (checked(kind, {"custom_id": key, "result": result(r)}) for key, r in results)
        self.files[name] = _jsonl(lines)

    def _described(self, name):
        batch = self.batches[name]
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        counts["succeeded" if batch["ended"] else "processing"] = len(batch["calls"])
        made = {"id": name, "type": "message_batch", "created_at": _TIME, "expires_at": _TIME}
        made["request_counts"] = counts
        made["processing_status"] = "ended" if batch["ended"] else "in_progress"
        made["cancel_initiated_at"] = _TIME if batch["cancelled"] else None
        if batch["ended"]:
            made["results_url"] = f"{self.origin}/v1/messages/batches/{name}/results"
        return checked("anthropic.types.messages.MessageBatch", made)
