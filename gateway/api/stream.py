"""The WebSocket of live events. Each reader pulls from the store at its own pace, so nothing queues for it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator

from redis import RedisError
from starlette.websockets import WebSocket, WebSocketDisconnect

from gateway.api import problems
from gateway.api.feed import CallFeed
from gateway.api.reader import Reader
from gateway.toolkit.feature import (
    Caller,
    Event,
    Host,
    Refusal,
    ToolError,
    authenticate,
    iso_time,
    matches_any,
)
from gateway.wire.json import encode

MAX_READERS = 256
MAX_READERS_PER_TOKEN = 32
MAX_KINDS = 32
POLL_SECONDS = 0.1
SEND_SECONDS = 30
POLICY_VIOLATION, TRY_AGAIN_LATER = 1008, 1013

NOTICES = ("ready", "gap")
# Whoever may list these things anyway may also hear of them.
_LISTED_BY = {"approval": "approval_list", "alert": "alert_list", "pin": "pin_list"}


class Readers:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    @contextlib.contextmanager
    def seat(self, caller: Caller) -> Iterator[None]:
        token = caller.identity.id
        if self.counts.total() >= MAX_READERS or self.counts[token] >= MAX_READERS_PER_TOKEN:
            message = (
                f"A gateway has {MAX_READERS} event streams, and a token {MAX_READERS_PER_TOKEN}. Close one."
            )
            raise Refusal(message, "limit", rule="event streams", retry_after=5)
        self.counts[token] += 1
        try:
            yield
        finally:
            self.counts -= Counter([token])


async def readers(_: Host) -> AsyncIterator[Readers]:
    yield Readers()


def may_see(host: Host, caller: Caller, event: Event) -> bool:
    if caller.id in event.about or event.kind in NOTICES or _is_granted(host, caller, "audit_query"):
        return True
    listing = _LISTED_BY.get(event.kind.partition(".")[0])
    return listing is not None and _is_granted(host, caller, listing)


def _is_granted(host: Host, caller: Caller, tool: str) -> bool:
    """A grant with a condition, or one that needs approval, does not open a whole stream."""
    decision = host.policy.verdict(caller, tool).decision
    return decision is not None and decision.effect == "allow"


async def stream_events(socket: WebSocket) -> None:
    host: Host = socket.app.state.host
    after = socket.query_params.get("after")
    kinds = [kind.strip() for kind in (socket.query_params.get("kinds") or "*").split(",")]
    with contextlib.ExitStack() as held:
        try:
            caller = await authenticate(socket)
            if len(kinds) > MAX_KINDS or any(len(kind) > 64 for kind in kinds):
                raise ToolError(f"`kinds` takes up to {MAX_KINDS} short patterns, such as call,agent.*")
            held.enter_context(host.use(Readers).seat(caller))
            reader = await Reader.open(host.state, after, with_calls=matches_any(kinds, "call"))
            source_ip = socket.client.host if socket.client else None
            host.record(caller, "events.subscribe", {"kinds": kinds}, source_ip=source_ip)
        except (ToolError, RedisError) as error:
            problem = (
                error
                if isinstance(error, ToolError)
                else ToolError("The state store is down.", "unavailable")
            )
            await socket.send_denial_response(problems.of_error(host, problem))
            return
        await socket.accept()
        sending = asyncio.create_task(
            _Subscription(socket, caller, reader, kinds).serve(resumes=after is not None)
        )
        held.callback(sending.cancel)
        closing = asyncio.create_task(_closure(socket))
        held.callback(closing.cancel)
        done, _ = await asyncio.wait((sending, closing), return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()


async def _closure(socket: WebSocket) -> None:
    while (await socket.receive())["type"] != "websocket.disconnect":
        pass


class _Subscription:
    def __init__(self, socket: WebSocket, caller: Caller, reader: Reader, kinds: list[str]) -> None:
        self._socket, self._caller, self._reader, self._kinds = socket, caller, reader, [*kinds, *NOTICES]
        self._host: Host = socket.app.state.host
        self._feed = self._host.use(CallFeed) if matches_any(kinds, "call") else None

    async def serve(self, *, resumes: bool) -> None:
        try:
            ending = POLICY_VIOLATION, await self._send_until_barred(resumes)
        except (RedisError, ToolError):
            ending = TRY_AGAIN_LATER, "The state store is down. Resume with `after`."
        except TimeoutError:
            ending = TRY_AGAIN_LATER, "You stopped reading. Resume with `after`."
        except WebSocketDisconnect:
            return
        with contextlib.suppress(TimeoutError, WebSocketDisconnect):
            await asyncio.wait_for(self._socket.close(*ending), 1)

    async def _send_until_barred(self, resumes: bool) -> str:
        missed_calls = resumes and self._feed is not None and not self._feed.is_wanted
        events = [self._reader.notice(kind) for kind in (NOTICES if missed_calls else NOTICES[:1])]
        while True:
            if self._feed:
                await self._feed.want()
            if reason := self._host.callers.bar(self._caller):
                return f"This token is {reason}."
            async with asyncio.timeout(SEND_SECONDS):
                for event in events:
                    if matches_any(self._kinds, event.kind) and may_see(self._host, self._caller, event):
                        message = {
                            "id": event.id,
                            "kind": event.kind,
                            "time": iso_time(event.time),
                            "data": event.data,
                        }
                        await self._socket.send_text(encode(message).decode())
            await asyncio.sleep(0 if events else POLL_SECONDS)
            events = await self._reader.read()
