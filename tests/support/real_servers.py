"""Real Ollama, llama-server and otel-tui on 127.0.0.1, as scripts/install-servers.sh installs them.

    with ollama() as server:
        run(..., model=f"ollama:{server.model}", base_url=server.url)

Each skips its test when the program is not installed, or fails it when CI=true.
"""

import fcntl
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import tempfile
import termios
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.server import closed_port

SERVERS = Path(__file__).resolve().parents[2] / ".servers"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# SmolLM2's own template has no place for tools. These add one, in each server's language.
_OLLAMA_TOOLS = """\
{{ if .Tools }}<|im_start|>system
You have these tools: {{ range .Tools }}{{ . }} {{ end }}
Call one by writing <tool_call>{"name": NAME, "arguments": ARGUMENTS}</tool_call><|im_end|>
{{ end }}"""
_OLLAMA_TURNS = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}"
    "{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}"
    '{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}'
    "{{ end }}</tool_call>{{ end }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
)
_OLLAMA_OPEN_TURN = (  # Like most of Ollama's own, it leaves a last assistant turn open.
    "{{ range $i, $_ := .Messages }}{{ if $i }}<|im_end|>\n{{ end }}"
    "<|im_start|>{{ .Role }}\n{{ .Content }}{{ end }}"
)
_JINJA = (
    "{% if tools %}<|im_start|>system\nYou have these tools: {{ tools | tojson }}<|im_end|>\n"
    "{% endif %}{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content or '' }}"
    "{% for call in turn.tool_calls or [] %}<tool_call>"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@dataclass
class Server:
    """`url` is the base URL, and `model` the name that it serves."""

    url: str
    model: str


@dataclass
class Receiver:
    """`screen` is all that the program has drawn so far."""

    url: str
    screen: bytearray

    def shows(self, text, seconds=20):
        return _comes_true(lambda: text.encode() in self.screen, seconds)


@contextmanager
def ollama(model=SMALL_MODEL, *, threads=1):
    """Ollama with a Hugging Face ChatML model, converted on first use and kept in .servers/."""
    with _ollama_daemon() as (url, command), tempfile.TemporaryDirectory() as folder:
        name = _convert(model, command)
        template = f'TEMPLATE """{_OLLAMA_TOOLS}{_OLLAMA_TURNS}"""'
        recipe = Path(folder) / "Modelfile"
        recipe.write_text(
            f"FROM {name}:weights\n{template}\n"
            f"PARAMETER stop <|im_end|>\nPARAMETER num_thread {threads}\n"
        )
        command("create", name, "-f", recipe)
        recipe.write_text(f'FROM {name}\nTEMPLATE """{_OLLAMA_OPEN_TURN}"""\n')
        command("create", f"{name}:continuing", "-f", recipe)
        yield Server(url, name)


@contextmanager
def llama_server(model=SMALL_MODEL, *, window=1024, slots=2, threads=1, key=None):
    """llama-server with a Hugging Face ChatML model. Each slot has `window` tokens."""
    program = _program("llama-server")
    with _ollama_daemon() as (_, command):  # Ollama converts the weights to GGUF without torch.
        name = _convert(model, command)
        recipe = command("show", f"{name}:weights", "--modelfile")
    weights = re.search(r"^FROM (.+)$", recipe, re.MULTILINE)[1]
    port = closed_port()
    arguments = [
        *(program, "--model", weights, "--alias", name, "--host", "127.0.0.1", "--port", port),
        *("--offline", "--no-ui", "--ctx-size", window * slots, "--parallel", slots),
        *("--threads", threads, "--jinja", "--chat-template", _JINJA),
        *(("--api-key", key) if key else ()),
    ]
    # The BLAS library would otherwise start a spinning thread for every core.
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    with _running(arguments, f"http://127.0.0.1:{port}/health", env=os.environ | limits):
        yield Server(f"http://127.0.0.1:{port}/v1", name)


@contextmanager
def otel_tui():
    """An OTLP receiver that draws the spans it has accepted on a pseudo-terminal."""
    program = _program("otel-tui")
    port = closed_port()
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 240, 0, 0))
    receiver = Receiver(f"http://127.0.0.1:{port}", bytearray())

    def watch():
        with suppress(OSError):
            while drawn := os.read(ours, 65536):
                receiver.screen += drawn

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    arguments = [
        *(program, "--host", "127.0.0.1", "--http", port, "--grpc", closed_port()),
        "--disable-internal-metrics",
    ]
    try:
        with _running(
            arguments,
            receiver.url,
            env=os.environ | {"TERM": "xterm"},
            stdin=theirs,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        ):
            yield receiver
    finally:
        os.close(theirs)
        watcher.join(5)
        os.close(ours)


def _program(name):
    if not (SERVERS / name / ".installed").exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{name} is not installed: run scripts/install-servers.sh")
    return SERVERS / name / "bin" / name


@contextmanager
def _ollama_daemon():
    program = _program("ollama")
    host = f"127.0.0.1:{closed_port()}"
    home = SERVERS / "ollama-home"
    home.mkdir(exist_ok=True)
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": host,
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",  # Or it asks its maker for model recommendations.
        "OLLAMA_NOPRUNE": "1",  # Another test's daemon may be writing to the same folder.
    }

    def command(*arguments):
        done = subprocess.run([program, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    with _running([program, "serve"], f"http://{host}/api/version", env=env):
        yield f"http://{host}", command


def _convert(model, command):
    from huggingface_hub import snapshot_download

    name = model.rpartition("/")[2].lower()
    if f"{name}:weights" not in command("list").split():
        wanted = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model*.safetensors"]
        snapshot = Path(snapshot_download(model, allow_patterns=wanted))
        with tempfile.TemporaryDirectory(dir=SERVERS) as folder:
            for file in (file for pattern in wanted for file in snapshot.glob(pattern)):
                _link_or_copy(file.resolve(), Path(folder) / file.name)
            (Path(folder) / "Modelfile").write_text("FROM .\n")
            command("create", f"{name}:weights", "-f", Path(folder) / "Modelfile")
    return name


def _link_or_copy(source, target):
    """Ollama refuses the symbolic links that Hugging Face's cache is made of."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)


@contextmanager
def _running(arguments, ready_url, **options):
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [str(argument) for argument in arguments],
            stdout=log,
            stderr=log,
            start_new_session=True,
            **options,
        )
        try:
            started = _comes_true(lambda: process.poll() is not None or _answers(ready_url), 180)
            if not started or process.poll() is not None:
                log.seek(0)
                pytest.fail(f"{arguments[0]} did not start:\n{log.read()[-3000:].decode()}")
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # Its own group: Ollama starts a runner.
            process.wait()


def _answers(url):
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5).close()
    except urllib.error.HTTPError as error:
        return error.code < 500
    except OSError:
        return False
    return True


def _comes_true(condition, seconds):
    deadline = time.monotonic() + seconds
    while not (true := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return true
