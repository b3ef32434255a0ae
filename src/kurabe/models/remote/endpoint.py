"""A server's address, the hosted service that it belongs to, and its key and proxy."""

import ipaddress
import os
import re
from base64 import b64encode
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from kurabe.core.errors import KurabeError
from kurabe.core.secrets import key_from, secret
from kurabe.models.remote.services import SERVICES, provider_at

_USERINFO = re.compile(r"(?<=://)[^?#]*@")
_KEY_NAME = re.compile(r"key|token|secret|sig|auth|pass|credential|^code$", re.IGNORECASE)
_OPENAI_ISSUED = re.compile(r"sk-(proj|svcacct|admin)-|.*T3BlbkFJ")


def is_loopback(host: str) -> bool:
    """Whether a host is this machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


class Endpoint:
    """A base URL, with any key that was written into it taken out."""

    def __init__(self, written: str) -> None:
        url = _parse(written)
        self.host = url.host or ""
        self.path = url.raw_path.rstrip("/")
        self.provider = provider_at(self.host)
        self.proxy = _proxy_for(url)
        self.key: str | None = None
        self.key_variable = ""
        """The variable that its key comes from, or would."""
        self._login = _basic_login(url)
        self._url = url.with_user(None)
        shown = [(name, value) for name, value in url.query.items() if not names_a_key(name)]
        self._shown = self._url.with_query(shown)
        for pair in url.raw_query_string.split("&"):
            name, _, value = pair.partition("=")
            if names_a_key(name):
                secret(unquote(secret(value)))

    def __str__(self) -> str:
        return str(self._shown.with_path(self.path, encoded=True, keep_query=True)).rstrip("/")

    @property
    def has_login(self) -> bool:
        """Whether it has a key of any kind."""
        return bool(self.key or self._login or self._url != self._shown)

    def url(self, route: str) -> URL:
        """Where to post. Its query may hold a key, so it is never shown.

        A route that starts with `/..` is beside the API's `/v1`, and not under it.
        """
        path = self.path + route
        if route.startswith("/.."):
            path = self.path.removesuffix("/v1") + route.removeprefix("/..")
        return self._url.with_path(path, encoded=True, keep_query=True)

    def find_key(self, home: str, chosen: str | None, paired: bool) -> None:
        """Look up this host's key. `paired` says that the host came from the environment too."""
        variables = (chosen,) if chosen else SERVICES.providers[self.provider or home].key_variables
        self.key_variable = next((v for v in variables if os.environ.get(v)), variables[0])
        key = key_from(*variables)
        if key and not (key.isascii() and key.isprintable()):
            raise KurabeError(f"{self.key_variable} holds characters that no key has. Set it anew.")
        trusted = chosen or paired or self.provider or is_loopback(self.host)
        if key and not trusted and (home != "openai" or _OPENAI_ISSUED.match(key)):
            key, self.key_variable = None, ""  # A provider's key is not for an unknown host.
        self.key = key

    def headers(self, key_header: str | None) -> dict[str, str]:
        """The headers that log in. With no `key_header`, the key goes as a bearer token."""
        headers = {}
        if self.key:
            named = key_header or ("api-key" if self.provider == "azure" else None)
            headers[named or "Authorization"] = self.key if named else f"Bearer {self.key}"
        if self._login:
            headers["Authorization"] = self._login
        return headers


def names_a_key(name: str) -> bool:
    """Whether a query parameter or header of this name is likely to hold a key."""
    return bool(_KEY_NAME.search(name))


def _parse(written: str) -> URL:
    text = written.strip()
    if "://" not in text:
        local = re.search(r":\d+(/|$)", text) and not re.search(r":443(/|$)", text)
        text = f"{'http' if local or is_loopback(text.split('/')[0]) else 'https'}://{text}"
    try:
        url = URL(text).with_fragment(None)
        if url.scheme in ("http", "https") and url.host and url.port and " " not in url.host:
            return url
    except ValueError:
        pass
    shown = _USERINFO.sub("", text).partition("?")[0]
    raise KurabeError(f"{shown!r} is not a server's address. Write it as http://HOST:PORT/PATH.")


def _basic_login(url: URL) -> str | None:
    if not (url.user or url.password):
        return None
    secret(url.raw_password or url.raw_user or "")
    if len(secret(url.password or url.user or "")) < 8:
        # Too short to remove from all text, but not from a stored command line.
        secret(f"//{url.raw_user or ''}:{url.raw_password}@")
    return "Basic " + secret(b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode())


def _proxy_for(url: URL) -> URL | None:
    """Looked up once: aiohttp's `trust_env` would do it in a thread for every call."""
    if is_loopback(url.host or ""):
        return None
    proxies = getproxies()
    written = proxies.get(url.scheme) or proxies.get("all")
    if not written or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    if written.startswith("socks"):
        raise KurabeError(
            f"SOCKS proxies are not supported. Set {url.scheme.upper()}_PROXY to an HTTP proxy, "
            f"or add {url.host} to NO_PROXY."
        )
    proxy = _parse(written if "://" in written else f"http://{written}")
    _basic_login(proxy)  # Marks its password as a secret.
    return proxy
