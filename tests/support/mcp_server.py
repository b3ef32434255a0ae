"""A real MCP server. Given a listening socket, it serves HTTP, and asks for a token."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def refund(order_id: str, amount: float = 0) -> str:
    """Pay an order back."""
    if order_id == "0":
        raise ValueError("no such order")
    return f"refunded {order_id!r} {amount}"


@server.tool(name="stock.total")
def total(counts: list[int]) -> int:
    return sum(counts)


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def crash() -> str:
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(1)


def guarded(app):
    async def check(scope, receive, send):
        if (
            scope["type"] == "http"
            and b"Bearer tok-12345678" not in dict(scope["headers"]).values()
        ):
            await send({"type": "http.response.start", "status": 401, "headers": []})
            return await send({"type": "http.response.body", "body": b""})
        return await app(scope, receive, send)

    return check


if len(sys.argv) > 1:
    import uvicorn

    app = guarded(server.streamable_http_app())
    uvicorn.run(app, fd=int(sys.argv[1]), log_level="error")
else:
    with Path("pids").open("a") as file:
        print(os.getpid(), file=file)
    server.run()
