"""Keeps small tables of the state store in memory on every replica, so that no call waits for a read."""

import asyncio
import logging
import time
from collections.abc import Callable, ItemsView, Iterator, ValuesView
from typing import Any

import msgspec
from redis import RedisError
from redis.asyncio import Redis

from gateway.errors import ToolError

log = logging.getLogger(__name__)

CHANGES = "fracta:changes"
KEPT_CHANGES = 10_000
BATCH = 1_000

# Changes are numbered, so that a follower notices when it has missed some or the store was replaced.
_WRITE = f"""
local changed
if ARGV[1] == 'delete' then changed = redis.call('HDEL', KEYS[1], ARGV[3])
elseif ARGV[1] == 'add' then changed = redis.call('HSETNX', KEYS[1], ARGV[3], ARGV[4])
else redis.call('HSET', KEYS[1], ARGV[3], ARGV[4]); changed = 1 end
local id = redis.call('XADD', KEYS[2], 'MAXLEN', '~', {KEPT_CHANGES}, '0-*', 'table', ARGV[2], 'key', ARGV[3])
return {{changed, id}}
"""


class Shared[T]:
    """A mapping from text to values that msgspec can store. After a write returns, reads here show it."""

    def __init__(self, mirror: "Mirror", name: str, shape: type[T]) -> None:
        self.name = name
        self.key = f"fracta:shared:{name}"
        self._mirror = mirror
        self._decode = msgspec.json.Decoder(shape).decode
        self._values: dict[str, T] = {}
        self._watchers: list[Callable[[str], None]] = []
        self.get: Callable[[str], T | None] = self._values.get

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def values(self) -> ValuesView[T]:
        return self._values.values()

    def items(self) -> ItemsView[str, T]:
        return self._values.items()

    def watch(self, callback: Callable[[str], None]) -> None:
        """Calls back with each key that changes, whichever replica changed it."""
        self._watchers.append(callback)

    async def put(self, key: str, value: T) -> None:
        await self._mirror.write(self, "put", key, msgspec.json.encode(value))

    async def add(self, key: str, value: T) -> bool:
        """Stores it only if the key is free. Of several at once, one gets True."""
        return await self._mirror.write(self, "add", key, msgspec.json.encode(value))

    async def delete(self, key: str) -> bool:
        """Of several at once, one gets True."""
        return await self._mirror.write(self, "delete", key, b"")

    def absorb(self, key: str, stored: str | None) -> None:
        value = None if stored is None else self._decode(stored)
        if value == self._values.get(key):
            return
        if value is None:
            del self._values[key]
        else:
            self._values[key] = value
        for watcher in self._watchers:
            try:
                watcher(key)
            except Exception:
                log.exception("A watcher of %s failed", self.name)


class Mirror:
    def __init__(self, state: Redis, grace: Callable[[], float]) -> None:
        self.state = state
        self.is_stale = False
        """The store has been unreachable for longer than the grace."""
        self._grace = grace
        self._script = state.register_script(_WRITE)
        self._tables: dict[str, Shared[Any]] = {}
        self._position = 0
        self._heard = time.monotonic()
        self._advanced = asyncio.Event()
        self._reading = asyncio.Lock()

    def shared[T](self, name: str, shape: type[T]) -> Shared[T]:
        """A table that is empty until the next `load`."""
        table = self._tables[name] = Shared(self, name, shape)
        return table

    async def load(self, only: Shared[Any] | None = None) -> None:
        async with self._reading:
            tables = list(self._tables.values()) if only is None else [only]
            async with self.state.pipeline(transaction=True) as reads:
                reads.xrevrange(CHANGES, count=1)
                for table in tables:
                    reads.hgetall(table.key)
                newest, *contents = await reads.execute()
            for table, stored in zip(tables, contents, strict=True):
                for key in {*table, *stored}:
                    table.absorb(key, stored.get(key))
            if only is None:
                self._advance(_number(newest[0][0]) if newest else 0)

    async def write(self, table: Shared[Any], action: str, key: str, value: bytes) -> bool:
        changed, change = await self._script([table.key, CHANGES], [action, table.name, key, value])
        try:
            async with asyncio.timeout(self._grace()):
                while self._position < _number(change):
                    await self._advanced.wait()
        except TimeoutError:
            raise ToolError(
                "The state store stopped answering. Check whether the change took.", "unavailable"
            ) from None
        return bool(changed)

    async def follow(self) -> None:
        lost = False
        while True:
            try:
                async with asyncio.timeout(self._grace() / 2 + 1):
                    await (self.load() if lost else self._catch_up())
                lost, self.is_stale, self._heard = False, False, time.monotonic()
            except (RedisError, OSError, TimeoutError) as error:
                if not lost:
                    log.warning("The state store is not answering: %s", str(error) or "timed out")
                lost, self.is_stale = True, time.monotonic() - self._heard > self._grace()
                await asyncio.sleep(0.1)

    async def _catch_up(self) -> None:
        found: Any = await self.state.xread({CHANGES: f"0-{self._position}"}, count=BATCH, block=1000)
        if not found:
            return
        changes = found[0][1]
        if _number(changes[0][0]) != self._position + 1:
            await self.load()
            return
        async with self._reading:
            touched = [(self._tables.get(change["table"]), change["key"]) for _, change in changes]
            wanted = [(table, key) for table, key in dict.fromkeys(touched) if table is not None]
            async with self.state.pipeline(transaction=False) as reads:
                for table, key in wanted:
                    reads.hget(table.key, key)
                values = await reads.execute()
            for (table, key), stored in zip(wanted, values, strict=True):
                table.absorb(key, stored)
            self._advance(_number(changes[-1][0]))

    def _advance(self, position: int) -> None:
        self._position = position
        self._advanced.set()
        self._advanced = asyncio.Event()


def _number(change_id: str) -> int:
    return int(change_id.partition("-")[2])
