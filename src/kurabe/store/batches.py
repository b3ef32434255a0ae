"""The batches that have been sent and not yet collected, as one small file each."""

from pathlib import Path

import msgspec
from msgspec import Struct

from kurabe.core.files import write_text
from kurabe.store.database import StoreError


class Batch(Struct):
    """It is written before it is submitted, so that it can be found again after a kill."""

    name: str
    model: str
    """The model's identity."""
    keys: list[str]
    """Its calls, whose requests are in the store."""
    adaptations: dict[str, str]
    """What the service had refused by then, and so what its requests lack."""
    after: str
    """The id of the account's latest batch before this one."""
    ids: list[str] = []
    """The service's id for it; several if it could not be told from others after a kill."""
    certain: bool = True
    """False if those may be somebody else's batches, which must never be cancelled."""


class BatchFiles:
    """A store's folder of them. Unlike a new table, it leaves the store's format as it is."""

    def __init__(self, store_folder: Path) -> None:
        self._folder = store_folder / "batches"

    def all(self) -> list[Batch]:
        found = []
        for file in sorted(self._folder.glob("[!.]*.json")):
            try:
                found.append(msgspec.json.decode(file.read_bytes(), type=Batch))
            except FileNotFoundError:  # Another command has just collected it.
                continue
            except (OSError, msgspec.DecodeError) as error:
                raise StoreError(
                    f"{file}: cannot read this note of a batch ({error}). If you delete it, that"
                    " batch's calls are sent and paid for again."
                ) from None
        return found

    def has(self, batch: Batch) -> bool:
        return self._file(batch).exists()

    def save(self, batch: Batch) -> None:
        write_text(self._file(batch), msgspec.json.encode(batch).decode())

    def delete(self, batch: Batch) -> None:
        self._file(batch).unlink(missing_ok=True)

    def _file(self, batch: Batch) -> Path:
        return self._folder / f"{batch.name}.json"
