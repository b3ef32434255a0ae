"""`human`: show the prompt, and take a reply that a person types or pastes."""

import asyncio
import sys

from kurabe.core import usercode
from kurabe.core.request import Completion, Request
from kurabe.core.text import encodable, inert
from kurabe.models.base import Capabilities, Model, ModelSettings, SourceError

_END = "."


class HumanModel(Model):
    """Prompts go to stderr and replies come from stdin, one at a time and with no timeout.

    A target, as in `human:kim`, keeps one person's replies apart from another's.
    """

    capabilities = Capabilities(plain=True, prefill=True)
    concurrency = 1

    def __init__(self, name: str, settings: ModelSettings) -> None:
        super().__init__(name, settings)
        self._turn = asyncio.Lock()

    async def open(self) -> None:
        self._turn = asyncio.Lock()  # The last run may have been on another event loop.

    async def complete(self, request: Request) -> Completion:
        async with self._turn:
            turns = "".join(
                f"\n[{'text' if request.plain else m.role}]\n{inert(m.content)}\n"
                for m in request.messages
            )
            continues = request.exact and (request.plain or request.prefill)
            wanted = "what follows that text" if continues else "your reply"
            how = f'[{wanted}; end it with a line holding only "{_END}"]'
            print(f"{turns}\n{how}", file=sys.stderr, flush=True)
            reply = await usercode.call(_read_reply)
        if reply is None:
            raise SourceError(
                "The input ended before every prompt had a reply. "
                "The replies so far are stored: run this again to give the rest."
            )
        return Completion(encodable(reply))


def _read_reply() -> str | None:
    """The lines up to the end mark or the end of input; None when there are none."""
    lines = []
    try:
        while (line := _read_line().removesuffix("\r")).strip() != _END:
            lines.append(line)
    except UnicodeDecodeError as error:
        raise SourceError(f"The reply is not {error.encoding} text. Give it again.") from None
    except (EOFError, OSError, RuntimeError):  # The last is raised when there is no stdin at all.
        if not "".join(lines).strip():
            return None
    return "\n".join(lines).strip("\n")


def _read_line() -> str:
    # A thread that waits on buffered stdin holds its lock, and Python then aborts on Ctrl-C.
    unbuffered = getattr(getattr(sys.stdin, "buffer", None), "raw", None)
    if unbuffered is None:
        return input()
    line: bytes = unbuffered.readline()
    if not line:
        raise EOFError
    return line.decode(sys.stdin.encoding).removesuffix("\n")
