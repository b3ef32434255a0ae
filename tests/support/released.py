"""Comparing with what a release did, through the public surface only."""

import json
import os
import socket
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from support.cli import erratic, label_of, number_of, says, truthful
from support.server import ScriptedServer, last_prompt, likely

GOLDEN = Path(__file__).parents[1] / "released" / "golden"
ORIGIN = "http://models.invalid"


def golden(name, text):
    """The released text. With KURABE_RECORD set, `text` is kept as that if there is none yet."""
    path = GOLDEN / name
    if os.environ.get("KURABE_RECORD") and not path.exists():
        path.write_text(text, encoding="utf-8")
    return path.read_text(encoding="utf-8")


@contextmanager
def fixed_address(script):
    """A scripted server that answers for ORIGIN, as its proxy: a port would be in every key."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1", f"The proxy was bypassed for {host}."
        return resolve(host, *rest, **options)

    others = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    with (
        ScriptedServer(script) as server,
        patch.dict(os.environ, others | {"http_proxy": server.origin}, clear=True),
        patch("socket.getaddrinfo", only_loopback),
    ):
        yield server


def service(body):
    """The models that answered for the runs in fixtures/v1/project."""
    if body["model"] == "judge":
        return json.dumps({"reason": "So it reads.", "pass": "#1" not in last_prompt(body)})
    if body["model"] == "agent":
        return "Action: finish[42]" if len(body["messages"]) > 2 else "Action: calculator[6*7]"
    if body["model"] == "tagger":
        return "Owls_NOUN|fly_NOUN|._PUNCT"
    if body["model"] == "shop":
        return f"We take cards. {last_prompt(body)}"
    if body.get("logprobs"):
        odds = -0.2 - number_of(body) % 3 / 2
        return likely({label_of(number_of(body))[:3]: odds, label_of(number_of(body) + 1)[:3]: -1})
    if body["model"] == "wrong":
        return says(label_of(number_of(body) + 1))
    return truthful(body) if body["model"] == "large" else erratic(body)


def query(store, statement):
    with closing(sqlite3.connect(Path(store) / "store.sqlite")) as connection:
        return connection.execute(statement).fetchall()


def stored_calls(store):
    """Each call's key and whole request, shorter conversations first."""
    calls = []
    statement = "SELECT key, messages, request FROM calls LEFT JOIN prefixes ON prefix = hash"
    for key, prefix, request in query(store, statement):
        request = json.loads(request)
        request["messages"] = json.loads(prefix or "[]") + request["messages"]
        calls.append((key, request))
    return sorted(calls, key=lambda call: (len(call[1]["messages"]), call[0]))


def missing(old, new, at="$"):
    """The places where `new` lacks or changes what `old` has. A mapping may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        lost = [f"{at}.{key} is gone" for key in old if key not in new]
        return lost + [m for k in old if k in new for m in missing(old[k], new[k], f"{at}.{k}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [m for i, each in enumerate(old) for m in missing(each, new[i], f"{at}[{i}]")]
    if isinstance(old, float) and isinstance(new, float) and abs(old - new) < 1e-9:
        return []
    return [] if old == new else [f"{at} was {old!r}, and is {new!r}"]
