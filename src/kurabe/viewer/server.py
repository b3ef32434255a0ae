"""The viewer's HTTP server, which answers only its own pages on this machine."""

import asyncio
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kurabe.core.errors import KurabeError
from kurabe.report.formatting import shown
from kurabe.runner.labelling import USUAL_LABELS
from kurabe.viewer.pages import Pages

HOST, USUAL_PORT = "127.0.0.1", 7575
# Any port, so that it works through an SSH tunnel.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_RUN, _CASES = "/runs/{run}", "/runs/{run}/cases"
_CASE = _CASES + "/{position:[0-9]{1,15}}"


class _Query(msgspec.Struct):
    """The parameters of all the routes, from the path and from the query."""

    run: str = ""
    position: int = 0
    marks: str = ""
    search: str = ""
    start: Annotated[int, msgspec.Meta(ge=0)] = 0
    count: Annotated[int, msgspec.Meta(ge=1, le=500)] = 50
    old: str = "last"
    new: str = "last"
    eval_set: int = 0
    most: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = USUAL_LABELS
    question: str = ""
    choice: str = ""


_Work = Callable[[_Query], Any]


def serve(pages: Pages, port: int | None, path: str, announce: Callable[[str], None]) -> None:
    """Serve until interrupted. `announce` gets the address of `path` once it answers."""
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        address = f"http://{HOST}:{listener.getsockname()[1]}{path}"
        web.run_app(
            application(pages),
            sock=listener,
            print=lambda _: announce(address),
            access_log=None,
            shutdown_timeout=1,
        )


def application(pages: Pages) -> web.Application:
    def page(work: _Work) -> Handler:
        return partial(_html_response, pages, work)

    def form(work: _Work) -> Handler:
        return partial(_html_response, pages, work, redirects=True)

    def data(work: _Work) -> Handler:
        return partial(_json_response, work)

    @web.middleware
    async def not_found(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return await _html_response(pages, _no_such_page, request, failure=404)

    app = web.Application(middlewares=[_guard, not_found])
    get, post = app.router.add_get, app.router.add_post
    get("/", page(lambda _: pages.runs()))
    get("/compare", page(lambda q: pages.comparison(q.old, q.new, q.start)))
    get(_RUN, page(lambda q: pages.run(q.run)))
    get(f"{_RUN}/revision", data(lambda q: pages.revision(q.run)))
    get(_CASES, data(lambda q: pages.rows(q.run, q.marks.split(), q.search, q.start, q.count)))
    get(_CASE, data(lambda q: pages.case(q.run, q.position)))
    post(f"{_CASE}/add", data(lambda q: pages.add_case(q.run, q.position, q.eval_set)))
    get(f"{_RUN}/label", page(lambda q: pages.labelling(q.run, q.most, q.start)))
    post(f"{_RUN}/label", form(lambda q: pages.label(q.run, q.most, q.question, q.choice)))
    return app


def _no_such_page(_: _Query) -> str:
    raise KurabeError("The viewer has no such page. These are the store's runs.")


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise KurabeError(
            f"Cannot listen on {HOST}:{port}: it is in use, or not allowed. Choose another --port."
        ) from error


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse other sites: Host is checked against DNS rebinding, and Origin against CSRF."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    reading = request.method in ("GET", "HEAD")
    if not _OWN_HOST.fullmatch(host):
        raise web.HTTPForbidden(text="The viewer answers only at 127.0.0.1 and localhost.")
    if origin != f"http://{host}" and not (reading and origin is None):
        raise web.HTTPForbidden(text="The viewer answers only its own pages.")
    response = await handler(request)
    response.headers.update(_HEADERS)
    return response


async def _do(work: _Work, request: web.Request) -> Any:
    try:
        query = msgspec.convert({**request.query, **request.match_info}, _Query, strict=False)
    except msgspec.ValidationError as error:
        raise KurabeError(f"The address is not one that the viewer made: {error}") from None
    return await asyncio.to_thread(work, query)


async def _html_response(
    pages: Pages, work: _Work, request: web.Request, *, redirects: bool = False, failure: int = 400
) -> web.Response:
    """The page that `work` makes or names, or else the list of runs with the problem at its top."""
    try:
        text, status = await _do(work, request), 200
    except KurabeError as problem:
        try:
            text, status = await asyncio.to_thread(pages.runs, str(problem)), failure
        except KurabeError as error:  # The store itself has gone.
            raise web.HTTPServiceUnavailable(text=shown(str(error))) from None
    if redirects and status == 200:
        return web.Response(status=303, headers={"Location": text})
    return web.Response(text=text, status=status, content_type="text/html")


async def _json_response(work: _Work, request: web.Request) -> web.Response:
    try:
        body, status = await _do(work, request), 200
    except KurabeError as error:
        body, status = {"problem": shown(str(error))}, 400
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, content_type="application/json")
