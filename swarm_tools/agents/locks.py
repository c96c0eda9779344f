"""Mutual exclusion between tasks and between replicas."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

RETRY_SECONDS = 0.02


class Locks:
    """Locks on files in `FRACTA_HOME`: unlike a lease, one is free the moment that its holder dies."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def held(self, name: str) -> AsyncIterator[None]:
        async with self._queues.setdefault(name, asyncio.Lock()):
            with (self._folder / name).open("a") as file:
                while True:
                    try:
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    except BlockingIOError:
                        await asyncio.sleep(RETRY_SECONDS)
                try:
                    yield
                finally:
                    # A child between fork and exec still has the file open, so closing is not enough.
                    fcntl.flock(file, fcntl.LOCK_UN)
