"""Publishes finished calls in batches, and only while some replica has a reader for them.

They have a stream of their own, since thousands a second would push everything else out of the event bus.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator
from itertools import batched

import msgspec
from redis import RedisError

from gateway.toolkit.feature import Call, Caller, Host, Shared
from gateway.wire.json import encode

CALLS = "fracta:calls"
KEPT_BATCHES = 1000
BATCH = 100
MAX_WAITING = 20_000
FLUSH_SECONDS = 0.1
LINGER_SECONDS = 300
"""How long the feed outlives its last reader, who may come back."""


class CallSummary(msgspec.Struct, array_like=True, gc=False):
    """No arguments and no result: those need `audit_query`."""

    id: str
    time: float
    caller: str
    server: str
    tool: str
    decision: str
    outcome: str | None
    duration_ms: float
    run_id: str | None
    about: list[str]


class CallFeed:
    def __init__(self, host: Host, wanted_until: Shared[float]) -> None:
        self._host, self._wanted_until = host, wanted_until
        self._waiting: deque[CallSummary] = deque(maxlen=MAX_WAITING)
        self._lineages: dict[str, list[str]] = {}
        self.is_on = False
        wanted_until.watch(lambda _: self.start_if_wanted())

    @property
    def is_wanted(self) -> bool:
        return (self._wanted_until.get("calls") or 0) > time.time()

    async def want(self) -> None:
        """A reader calls this all the time; it seldom writes."""
        if (self._wanted_until.get("calls") or 0) < time.time() + LINGER_SECONDS:
            await self._wanted_until.put("calls", time.time() + LINGER_SECONDS + 30)

    def start_if_wanted(self) -> None:
        if self.is_wanted and not self.is_on:
            self.is_on = True
            self._host.tasks.start(self._publish_while_wanted())

    def add(self, call: Call) -> None:
        caller, tool = call.caller, call.tool
        about = self._lineages.get(caller.id) or self._lineage(caller)
        self._waiting.append(
            CallSummary(
                call.id,
                call.started,
                caller.name,
                tool.server,
                tool.name,
                call.decision,
                call.outcome,
                call.duration_ms,
                caller.run_id,
                about,
            )
        )

    def _lineage(self, caller: Caller) -> list[str]:
        return self._lineages.setdefault(caller.id, [member.id for member in caller.lineage])

    async def _publish_while_wanted(self) -> None:
        try:
            while self.is_wanted:
                await asyncio.sleep(FLUSH_SECONDS)
                if self._waiting:
                    await self._publish()
        finally:
            self.is_on = False
            self._waiting.clear()

    async def _publish(self) -> None:
        waiting, self._waiting, self._lineages = self._waiting, deque(maxlen=MAX_WAITING), {}
        with contextlib.suppress(RedisError):  # The audit log has them all the same.
            async with self._host.state.pipeline(transaction=False) as writes:
                for batch in batched(waiting, BATCH):
                    writes.xadd(
                        CALLS, {"calls": self._host.audit.capture.mask(encode(batch))}, maxlen=KEPT_BATCHES
                    )
                await writes.execute()


async def call_feed(host: Host) -> AsyncIterator[CallFeed]:
    feed = CallFeed(host, await host.shared("call-feed", float))
    feed.start_if_wanted()
    yield feed


def feed_call(call: Call) -> None:
    if (feed := call.host.use(CallFeed)).is_on:
        feed.add(call)
