"""The memory that `--batch` takes, against a server whose batches end at once."""

import json
from argparse import Namespace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryFile
from threading import Thread

from benchmarks.measure import KURABE, judge, measure, scratch, write_rows
from benchmarks.server import COMPLETION

MOST_MEGABYTES = 500


class Service(BaseHTTPRequestHandler):
    """As much of OpenAI's batch API as one run needs.

    Results wait on disk, since a child's peak memory is never reported below its parent's.
    """

    def do_POST(self) -> None:
        left, files = int(self.headers["Content-Length"]), self.server.files
        if not self.path.endswith("/files"):
            file = json.loads(self.rfile.read(left)).get("input_file_id")
            return self.send({"id": file, "status": "validating"} if file else COMPLETION)
        results = files[name := f"file{len(files)}"] = TemporaryFile()  # noqa: SIM115
        while left:
            left -= len(line := self.rfile.readline(left))
            if line.startswith(b"{"):
                result = {"custom_id": json.loads(line)["custom_id"]}
                result["response"] = {"status_code": 200, "body": COMPLETION}
                results.write(json.dumps(result).encode() + b"\n")
        return self.send({"id": name})

    def do_GET(self) -> None:
        *_, name, last = self.path.split("/")
        if last == "content":
            self.send_response(200)
            self.end_headers()
            self.server.files[name].seek(0)
            self.wfile.writelines(self.server.files[name])
        elif name == "batches":
            self.send({"id": last, "status": "completed", "output_file_id": last})
        else:
            self.send({"data": [], "has_more": False})

    def send(self, body: dict) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: object) -> None:
        pass


def run(options: Namespace) -> None:
    cases = options.cases or 100_000
    rows = ({"text": f"{n} " + "A fine film. " * 100, "label": n % 2} for n in range(cases))
    with scratch() as folder, ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.files = {}
        Thread(target=server.serve_forever, daemon=True).start()
        taken = measure(
            *(*KURABE, "run", write_rows(folder / "cases.jsonl", rows), "-s", "zero", "--batch"),
            *("-m", f"openai:loopback@http://127.0.0.1:{server.server_port}/v1"),
            *("--labels", "negative,positive", "--store", folder / "store", "--json"),
        )
        server.shutdown()
    answered, peak = json.loads(taken.output)["arms"][0]["counts"]["answered"], taken.peak_megabytes
    figure = (
        f"{answered:,} calls in {len(server.files)} batches: {taken.seconds:.0f} s, {peak:.0f} MB"
    )
    judge(figure, f"under {MOST_MEGABYTES} MB", answered == cases and peak < MOST_MEGABYTES)
