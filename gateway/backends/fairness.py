"""A cap on calls under way, with a bounded queue that serves callers in turn."""

import asyncio
from collections import deque

from gateway.errors import ToolError


class FairGate:
    def __init__(self, name: str, capacity: int, max_queue: int) -> None:
        self._name, self._capacity, self._max_queue = name, capacity, max_queue
        self._queues: dict[str, deque[asyncio.Future[None]]] = {}
        self.running = 0
        self.waiting = 0

    def try_enter(self) -> bool:
        free = self.running < self._capacity
        self.running += free
        return free

    async def wait(self, caller_id: str) -> None:
        if self.waiting >= self._max_queue:
            self._make_room(caller_id)
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._queues.setdefault(caller_id, deque()).append(turn)
        self.waiting += 1
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and turn.exception() is None:
                self.leave()
            elif turn in self._queues.get(caller_id, ()):
                self._remove(caller_id, turn)
            raise

    def leave(self) -> None:
        while self._queues:
            caller_id = next(iter(self._queues))
            queue = self._queues[caller_id] = self._queues.pop(caller_id)
            turn = queue[0]
            self._remove(caller_id, turn)
            if not turn.done():
                turn.set_result(None)
                return
        self.running -= 1

    def _make_room(self, caller_id: str) -> None:
        """Whoever has the most calls waiting loses one, so that a single caller cannot fill the queue."""
        full = ToolError(
            f"{self._name} is busy: {self._capacity} calls are under way and {self._max_queue} wait. "
            "This one was not sent. Try again shortly.",
            "limit",
            retry_after=1,
        )
        greediest = max(self._queues, key=lambda other: len(self._queues[other]), default=None)
        if greediest is None or len(self._queues[greediest]) <= len(self._queues.get(caller_id, ())) + 1:
            raise full
        turn = self._queues[greediest][-1]
        self._remove(greediest, turn)
        if not turn.done():
            turn.set_exception(full)

    def _remove(self, caller_id: str, turn: asyncio.Future[None]) -> None:
        self._queues[caller_id].remove(turn)
        self.waiting -= 1
        if not self._queues[caller_id]:
            del self._queues[caller_id]
