"""Background work that has an owner: it is logged when it fails, and ends with the gateway."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from gateway.timers import CoarseTimers

log = logging.getLogger(__name__)


class Tasks:
    def __init__(self) -> None:
        self.timers = CoarseTimers()
        self._running: set[asyncio.Task[Any]] = set()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work, name=getattr(work, "__qualname__", None))
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self) -> None:
        # Clean-up may start more work, and a library may swallow one cancellation.
        for _ in range(5):
            if not self._running:
                return
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running, timeout=2)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)
