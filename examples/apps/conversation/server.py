"""A booking assistant over HTTP. It serves on 127.0.0.1, at the port that it is given."""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TURNS_KEPT = 20


def reply(messages):
    said = " ".join(m["content"] for m in messages[-TURNS_KEPT:] if m["role"] == "user")
    days, sizes = re.findall(r"\w+day", said), re.findall(r"\d+", said)
    if not days:
        return {"answer": "For which day?", "tool_calls": []}
    if not sizes:
        return {"answer": "For how many people?", "tool_calls": []}
    call = {"name": "book", "args": {"day": days[-1], "people": int(sizes[-1])}}
    return {"answer": f"Booked: {sizes[-1]} on {days[-1]}.", "tool_calls": [call]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply(asked["messages"])).encode())

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"http://127.0.0.1:{server.server_port}/chat", flush=True)
    server.serve_forever()
