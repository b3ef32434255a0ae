"""A shop's MCP server."""

from mcp.server import MCPServer

server = MCPServer("shop", log_level="ERROR")
DAYS_AGO = {"101": 3, "102": 12, "103": 45, "104": 200}
RETURN_DAYS = 30


@server.tool()
def find_order(order_id: str) -> str:
    """Say whether an order can be refunded."""
    if order_id not in DAYS_AGO:
        return "no such order"
    return "refundable" if DAYS_AGO[order_id] <= RETURN_DAYS else "too old"


@server.tool()
def refund(order_id: str) -> str:
    """Pay an order back."""
    return "paid back"


if __name__ == "__main__":
    server.run()
