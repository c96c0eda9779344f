"""The event bus: one bounded stream in the state store, which every replica follows."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import msgspec
from redis import ConnectionError as StoreUnreachable
from redis import RedisError
from redis.asyncio import Redis

from gateway.access.caller import Caller
from gateway.access.masking import Masker
from gateway.tasks import Tasks
from gateway.wire.json import encode

log = logging.getLogger(__name__)

STREAM = "fracta:events"
KEPT_EVENTS = 50_000
BATCH = 500
RETRY_PAUSES = (0.2, 0.5, 1, 2, 4)


class Event(msgspec.Struct, frozen=True, kw_only=True):
    id: str = ""
    kind: str
    time: float
    data: dict[str, Any]
    about: tuple[str, ...] = ()
    """The ids of the caller concerned and of its ancestors. Only they, operators and auditors see it."""
    replica: str = ""


_decode = msgspec.json.Decoder(Event).decode


class Events:
    def __init__(self, state: Redis, replica: str, masker: Masker, tasks: Tasks) -> None:
        self._state, self._replica, self._masker, self._tasks = state, replica, masker, tasks
        self._local: dict[str, list[asyncio.Queue[Event]]] = {}
        self._remote: dict[str, list[asyncio.Queue[Event]]] = {}
        self._newest = "0-0"
        self._arrived = asyncio.Event()

    async def publish(self, kind: str, data: Mapping[str, Any], about: Caller | None = None) -> None:
        """Secrets are masked. When the store is down, only this replica's handlers get it."""
        lineage = tuple(caller.id for caller in about.lineage) if about else ()
        event = Event(kind=kind, time=time.time(), data=dict(data), about=lineage, replica=self._replica)
        stored = self._masker.json(encode(event))
        for queue in self._local.get(kind, ()):
            queue.put_nowait(_decode(stored))
        try:
            await self._state.xadd(STREAM, {"event": stored}, maxlen=KEPT_EVENTS)
        except RedisError as error:
            log.warning("The event %s was not stored: %s", kind, error)

    def subscribe(self, kind: str, handle: Callable[[Event], Awaitable[None]], *, everywhere: bool) -> None:
        queue: asyncio.Queue[Event] = asyncio.Queue()
        self._local.setdefault(kind, []).append(queue)
        if everywhere:
            self._remote.setdefault(kind, []).append(queue)
        self._tasks.start(_serve(queue, handle))

    async def follow(self, after: str | None = None) -> AsyncIterator[Event]:
        """Every event after that id, or from now on. A reader sets its own pace, and holds no connection."""
        position = after or await self._last_id()
        while True:
            arrived = self._arrived
            entries: Any = await self._state.xrange(STREAM, f"({position}", count=BATCH)
            for position, entry in entries:
                yield msgspec.structs.replace(_decode(entry["event"]), id=position)
            if not entries:
                await arrived.wait()

    async def start(self) -> None:
        self._newest = await self._last_id()
        self._tasks.start(self._listen())

    async def _last_id(self) -> str:
        newest: Any = await self._state.xrevrange(STREAM, count=1)
        return str(newest[0][0]) if newest else "0-0"

    async def _listen(self) -> None:
        while True:
            try:
                found: Any = await self._state.xread({STREAM: self._newest}, count=BATCH, block=5000)
            except RedisError:
                await asyncio.sleep(0.2)
                continue
            for self._newest, entry in found[0][1] if found else ():
                event = _decode(entry["event"])
                if event.replica != self._replica:
                    for queue in self._remote.get(event.kind, ()):
                        queue.put_nowait(event)
            self._arrived.set()
            self._arrived = asyncio.Event()


async def _serve(queue: asyncio.Queue[Event], handle: Callable[[Event], Awaitable[None]]) -> None:
    while True:
        event = await queue.get()
        try:
            await _handle_patiently(event, handle)
        except Exception:
            log.exception("A handler of %s failed", event.kind)


async def _handle_patiently(event: Event, handle: Callable[[Event], Awaitable[None]]) -> None:
    """Outlasts a store's restart, so that what an event asks for is not left half done."""
    for pause in RETRY_PAUSES:
        try:
            return await handle(event)
        except StoreUnreachable:
            await asyncio.sleep(pause)
    return await handle(event)
