"""One reader's place in the event bus and the call feed, which it reads as a single stream."""

import re
import time
from typing import Any

import msgspec
from redis.asyncio import Redis

from gateway.api.feed import CALLS, CallSummary
from gateway.events import STREAM
from gateway.toolkit.feature import Event, ToolError

ENTRIES_AT_ONCE = {STREAM: 200, CALLS: 5}
BEGINNING = "0-0"

_ENTRY = r"[0-9]{1,18}-[0-9]{1,18}"
_ID = re.compile(rf"({_ENTRY})\.({_ENTRY})\.([0-9]{{1,4}})")
_decode_event = msgspec.json.Decoder(Event).decode
_decode_calls = msgspec.json.Decoder(list[CallSummary]).decode


class Reader:
    """An event's id holds the whole place: the last entry of each stream, and the calls left in that batch."""

    def __init__(self, state: Redis, places: dict[str, str], calls_left: int = 0) -> None:
        self._state, self._places, self._calls_left = state, places, calls_left

    @classmethod
    async def open(cls, state: Redis, after: str | None, *, with_calls: bool) -> "Reader":
        if after is None:
            newest: Any = {stream: await state.xrevrange(stream, count=1) for stream in (STREAM, CALLS)}
            places, calls_left = (
                {stream: found[0][0] if found else BEGINNING for stream, found in newest.items()},
                0,
            )
        elif after == "0":
            places, calls_left = {STREAM: BEGINNING, CALLS: BEGINNING}, 0
        elif found := _ID.fullmatch(after):
            places, calls_left = {STREAM: found[1], CALLS: found[2]}, int(found[3])
        else:
            raise ToolError(
                "`after` is not an event's id. Give the last id that you got, or 0 for all that is kept."
            )
        return cls(state, places, calls_left) if with_calls else cls(state, {STREAM: places[STREAM]})

    @property
    def id(self) -> str:
        return f"{self._places[STREAM]}.{self._places.get(CALLS, BEGINNING)}.{self._calls_left}"

    async def read(self) -> list[Event]:
        """What has arrived, without waiting. A `gap` event stands for entries that are no longer kept."""
        async with self._state.pipeline(transaction=False) as reads:
            for stream, place in self._places.items():
                reads.xrange(stream, f"({place}", count=ENTRIES_AT_ONCE[stream])
            found = dict(zip(self._places, await reads.execute(), strict=True))
        events = [self.notice("gap") for stream in found if found[stream] and await self._is_trimmed(stream)]
        if self._calls_left:
            current: Any = await self._state.xrange(CALLS, self._places[CALLS], self._places[CALLS])
            left, self._calls_left = self._calls_left, 0
            events += self._calls(_decode_calls(current[0][1]["calls"])[-left:]) if current else []
        entries = [
            (_order(entry_id), stream, entry_id, entry)
            for stream in found
            for entry_id, entry in found[stream]
        ]
        for _, stream, entry_id, entry in sorted(entries, key=lambda item: item[0]):
            self._places[stream] = entry_id
            if stream == CALLS:
                events += self._calls(_decode_calls(entry["calls"]))
            else:
                events.append(msgspec.structs.replace(_decode_event(entry["event"]), id=self.id))
        return events

    def notice(self, kind: str) -> Event:
        return Event(id=self.id, kind=kind, time=time.time(), data={})

    async def _is_trimmed(self, stream: str) -> bool:
        place = self._places[stream]
        return place != BEGINNING and not await self._state.xrange(stream, "-", place, count=1)

    def _calls(self, calls: list[CallSummary]) -> list[Event]:
        events = []
        for taken, call in enumerate(calls, 1):
            self._calls_left = len(calls) - taken
            data = msgspec.structs.asdict(call)
            events.append(
                Event(id=self.id, kind="call", time=data.pop("time"), about=data.pop("about"), data=data)
            )
        return events


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
