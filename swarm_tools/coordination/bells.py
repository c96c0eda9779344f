"""Waiting without a store connection: whoever changes something rings its bell."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

RECHECK = 10.0
"""A ring from another replica can be lost with the store's connection, so waiters look again anyway."""


class Bells:
    def __init__(self, recheck: float = RECHECK) -> None:
        self._recheck = recheck
        self._listeners: dict[str, set[asyncio.Event]] = {}

    def ring(self, key: str) -> None:
        for listener in self._listeners.get(key, ()):
            listener.set()

    async def wait[T](
        self, key: str, seconds: float, look: Callable[[], Awaitable[T]], enough: Callable[[T], object]
    ) -> T:
        """Looks now and after each ring, until what it finds is enough or the time is up."""
        deadline, rung = time.monotonic() + seconds, asyncio.Event()
        listeners = self._listeners.setdefault(key, set())
        listeners.add(rung)
        try:
            while not enough(found := await look()) and (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, self._recheck)):
                        await rung.wait()
                rung.clear()
            return found
        finally:
            listeners.discard(rung)
            if not listeners:
                del self._listeners[key]
