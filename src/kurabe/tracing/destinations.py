"""Where traces go, from a flag and the usual environment variables.

They are read here, not by the exporter, so that a bad one is refused before the run. The exporter
also takes the timeout for seconds, where the specification says milliseconds.
"""

import math
import os
import ssl
from base64 import b64encode
from urllib.parse import unquote

from msgspec import Struct

from kurabe.core.errors import KurabeError
from kurabe.core.secrets import key_from, secret
from kurabe.models.remote.endpoint import Endpoint, names_a_key

_TRACES = "/v1/traces"


class Destination(Struct, frozen=True):
    """A receiver of OTLP over HTTP."""

    endpoint: Endpoint
    route: str
    headers: dict[str, str]
    langfuse: bool = False
    timeout: float = 5.0
    gzip: bool = False
    certificates: str | None = None
    """The file or folder of the certificates to trust."""


def otlp_destination(given: str) -> Destination:
    """The collector at a URL, or the one that the environment names when `given` is "env"."""
    exact = given == "env" and os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip()
    if given == "env":
        if _setting("PROTOCOL") == "grpc":
            raise KurabeError(
                "Traces are sent over HTTP, but OTEL_EXPORTER_OTLP_PROTOCOL is grpc. "
                "Give the collector's HTTP address, usually port 4318, as --otlp URL."
            )
        given = _setting("ENDPOINT") or "http://localhost:4318"
    endpoint = Endpoint(given)
    pairs = (item.partition("=") for item in _setting("HEADERS").split(","))
    headers = {name.strip(): unquote(value).strip() for name, _, value in pairs if name.strip()}
    for name, value in headers.items():
        if not ((name + value).isascii() and (name + value).isprintable()):
            raise KurabeError("OTEL_EXPORTER_OTLP_HEADERS holds characters that no header can.")
        if names_a_key(name):
            secret(value.rpartition(" ")[2])
    return Destination(
        endpoint,
        "" if exact or endpoint.path.endswith(_TRACES) else _TRACES,
        headers | endpoint.headers(None),
        timeout=_timeout(_setting("TIMEOUT") or "5000"),
        gzip=_setting("COMPRESSION") == "gzip",
        certificates=_certificates(_setting("CERTIFICATE")),
    )


def langfuse_destination() -> Destination:
    """The Langfuse project that the environment names."""
    public, private = key_from("LANGFUSE_PUBLIC_KEY"), key_from("LANGFUSE_SECRET_KEY")
    if not (public and private):
        raise KurabeError("--langfuse needs LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY to be set.")
    base = os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST")
    login = secret(b64encode(os.fsencode(f"{public}:{private}")).decode())
    return Destination(
        Endpoint(base or "https://cloud.langfuse.com"),
        f"/api/public/otel{_TRACES}",
        {"Authorization": f"Basic {login}", "x-langfuse-ingestion-version": "4"},
        langfuse=True,
        timeout=_timeout(os.environ.get("LANGFUSE_TIMEOUT") or "5", per_second=1),
        certificates=_certificates(""),
    )


def _setting(name: str) -> str:
    specific = os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}", "").strip()
    return specific or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()


def _timeout(text: str, per_second: int = 1000) -> float:
    try:
        seconds = float(text) / per_second
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise KurabeError(f"The timeout for traces must be a positive number, not {text!r}.")
    return seconds


def _certificates(file: str) -> str | None:
    """The user's file, once it has been seen to load; else the system's certificates."""
    if not file:
        return (system := ssl.get_default_verify_paths()).cafile or system.capath
    try:
        ssl.create_default_context(cafile=file)
    except OSError as error:
        raise KurabeError(f"{file}: cannot use it as a certificate: {error}") from error
    return file
