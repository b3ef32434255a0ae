"""Keeping once what requests have in common, in the table `prefixes`.

A row there is the messages that many requests start with, as a list. Or it is a `Piece` of a long
request's JSON, after its `parent`. So an agent's history is kept once, and not once for each step.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kurabe.core.request import Request
from kurabe.core.text import digest
from kurabe.store.database import Database, Write
from kurabe.store.schema import WITH_PIECES

_PIECE_CHARS = 2048
_LONG_BYTES = 4 * _PIECE_CHARS
_SAVE = "INSERT OR IGNORE INTO prefixes VALUES (?, CAST(? AS TEXT))"
_PARENT = "iif(json_valid(messages), json_extract(messages, '$.parent'), NULL)"
_CHAIN = (
    f"WITH RECURSIVE chain (parent, body) AS (SELECT {_PARENT}, messages FROM prefixes"
    f" WHERE hash = ? UNION ALL SELECT {_PARENT}, messages FROM chain JOIN prefixes"
    " ON hash = parent) SELECT body FROM chain"
)
DELETE_UNUSED = (
    "WITH RECURSIVE used (name) AS (SELECT prefix FROM calls UNION"
    f" SELECT {_PARENT} FROM used JOIN prefixes ON hash = name) DELETE FROM prefixes"
    " WHERE messages LIKE '{%' AND hash NOT IN (SELECT name FROM used WHERE name IS NOT NULL)"
)
"""Deletes the pieces that no call has. A running command may still rely on shared messages."""


class Piece(Struct, frozen=True):
    parent: str | None
    text: str


def split(request: Request, saved: set[str]) -> tuple[list[Write], str | None, bytes]:
    """The writes that keep a request's start, that start's hash, and the rest of its JSON.

    `saved` holds the hashes of the shared messages that need no writing, and gains any new one.
    """
    writes: list[Write] = []
    prefix = None
    if shared := request.messages[: request.shared]:
        request = replace(request, messages=request.messages[request.shared :])
        if (prefix := digest(shared)) not in saved:
            saved.add(prefix)
            writes.append((_SAVE, (prefix, msgspec.json.encode(shared))))
    if len(body := msgspec.json.encode(request)) < _LONG_BYTES:
        return writes, prefix, body
    writes.append((f"PRAGMA user_version = {WITH_PIECES}", ()))
    text = body.decode()
    end = len(text) - len(text) % _PIECE_CHARS
    for start in range(0, end, _PIECE_CHARS):
        piece = Piece(prefix, text[start : start + _PIECE_CHARS])
        writes.append((_SAVE, (prefix := digest(piece), msgspec.json.encode(piece))))
    return writes, prefix, text[end:].encode()


def chain(database: Database, prefix: str | None) -> list[str]:
    """The rows that lead up to a prefix, the first first."""
    return [body for (body,) in database.rows(_CHAIN, prefix)][::-1] if prefix else []
