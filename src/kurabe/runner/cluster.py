"""A model that runs on the workers of a Dask cluster.

Only calls travel. Strategies, budgets, races and the store stay with the caller, so they behave
exactly as in a local run.
"""

import asyncio
import logging
import sys
import time
from collections import Counter
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker

from kurabe.core.errors import KurabeError
from kurabe.core.request import Completion, Request
from kurabe.core.usercode import describe
from kurabe.models.base import Model, ModelSettings, SourceError, TransientError
from kurabe.runner import cluster_worker as worker

CONNECT_SECONDS = 5
NO_WORKER_SECONDS = 600
_POLL_SECONDS = 1.0


class ClusterModel(Model):
    """Sends each call to the least busy worker, which loads the model once."""

    def __init__(
        self, address: str, name: str, settings: ModelSettings, plugins: tuple[str, ...]
    ) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._address = address
        self._spec = worker.ModelSpec(uuid4().hex, name, settings, plugins, str(Path.cwd()))
        # The workers say what the model is: they may have a GPU where the caller has none.
        found, workers = self._ask_a_worker()
        super().__init__(found.name, settings)
        self._identity = found.identity
        self.capabilities = found.capabilities
        self.concurrency = found.concurrency * workers
        self.holds_weights = found.holds_weights
        self.reusable = found.reusable
        self.thinking_tokens = found.thinking_tokens
        self.priced_as = found.priced_as
        self._client: Any = None
        self._load: Counter[str] = Counter()
        self._workers: list[str] = []
        self._polled = self._last_had_workers = 0.0
        self._latest: tuple[object, str] = (None, "")

    @property
    def identity(self) -> str:
        return self._identity

    async def open(self) -> None:
        try:
            self._client = await self._connect(asynchronous=True)
        except OSError as error:
            raise self._unreachable(error) from None
        self._last_had_workers = time.monotonic()
        await self._poll()

    async def close(self) -> None:
        with suppress(OSError, TimeoutError, RuntimeError):
            releasing = self._client.run(worker.release, self._spec.token, on_error="ignore")
            await asyncio.wait_for(releasing, CONNECT_SECONDS)
        await self._client.close()

    async def complete(self, request: Request) -> Completion:
        chosen = self._choose(request)
        self._load[chosen] += 1
        try:
            result, capabilities = await self._submit(request, chosen)
        except KilledWorker:
            raise TransientError("several workers died while they ran this call") from None
        except (OSError, CancelledError) as error:
            raise self._unreachable(error) from None
        finally:
            self._load[chosen] -= 1
        self.capabilities = capabilities or self.capabilities
        if isinstance(result, Exception):
            raise result
        completion: Completion = result
        return completion

    async def _submit(self, request: Request, chosen: str) -> Any:
        if self._client.status != "running":
            raise OSError("the connection was lost")
        future = self._client.submit(
            worker.complete,
            *(self._spec, self._identity, request),
            pure=False,
            workers=[chosen] if chosen else None,
            allow_other_workers=bool(chosen),  # Dask moves a lost worker's calls to another.
        )
        result = asyncio.ensure_future(future.result())
        try:
            while not result.done():
                await self._poll()
                await asyncio.wait([result], timeout=_POLL_SECONDS)
            if result.cancelled():
                raise OSError("the connection was lost")
            return result.result()
        finally:
            result.cancel()
            future.release()

    def _choose(self, request: Request) -> str:
        # A vote's samples come one after another, and on one worker they share their prefill.
        messages, chosen = self._latest
        if messages != request.messages or chosen not in self._workers:
            chosen = min(self._workers, key=self._load.__getitem__, default="")
        self._latest = request.messages, chosen
        return chosen

    async def _poll(self) -> None:
        if (now := time.monotonic()) - self._polled < _POLL_SECONDS:
            return
        self._polled = now
        if self._client.status != "running":
            raise OSError("the connection was lost")
        self._workers = sorted(await self._client.nthreads())
        if self._workers:
            self._last_had_workers = now
        elif now - self._last_had_workers > NO_WORKER_SECONDS:
            raise self._no_workers()

    def _ask_a_worker(self) -> tuple[worker.ModelInfo, int]:
        try:
            client = self._connect(asynchronous=False)
        except (OSError, ValueError) as error:
            raise self._unreachable(error) from None
        with client:
            if not client.nthreads():
                print(f"Waiting for a worker to join {self._address} ...", file=sys.stderr)
            try:
                client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
                found = client.submit(worker.describe, self._spec, pure=False).result()
            except TimeoutError:
                raise self._no_workers() from None
            except Exception as error:  # Whatever unpickling raises where kurabe is missing.
                raise KurabeError(
                    f"The cluster could not run kurabe ({describe(error)}). Install the same"
                    " version for its scheduler and every worker."
                ) from None
            if isinstance(found, Exception):
                raise KurabeError(f"On the cluster's workers: {found}")
            return found, max(1, len(client.nthreads()))

    def _connect(self, *, asynchronous: bool) -> Any:
        return Client(
            self._address, timeout=CONNECT_SECONDS, asynchronous=asynchronous, set_as_default=False
        )

    def _unreachable(self, error: BaseException) -> SourceError:
        return SourceError(
            f"Cannot reach the Dask scheduler at {self._address} ({describe(error)}). Start it,"
            " then run the same command again."
        )

    def _no_workers(self) -> SourceError:
        return SourceError(
            f"The Dask scheduler at {self._address} has had no worker for {NO_WORKER_SECONDS}"
            " seconds. Start some, then run the same command again."
        )
